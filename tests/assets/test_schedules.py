"""Ticks of the release schedule, evaluated without a daemon."""

import shutil
import time
import uuid
from pathlib import Path
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.test_utils import create_run_for_test
from dagster_helpers import NAMES
from deltalake import DeltaTable
from helpers import CUPED, get_latest_directory, replace_in_file

from dgp_pipeline import load
from dgp_pipeline.assets import runs
from dgp_pipeline.store.paths import DELTA_DIRECTORY

# The largest process id that Linux can assign.
UNUSED_PID = 4194303


def configure_seeds(settings):
    replace_in_file(Path("dgp.toml"), 'rows = 2000\nseeds = "0-2"', f"rows = 2000\n{settings}")


def create_run(instance, status, tags=None, job_name=NAMES.job, run_id=None):
    return create_run_for_test(instance, job_name, run_id, status=dg.DagsterRunStatus[status], tags=tags).run_id


def test_tick_skips_an_up_to_date_dataset(evaluate_tick):
    assert "Nothing to do" in evaluate_tick().skip_message


def test_tick_requests_only_the_seed_with_a_missing_file(store_path, materialize, evaluate_tick):
    data_file = get_latest_directory(store_path, CUPED) / "oracle/seed=1/part-00000.parquet"
    data_file.unlink()
    (request,) = evaluate_tick().run_requests
    assert request.tags["dagster/partition"] == "1"
    assert materialize(tags=request.tags).success
    assert data_file.exists()


@pytest.mark.slow
def test_tick_starts_a_run_that_updates_a_stale_delta_table(store_path, materialize, evaluate_tick):
    configure_seeds('seeds = "0-2"\ndelta = true')
    table_path = store_path / CUPED / DELTA_DIRECTORY / "observed"
    for _ in range(2):  # The table is first absent, and then deleted.
        shutil.rmtree(table_path, ignore_errors=True)
        (request,) = evaluate_tick().run_requests
        assert materialize(["observed"], tags=request.tags).success
        assert len(DeltaTable(table_path).file_uris()) == 3
        assert "Nothing to do" in evaluate_tick().skip_message


def test_each_tick_requests_new_fresh_seeds(materialize, evaluate_tick):
    configure_seeds('seeds = "0-3"\nfresh_seeds = 2')
    (request,) = evaluate_tick().run_requests
    assert materialize(tags=request.tags).success
    published_seeds = set(load(CUPED).seed)
    assert len(published_seeds) == 6
    next_request = evaluate_tick().run_requests[0]
    assert int(next_request.tags["dagster/asset_partition_range_start"]) not in published_seeds


def test_tick_fails_only_abandoned_runs_and_is_not_blocked_by_them(instance, evaluate_tick, monkeypatch):
    killed_run_id = str(uuid.uuid4())
    remote_run_id = str(uuid.uuid4())
    local_host = runs.build_owner_tag(killed_run_id)[runs.OWNER_TAG].partition("-")[0]
    killed_tags = {runs.OWNER_TAG: f"{local_host}-{UNUSED_PID} {killed_run_id}"}
    remote_tags = {runs.OWNER_TAG: f"00000000-7 {remote_run_id}"}
    run_ids = {
        "killed": create_run(instance, "STARTED", killed_tags, run_id=killed_run_id),
        "re-executed": create_run(instance, "STARTED", killed_tags),  # It inherits its parent's tags.
        "never started": create_run(instance, "STARTING"),
        "remote": create_run(instance, "STARTED", remote_tags, run_id=remote_run_id),
        "host project": create_run(instance, "STARTING", job_name="host_project_job"),
    }

    def find_failed_runs():
        return {label for label, run_id in run_ids.items() if instance.get_run_by_id(run_id).is_failure}

    configure_seeds('seeds = "0-3"')
    assert evaluate_tick().run_requests
    assert find_failed_runs() == {"killed"}

    time_after_timeout = time.time() + 20 * 60
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: time_after_timeout))
    assert evaluate_tick().run_requests
    assert find_failed_runs() == {"killed", "re-executed", "never started", "remote"}
