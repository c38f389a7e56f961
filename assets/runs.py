"""Mark abandoned runs as failed. Otherwise they occupy a concurrency slot, and their seeds stay "in progress"."""

import logging
import time

import dagster as dg

from dgp_pipeline.assets.instance import is_embedded
from dgp_pipeline.assets.names import DagsterNames
from dgp_pipeline.store.process_identity import (
    ABANDONED_AFTER_SECONDS,
    get_process_identity,
    has_process_ended,
    is_on_this_host,
)
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.store import Store

logger = logging.getLogger(__name__)

# The value is "<host>-<pid> <run id>". The run id is needed because a re-executed run inherits its parent's tags.
OWNER_TAG = "dgp/process"
ACTIVE_STATUSES = [
    dg.DagsterRunStatus.NOT_STARTED,
    dg.DagsterRunStatus.STARTING,
    dg.DagsterRunStatus.STARTED,
    dg.DagsterRunStatus.CANCELING,
]


def build_owner_tag(run_id: str) -> dict[str, str]:
    """Return the tag that identifies the current process as the one that executes `run_id`."""
    return {OWNER_TAG: f"{get_process_identity()} {run_id}"}


def mark_abandoned_runs_failed(instance: dg.DagsterInstance, store: Store, names: DagsterNames) -> None:
    """Mark as failed each active run of the dataset whose process has ended."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=ACTIVE_STATUSES)):
        run = record.dagster_run
        # A run without an owner has not reached the dataset's step. A deployment's run monitoring sets its timeout.
        is_monitored = _get_owner_process(run) is not None or is_embedded(instance)
        if is_monitored and _is_dataset_run(run, names) and _is_abandoned(record, store, names.dataset):
            logger.info("Marking the abandoned run %s of %s as failed", run.run_id, names.dataset)
            instance.report_run_failed(run, "The run's process exited before the run finished.")


def _is_dataset_run(run: dg.DagsterRun, names: DagsterNames) -> bool:
    """Return whether `run` has only the dataset's assets. A run with other assets is left to their project."""
    selected_prefixes = {tuple(key.path[:-1]) for key in run.asset_selection or ()}
    return run.job_name == names.job or selected_prefixes == {(*names.prefix, names.dataset)}


def _get_owner_process(run: dg.DagsterRun) -> str | None:
    owner_process, _, owned_run_id = run.tags.get(OWNER_TAG, "").partition(" ")
    return owner_process if owned_run_id == run.run_id else None


def _is_abandoned(record: dg.RunRecord, store: Store, dataset_name: str) -> bool:
    owner_process = _get_owner_process(record.dagster_run)
    if owner_process and is_on_this_host(owner_process):
        return has_process_ended(owner_process)

    # The run never started, or started on another host, so there is no process to inspect.
    idle_seconds = time.time() - record.update_timestamp.timestamp()
    return idle_seconds > ABANDONED_AFTER_SECONDS and not get_versions_in_progress(store.filesystem, dataset_name)
