"""Dagster's events follow the store, whatever changed it."""

import shutil
import signal
import sys
from pathlib import Path

import dagster as dg
import pytest
from dagster_helpers import NAMES, build_healthy_state, open_store_instance, read_asset_metadata, read_display_state
from helpers import (
    CUPED,
    SIGNALLED_GENERATE_SCRIPT,
    get_latest_directory,
    replace_in_file,
    run_command,
    run_dgp,
    run_generate,
)

from dgp_pipeline import build_definitions


def test_generate_materializes_every_asset_and_check(store_path, instance):
    assert read_display_state(instance) == build_healthy_state(get_latest_directory(store_path, CUPED).name)


def test_embedded_instance_has_telemetry_disabled(instance):
    assert not instance.telemetry_enabled


def test_generate_rebuilds_a_deleted_instance(store_path):
    shutil.rmtree(store_path / ".dagster")
    version = run_generate()
    with open_store_instance(store_path) as instance:
        assert read_display_state(instance) == build_healthy_state(version)


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGKILL.value, signal.SIGINT.value])
def test_generate_reports_the_seeds_of_an_interrupted_run(small_store_path, signal_number):
    arguments = ["move_path", "_manifests/seed=2", signal_number]
    assert run_command(sys.executable, "-c", SIGNALLED_GENERATE_SCRIPT, *arguments).exit_code != 0
    version = run_generate()
    with open_store_instance(small_store_path) as instance:
        assert read_display_state(instance) == build_healthy_state(version)


def test_assets_follow_the_latest_release(instance):
    first_version = run_generate("--seeds", 9)
    replace_in_file(Path("dgp.toml"), "rows = 2000", "rows = 2000\nparameters = { theta_logit = 0 }")
    second_version = run_generate()
    assert read_display_state(instance) == build_healthy_state(second_version)
    assert read_asset_metadata(instance, "calibration")["ate"] == 0
    second_card = read_asset_metadata(instance, "data_card")

    replace_in_file(Path("dgp.toml"), "theta_logit = 0 ", "")
    assert run_generate() == first_version
    assert read_display_state(instance) == build_healthy_state(first_version, [0, 1, 2, 9])
    assert "0.00855" in read_asset_metadata(instance, "data_card")["data card"]

    assert run_dgp("release", CUPED, second_version).exit_code == 0
    assert read_display_state(instance).report_versions == {second_version}
    assert read_asset_metadata(instance, "data_card") == second_card


def test_sensor_restores_wiped_assets_and_deleted_partitions(store_path, instance):
    (sensor,) = build_definitions(datasets=[CUPED]).sensors
    expected_state = build_healthy_state(get_latest_directory(store_path, CUPED).name)

    def evaluate_sensor(cursor):
        return sensor.evaluate_tick(dg.build_sensor_context(instance, cursor=cursor)).cursor

    cursor = evaluate_sensor(None)
    for _ in range(2):
        instance.wipe_assets([NAMES.get_asset_key("treatment"), NAMES.get_asset_key("calibration")])
        cursor = evaluate_sensor(cursor)
        assert read_display_state(instance) == expected_state

    cursor = evaluate_sensor(cursor)
    latest_event_id = instance.event_log_storage.get_maximum_record_id()
    assert evaluate_sensor(cursor) == cursor
    assert instance.event_log_storage.get_maximum_record_id() == latest_event_id

    instance.delete_dynamic_partition(NAMES.partition_set, "1")
    evaluate_sensor(cursor)
    assert read_display_state(instance) == expected_state


@pytest.mark.slow
def test_check_with_too_few_rows_is_a_warning(instance, materialize):
    replace_in_file(Path("dgp.toml"), "rows = 2000", "rows = 12")
    result = materialize(["observed", "treatment"], seed=0)
    assert result.success
    assert read_asset_metadata(instance, "treatment", 0)["check treatment_rate"].startswith("too few rows")
    evaluations = {
        evaluation.check_name: evaluation
        for evaluation in result.get_asset_check_evaluations()
        if evaluation.asset_key == NAMES.get_asset_key("treatment")
    }
    assert evaluations["schema"].passed
    evaluation = evaluations["treatment_rate"]
    assert (evaluation.passed, evaluation.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert evaluation.description.startswith("Seeds 0 have too few rows")
