"""The records of the `dgp_pipeline` loggers in the log of a Dagster run."""

import logging
import threading

import dagster as dg
import pytest
from dagster_helpers import NAMES
from helpers import CUPED, run_dgp

from dgp_pipeline import build_definitions
from dgp_pipeline.assets import assets

logger = logging.getLogger("dgp_pipeline.planted")

EXPECTED_MESSAGES = ["planted info", "planted thread info"]


@pytest.fixture
def logging_step(monkeypatch):
    """Replace the step's work by log calls at two levels and on two threads."""

    def log_messages(*arguments, **options):
        logger.debug("planted debug")
        logger.info("planted %s", "info")
        thread = threading.Thread(target=logger.info, args=["planted thread info"])
        thread.start()
        thread.join()
        yield from ()

    monkeypatch.setattr(assets, "run_dataset", log_messages)


def read_log_messages(instance, run_id):
    return [entry.user_message for entry in instance.all_logs(run_id) if not entry.is_dagster_event]


def test_embedded_instance_stores_info_records_without_printing_them(logging_step, instance, capfd):
    job = build_definitions(datasets=CUPED).resolve_job_def(NAMES.job)
    result = job.execute_in_process(instance=instance, partition_key="0")
    assert read_log_messages(instance, result.run_id) == EXPECTED_MESSAGES
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("managed_loggers", [[], ["dgp_pipeline"]])
def test_host_instance_stores_each_info_record_once(logging_step, store_path, managed_loggers):
    job = build_definitions(datasets=CUPED).resolve_job_def(NAMES.job)
    settings = {"telemetry": {"enabled": False}, "python_logs": {"managed_python_loggers": managed_loggers}}
    with dg.DagsterInstance.ephemeral(settings=settings) as instance:
        instance.add_dynamic_partitions(NAMES.partition_set, ["0"])
        selection = [NAMES.get_asset_key("calibration")]
        result = job.execute_in_process(instance=instance, asset_selection=selection)
        messages = read_log_messages(instance, result.run_id)
    # At this instance's log level, the run also has Dagster's messages.
    assert [message for message in messages if "planted" in message] == EXPECTED_MESSAGES


def test_step_restores_the_package_logger(logging_step, materialize):
    package_logger = logging.getLogger("dgp_pipeline")
    original_state = (package_logger.level, list(package_logger.handlers))
    assert materialize(["calibration"]).success
    assert (package_logger.level, package_logger.handlers) == original_state


def test_generate_logs_its_stages_but_no_event_for_each_seed(instance):
    result = run_dgp("generate", CUPED, "--seeds", "7001-7002")
    assert result.exit_code == 0
    (run,) = instance.get_runs(limit=1)
    messages = read_log_messages(instance, run.run_id)
    assert messages
    assert not [message for message in messages if "7001" in message]
    assert not [message for message in messages if message in result.stderr]
