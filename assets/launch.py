"""Run a dataset's job in the current process, on the store's Dagster instance."""

import logging
import uuid
from collections.abc import Sequence

import dagster as dg

from dgp_pipeline.assets.assets import FAILED_SEEDS_KEY, StepObserver
from dgp_pipeline.assets.definitions import build_dataset_definitions
from dgp_pipeline.assets.instance import open_instance
from dgp_pipeline.assets.names import REPORT_ASSETS, DagsterNames
from dgp_pipeline.assets.partitions import add_seed_partitions, plan_run_tags
from dgp_pipeline.assets.resources import build_params_config
from dgp_pipeline.assets.runs import build_owner_tag, mark_abandoned_runs_failed
from dgp_pipeline.assets.specs import get_asset_dependencies
from dgp_pipeline.config import Config
from dgp_pipeline.errors import RunError
from dgp_pipeline.execution.progress import ProgressCallback
from dgp_pipeline.store.records import SeedFailure
from dgp_pipeline.store.store import Store

logger = logging.getLogger(__name__)

QUIET_RUN_CONFIG = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
INTERRUPT_CLASS_NAMES = ("DagsterExecutionInterruptedError", "KeyboardInterrupt")


def launch_runs(
    config: Config, store: Store, dataset_name: str, seeds: Sequence[int], on_progress: ProgressCallback
) -> list[SeedFailure]:
    """Generate `seeds` and then the reports. Return the failures of individual seeds, and raise any other failure."""
    names = DagsterNames(dataset_name)
    dataset = config.get_dataset(dataset_name)
    observer = StepObserver(on_progress)
    # Explicit parameters keep every run on the planned version, even if dgp.toml changes in the meantime.
    run_config = {**QUIET_RUN_CONFIG, "resources": {names.params_key: {"config": build_params_config(dataset)}}}
    try:
        with open_instance(store) as instance:
            mark_abandoned_runs_failed(instance, store, names)
            add_seed_partitions(instance, names, dataset.seeds)
            job = build_dataset_definitions(config, [dataset_name], observer=observer).resolve_job_def(names.job)
            keys_without_reports = [
                names.get_asset_key(asset_name)
                for asset_name in get_asset_dependencies(dataset.population)
                if asset_name not in REPORT_ASSETS
            ]
            run_tags = plan_run_tags(instance, names, seeds)
            for run_number, partition_tags in enumerate(run_tags, 1):
                run_id = str(uuid.uuid4())
                logger.info("Starting Dagster run %s of %s (%d of %d)", run_id, names.job, run_number, len(run_tags))
                # The scorecard covers all seeds, so only the last run selects the reports.
                is_last_run = run_number == len(run_tags)
                result = job.execute_in_process(
                    run_config=run_config,
                    instance=instance,
                    raise_on_error=False,
                    asset_selection=None if is_last_run else keys_without_reports,
                    run_id=run_id,
                    tags=partition_tags | build_owner_tag(run_id),
                )
                _raise_on_run_failure(result, observer.error)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    return observer.seed_failures


def _raise_on_run_failure(result: dg.ExecuteInProcessResult, cause: Exception | None) -> None:
    """Raise unless the run succeeded, or failed only because individual seeds did."""
    if result.success:
        return
    for event in result.get_step_failure_events():
        if failure := event.step_failure_data.user_failure_data:
            if FAILED_SEEDS_KEY in failure.metadata:
                return
            raise RunError(failure.description) from cause
        if error_info := event.step_failure_data.error:
            if error_info.cls_name in INTERRUPT_CLASS_NAMES:
                raise KeyboardInterrupt
            message = (error_info.cause or error_info).message
            raise RunError(" ".join(message.split())) from cause
    raise RunError(f"Dagster run {result.run_id} did not finish; run dgp ui to see its log")
