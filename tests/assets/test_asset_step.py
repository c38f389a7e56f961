"""Runs of a dataset's job on a real Dagster instance."""

import os
import signal

import dagster as dg
import pytest
from dagster._utils.interrupts import capture_interrupts
from dagster_helpers import (
    NAMES,
    TABLES,
    build_healthy_state,
    build_range_tags,
    get_failure_message,
    read_display_state,
)
from helpers import CUPED, get_latest_directory, hash_files, run_dgp

from dgp_pipeline import load
from dgp_pipeline.assets import assets
from dgp_pipeline.assets.launch import launch_runs
from dgp_pipeline.assets.partitions import add_seed_partitions
from dgp_pipeline.config import read_config
from dgp_pipeline.errors import InputError, RunError
from dgp_pipeline.execution.progress import ignore_progress
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.store import Store


def list_asset_events(instance, run_id):
    event_types = {dg.DagsterEventType.ASSET_CHECK_EVALUATION, dg.DagsterEventType.ASSET_MATERIALIZATION}
    return instance.all_logs(run_id, of_type=event_types)


def test_selecting_one_table_publishes_all_tables_of_the_seed(store_path, instance, materialize):
    assert materialize(["derived_features"], seed=7).success
    assert len(hash_files(store_path, "*/*/*/seed=7/*")) == len(TABLES)
    version = get_latest_directory(store_path, CUPED).name
    assert read_display_state(instance) == build_healthy_state(version, [0, 1, 2, 7])


def test_materializing_repairs_missing_and_corrupt_files(store_path, materialize):
    original_hashes = hash_files(store_path)
    version_directory = get_latest_directory(store_path, CUPED)
    (version_directory / "oracle/seed=1/part-00000.parquet").unlink()
    (version_directory / "oracle/seed=2/part-00000.parquet").write_text("x")
    assert materialize(["oracle"], tags=build_range_tags(0, 2)).success
    assert hash_files(store_path) == original_hashes


def test_trial_is_stored_without_changing_the_displayed_release(instance, materialize):
    original_state = read_display_state(instance)
    result = materialize(tags=build_range_tags(0, 2), rows="1e2", add_pre=False)
    assert result.success
    assert list_asset_events(instance, result.run_id) == []
    assert read_display_state(instance) == original_state

    assert materialize(seed=7, rows=100, add_pre=False).success
    assert read_display_state(instance).seeds[7] is None
    (trial,) = (entry for entry in run_dgp("list", CUPED, "--json").json if entry["status"] == "trial")
    assert (trial["rows"], trial["seeds"]) == (100, [0, 1, 2, 7])


def test_run_on_another_root_is_stored_but_not_displayed(tmp_path, instance, materialize):
    expected_state = read_display_state(instance)
    expected_state.seeds[7] = None
    result = materialize(["observed"], seed=7, root=tmp_path / "other")
    assert result.success
    assert len(hash_files(tmp_path / "other", "*/v*/*/seed=7/*")) == len(TABLES)
    assert list_asset_events(instance, result.run_id) == []
    assert read_display_state(instance) == expected_state


def test_run_on_a_symbolic_link_to_the_root_is_displayed(tmp_path, store_path, instance, materialize):
    (tmp_path / "link").symlink_to(store_path)
    assert materialize(["observed"], seed=7, root=tmp_path / "link").success
    assert read_display_state(instance).seeds[7] == get_latest_directory(store_path, CUPED).name


def test_interrupt_between_two_events_closes_the_run(store_path, instance, materialize, monkeypatch):
    store_event = instance.handle_new_event

    def interrupt_on_materialization(event, **options):
        store_event(event, **options)
        if event.dagster_event_type is dg.DagsterEventType.ASSET_MATERIALIZATION:
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(instance, "handle_new_event", interrupt_on_materialization)
    # As in a run worker, the signal is deferred until Dagster next enters the step's code.
    with capture_interrupts():
        result = materialize(["observed"], seed=7)
    assert "Interrupted" in get_failure_message(result)
    assert not get_versions_in_progress(Store(str(store_path)).filesystem, CUPED)


def test_invalid_parameter_fails_the_run_but_not_its_partitions(instance, materialize):
    original_state = read_display_state(instance)
    result = materialize(tags=build_range_tags(0, 2), treatment_rate=5)
    assert "treatment_rate must be" in get_failure_message(result)
    assert result.get_asset_check_evaluations() == []
    assert read_display_state(instance) == original_state


def test_invalid_partition_keys_fail_without_blocking_valid_seeds(instance, materialize):
    assert "must be '7'; got '007'" in get_failure_message(materialize(seed="007"))
    assert "reversed" in get_failure_message(materialize(tags=build_range_tags(2, 0)))
    add_seed_partitions(instance, NAMES, [5, "10-19", 6])
    assert "10-19; remove it" in get_failure_message(materialize(tags=build_range_tags(5, 6)))
    assert set(load(CUPED).seed) == {0, 1, 2, 5, 6}


@pytest.mark.parametrize(
    ("error", "expected_message"),
    [(InputError("planted"), "planted"), (ZeroDivisionError("planted"), "ZeroDivisionError: planted")],
)
def test_step_error_is_the_cause_of_the_launch_error(store_path, monkeypatch, error, expected_message):
    def raise_error(*arguments, **options):
        raise error

    monkeypatch.setattr(assets, "run_dataset", raise_error)
    with pytest.raises(RunError) as caught:
        launch_runs(read_config(), Store(str(store_path)), CUPED, [7], ignore_progress)
    assert str(caught.value) == expected_message
    assert caught.value.__cause__ is error
