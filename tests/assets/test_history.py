"""The embedded instance's history stays bounded, and trimming it changes no displayed status."""

import contextlib
import sqlite3
import uuid

import dagster as dg
import pytest
from dagster._core.execution.backfill import BulkActionStatus, PartitionBackfill
from dagster._core.test_utils import create_run_for_test
from dagster_helpers import NAMES, open_store_instance, read_display_state
from helpers import CUPED, run_generate

from dgp_pipeline.assets import history
from dgp_pipeline.assets.event_log import MAX_OPEN_SHARDS
from dgp_pipeline.assets.event_sync import sync_events
from dgp_pipeline.config import read_config
from dgp_pipeline.pipeline import parts

EVENT_LOG_DIRECTORY = ".dagster/history/runs"


@pytest.fixture(autouse=True)
def frequent_trimming(monkeypatch, generated_store_path):
    monkeypatch.setattr(history, "RETAINED_RUN_COUNT", 1)
    monkeypatch.setattr(history, "TRIM_INTERVAL_EVENTS", 1)


def create_finished_run(instance, tags=None):
    run = create_run_for_test(instance, "other_job", status=dg.DagsterRunStatus.STARTED, tags=tags)
    instance.report_run_canceled(run)
    return run.run_id


def list_shard_run_ids(store_path):
    return {path.name.partition(".")[0] for path in (store_path / EVENT_LOG_DIRECTORY).glob("*-*-*.db*")}


def count_rows(store_path):
    row_counts = {}
    for file_name, table in [
        ("index.db", "event_logs"),
        ("index.db", "asset_event_tags"),
        ("index.db", "asset_check_executions"),
        (".db", "event_logs"),
    ]:
        with contextlib.closing(sqlite3.connect(store_path / EVENT_LOG_DIRECTORY / file_name)) as connection:
            (row_counts[file_name, table],) = connection.execute(f"SELECT count(*) FROM {table}").fetchone()
    return row_counts


def test_only_open_shards_have_a_write_ahead_log(store_path):
    with open_store_instance(store_path) as instance:
        for _ in range(MAX_OPEN_SHARDS + 1):
            create_finished_run(instance)
        assert len(list(store_path.glob(f"{EVENT_LOG_DIRECTORY}/*-wal"))) == MAX_OPEN_SHARDS
    assert list(store_path.glob(f"{EVENT_LOG_DIRECTORY}/*-wal")) == []


def test_trimming_keeps_the_status_of_seeds_and_checks(store_path, instance, materialize, monkeypatch):
    (first_run,) = instance.get_runs(dg.RunsFilter(job_name=NAMES.job))
    with monkeypatch.context() as patch:
        patch.setattr(parts, "make_part", lambda *arguments: 1 / 0)
        failed_run_id = materialize(seed=7).run_id
    latest_checks_run_id = materialize(seed=8).run_id
    expected_state = read_display_state(instance)
    assert expected_state.seeds[7] == "FAILED"
    active_run_id = create_run_for_test(instance, "other_job", status=dg.DagsterRunStatus.STARTED).run_id

    with open_store_instance(store_path) as writer:
        expired_run_id = create_finished_run(writer)
        latest_run_id = create_finished_run(writer)

    run_ids = set(instance.get_run_ids())
    assert run_ids >= {failed_run_id, latest_checks_run_id, active_run_id, latest_run_id}
    assert run_ids.isdisjoint({first_run.run_id, expired_run_id})
    assert list_shard_run_ids(store_path) == run_ids - {active_run_id}
    # Dagster's cache of partition statuses would hide a lost event.
    instance.wipe_asset_cached_status(instance.get_asset_keys())
    assert read_display_state(instance) == expected_state


def test_run_is_kept_until_its_backfill_has_finished(store_path):
    backfill = PartitionBackfill(
        "backfill", BulkActionStatus.REQUESTED, False, {}, 0.0, serialized_asset_backfill_data=""
    )
    with open_store_instance(store_path) as instance:
        instance.add_backfill(backfill)
        run_id = create_finished_run(instance, {history.BACKFILL_TAG: backfill.backfill_id})
        create_finished_run(instance)
    with open_store_instance(store_path) as instance:
        assert instance.has_run(run_id)
        instance.update_backfill(backfill.with_status(BulkActionStatus.COMPLETED_SUCCESS))
        create_finished_run(instance)
    assert run_id not in list_shard_run_ids(store_path)


def test_repeated_synchronization_adds_no_rows(store_path):
    row_counts = []
    for _ in range(2):
        with open_store_instance(store_path) as instance:
            sync_events(instance, read_config(), NAMES)
        row_counts.append(count_rows(store_path))
    assert row_counts[0] == row_counts[1]


def test_reader_survives_the_deletion_of_a_run_that_it_has_read(store_path, instance):
    with open_store_instance(store_path) as writer:
        run_id = create_finished_run(writer)
    assert instance.all_logs(run_id)
    for _ in range(MAX_OPEN_SHARDS):
        instance.all_logs(str(uuid.uuid4()))
    with open_store_instance(store_path) as writer:
        create_finished_run(writer)
    assert instance.all_logs(run_id) == []


@pytest.mark.slow
def test_repeated_generation_adds_no_rows_or_shards(store_path):
    sizes = []
    for row_count in (100, 101, 102):
        (store_path.parent / "dgp.toml").write_text(f'[datasets.{CUPED}]\nrows = {row_count}\nseeds = "0-2"')
        run_generate()
        sizes.append((count_rows(store_path), len(list_shard_run_ids(store_path))))
    assert sizes[1] == sizes[2]


@pytest.mark.slow
def test_external_instance_keeps_every_run(small_store_path, tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    (tmp_path / "home/dagster.yaml").write_text("telemetry: {enabled: false}")
    monkeypatch.setenv("DAGSTER_HOME", str(tmp_path / "home"))
    for seed in (0, 1):
        run_generate("--seeds", seed)
    with dg.DagsterInstance.get() as instance:
        assert instance.get_runs_count() == 2
