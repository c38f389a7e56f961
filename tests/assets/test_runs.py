"""Which abandoned runs are marked as failed, on the embedded instance and on a deployment's."""

import time
import uuid
from types import SimpleNamespace

import dagster as dg
import pytest
from dagster._core.test_utils import create_run_for_test
from dagster_helpers import NAMES

from dgp_pipeline.assets import runs
from dgp_pipeline.store.store import Store

UNSTARTED_STATUSES = [dg.DagsterRunStatus.NOT_STARTED, dg.DagsterRunStatus.STARTING]


@pytest.fixture
def find_failed_runs(store_path, monkeypatch):
    """A function that returns the ids of an instance's failed runs, as of 20 minutes later."""
    time_after_timeout = time.time() + 20 * 60
    monkeypatch.setattr(runs, "time", SimpleNamespace(time=lambda: time_after_timeout))

    def mark_and_list_runs(instance):
        runs.mark_abandoned_runs_failed(instance, Store(str(store_path)), NAMES)
        return {run.run_id for run in instance.get_runs() if run.is_failure}

    return mark_and_list_runs


def test_embedded_instance_fails_runs_that_never_started(instance, find_failed_runs):
    run_ids = {create_run_for_test(instance, NAMES.job, status=status).run_id for status in UNSTARTED_STATUSES}
    assert find_failed_runs(instance) == run_ids


def test_deployment_keeps_runs_that_have_not_reached_the_step(find_failed_runs):
    run_id = str(uuid.uuid4())
    remote_tags = {runs.OWNER_TAG: f"00000000-7 {run_id}"}
    with dg.DagsterInstance.ephemeral() as instance:
        create_run_for_test(instance, NAMES.job, run_id, status=dg.DagsterRunStatus.STARTED, tags=remote_tags)
        for status in [*UNSTARTED_STATUSES, dg.DagsterRunStatus.STARTED]:
            create_run_for_test(instance, NAMES.job, status=status)
            create_run_for_test(instance, NAMES.job, status=status, tags=remote_tags)  # a re-execution
        assert find_failed_runs(instance) == {run_id}
