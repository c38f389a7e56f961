"""The schedule that keeps a dataset's release up to date with `dgp.toml`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import dagster as dg

from dgp_pipeline.assets.event_sync import sync_events
from dgp_pipeline.assets.names import DagsterNames
from dgp_pipeline.assets.partitions import plan_run_tags
from dgp_pipeline.assets.runs import mark_abandoned_runs_failed
from dgp_pipeline.config import Config
from dgp_pipeline.errors import RunError, format_error
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.pipeline.planning import (
    build_run_request,
    draw_fresh_seeds,
    read_run_plan,
    require_target_dataset,
    select_target_version,
)
from dgp_pipeline.pipeline.policy import ReleaseStatus, RunRequest, describe_unreleased_version
from dgp_pipeline.pipeline.runner import needs_reports
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

if TYPE_CHECKING:
    from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

DEFAULT_CRON = "0 3 * * *"

type TickResult = dg.RunRequest | dg.SkipReason


def build_release_schedule(
    config: Config, names: DagsterNames, job: UnresolvedAssetJobDefinition
) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=f"{names.group}_release",
        job=job,
        cron_schedule=config.file.cron or DEFAULT_CRON,
        execution_timezone=config.file.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING if config.file.cron else dg.DefaultScheduleStatus.STOPPED,
        description=f"Publishes the missing seeds and reports of {names.dataset}, and its configured fresh seeds.",
    )
    def evaluate_tick(context: dg.ScheduleEvaluationContext) -> Iterator[TickResult]:
        # Each tick reads the file again, so that a changed parameter needs no reload of the code location.
        yield from _plan_tick(context.instance, config.reload_file(), names)

    return evaluate_tick


def _plan_tick(instance: dg.DagsterInstance, config: Config, names: DagsterNames) -> Iterator[TickResult]:
    """Yield the runs that bring the release up to date, or the reason to start none."""
    if names.dataset not in config.enabled_dataset_names:
        yield dg.SkipReason(f"{names.dataset} is no longer enabled in {config.path}.")
        return

    dataset = config.get_dataset(names.dataset)
    store = Store(config.root)
    request = build_run_request(config, dataset)
    version = select_target_version(store, dataset.name, request)
    mark_abandoned_runs_failed(instance, store, names)
    # A STARTED status can be stale, so only queued runs and live writers count. Concurrent runs are safe in any case.
    queued_runs = instance.get_runs(dg.RunsFilter(job_name=names.job, statuses=[dg.DagsterRunStatus.QUEUED]), limit=1)
    if queued_runs or version.id in get_versions_in_progress(store.filesystem, names.dataset):
        yield dg.SkipReason(f"A run of {names.dataset} is still in progress.")
        return

    seeds = _select_run_seeds(config, store, dataset, request, version)
    if isinstance(seeds, dg.SkipReason):
        sync_events(instance, config, names)
        yield seeds
        return
    # The runs have no configuration, so one that waits in the queue follows dgp.toml as it is when the run starts.
    for tags in plan_run_tags(instance, names, seeds):
        yield dg.RunRequest(run_key="-".join(tags.values()), tags=tags)


def _select_run_seeds(
    config: Config, store: Store, dataset: Dataset, request: RunRequest, version: Version
) -> list[int] | dg.SkipReason:
    """Return the seeds to run in the target `version`, or the reason that a run is unnecessary or would fail."""
    plan = read_run_plan(config, store, dataset.name, request)
    if plan.status is ReleaseStatus.FOREIGN:
        reason = describe_unreleased_version(store.read_release_log(dataset.name), request)
        return dg.SkipReason(f"No run started: {reason}.")

    seeds = plan.missing_seeds + draw_fresh_seeds(dataset, version)
    if not seeds and not plan.needs_finalization and not needs_reports(config, plan, version):
        return dg.SkipReason(f"Nothing to do: version {version.id} has seeds {format_seeds(dataset.seeds, 8)}.")
    try:
        require_target_dataset(config, dataset, version)
    except RunError as error:
        return dg.SkipReason(f"No run started: {format_error(error)}.")
    # A run needs a partition. Given a published seed, it skips the tables and updates the release and the reports.
    return seeds or list(dataset.seeds[:1])
