"""The multi-asset that materializes all assets and checks of a dataset in one step.

With one step for each table, one failed seed would block every other seed of its run. Instead the store blocks each
seed separately: it publishes all tables of a seed once all its checks have passed, whichever tables are selected.
"""

import contextlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field

import dagster as dg

from dgp_pipeline.assets.event_sync import AssetEvent, EventSynchronizer
from dgp_pipeline.assets.names import (
    CALIBRATION,
    REPORT_ASSETS,
    VERSION_ASSETS,
    DagsterNames,
    get_cleanup_key,
    get_store_key,
)
from dgp_pipeline.assets.partitions import MAX_SEEDS_PER_RUN, parse_partition_keys
from dgp_pipeline.assets.resources import StoreResource, apply_params_config
from dgp_pipeline.assets.run_log import capture_package_logs
from dgp_pipeline.assets.runs import build_owner_tag
from dgp_pipeline.assets.specs import build_asset_specs, build_check_specs, get_asset_dependencies
from dgp_pipeline.config import Config
from dgp_pipeline.errors import InputError, RunError, format_error
from dgp_pipeline.execution.progress import ProgressCallback, ignore_progress
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.pipeline.planning import (
    build_run_request,
    get_display_version,
    require_target_dataset,
    select_target_version,
)
from dgp_pipeline.pipeline.policy import ReleaseStatus, classify_request
from dgp_pipeline.pipeline.runner import format_failures, run_dataset
from dgp_pipeline.store.records import SeedFailure
from dgp_pipeline.store.roots import is_same_root
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

type StepEvent = AssetEvent | dg.Output[None]

# The metadata key that marks a step failure as caused by individual seeds. Its value is their count.
FAILED_SEEDS_KEY = "failed seeds"
# The message of these errors is sufficient without a traceback.
EXPECTED_ERRORS = (InputError, RunError, OSError)


@dataclass
class StepObserver:
    """Receives progress and failures from a step in the caller's process. Dagster's result has them only as text."""

    on_progress: ProgressCallback = ignore_progress
    seed_failures: list[SeedFailure] = field(default_factory=list)
    error: Exception | None = None


def build_dataset_assets(
    config: Config, dataset: Dataset, names: DagsterNames, observer: StepObserver | None
) -> dg.AssetsDefinition:
    @dg.multi_asset(
        name=f"{names.group}_tables",
        specs=build_asset_specs(dataset, names),
        check_specs=build_check_specs(dataset, names),
        can_subset=True,
        backfill_policy=dg.BackfillPolicy.multi_run(MAX_SEEDS_PER_RUN),
        required_resource_keys={get_store_key(names.prefix), get_cleanup_key(names.prefix), names.params_key},
    )
    def materialize_dataset(context: dg.AssetExecutionContext) -> Iterator[StepEvent]:
        context.instance.add_run_tags(context.run.run_id, build_owner_tag(context.run.run_id))
        # Dagster can raise an interrupt between two events. It then leaves the generator suspended, and the stored
        # traceback keeps it from being finalized. Resources are torn down in every case.
        cleanup_stack: contextlib.ExitStack = getattr(context.resources, get_cleanup_key(names.prefix))
        yield from cleanup_stack.enter_context(contextlib.closing(execute_step(context)))

    def execute_step(context: dg.AssetExecutionContext) -> Generator[StepEvent]:
        step_observer = observer or StepObserver()
        try:
            with capture_package_logs(context):
                yield from DatasetStep(context, config, dataset, names, step_observer).iter_events()
        except Exception as error:
            step_observer.error = error
            if isinstance(error, EXPECTED_ERRORS):
                raise dg.Failure(format_error(error), allow_retries=isinstance(error, OSError)) from error
            raise

    return materialize_dataset


class DatasetStep:
    """One execution of a dataset's step.

    `declared_dataset` defines only the asset graph. The data follow the current dgp.toml and the run's overrides.
    """

    def __init__(
        self,
        context: dg.AssetExecutionContext,
        config: Config,
        declared_dataset: Dataset,
        names: DagsterNames,
        observer: StepObserver,
    ) -> None:
        self.context = context
        self.declared_dataset = declared_dataset
        self.names = names
        self.observer = observer
        self.selected_assets = {key.path[-1] for key in context.selected_asset_keys}

        self.seeds: list[int] = []
        self.partition_errors: list[str] = []
        if not self.selected_assets.isdisjoint(declared_dataset.population.tables):
            self.seeds, self.partition_errors = parse_partition_keys(context.partition_keys)

        store_resource: StoreResource = getattr(context.resources, get_store_key(names.prefix))
        # Dagster displays the store of the definitions. The run's configuration can name another one to write to.
        self.display_config = config.reload_file()
        self.config = store_resource.apply_to(self.display_config)
        self.display_store = Store(self.display_config.root)
        is_display_root = is_same_root(self.config.root, self.display_config.root)
        self.store = self.display_store if is_display_root else Store(self.config.root)
        self.configured_dataset = self.config.get_dataset(names.dataset)

        # The version that this step writes to, if Dagster displays it.
        self.displayed_target: Version | None = None
        self.seed_failures: list[SeedFailure] = []
        # The seeds whose materializations this step has yielded.
        self.reported_seeds: set[int] = set()

    def iter_events(self) -> Iterator[StepEvent]:
        """Generate the selected assets and yield their events. Raise `dg.Failure` at the end if any seed failed."""
        try:
            yield from self._generate_assets()
        except EXPECTED_ERRORS:
            yield from self._iter_remaining_events(has_failed=True)
            raise
        yield from self._iter_remaining_events(has_failed=self.failure_count > 0)

        self.observer.seed_failures += self.seed_failures
        if self.failure_count:
            description = "\n".join([*self.partition_errors, *format_failures(self.seed_failures)])
            raise dg.Failure(description, {FAILED_SEEDS_KEY: self.failure_count}, allow_retries=False)

    @property
    def failure_count(self) -> int:
        return len(self.partition_errors) + len(self.seed_failures)

    def _generate_assets(self) -> Iterator[StepEvent]:
        dataset, version = self._select_target()
        # The seeds of a trial version or of another store must not change the status of the release's assets.
        if self.store is self.display_store and version == self._get_display_version(starting_version=version):
            self.displayed_target = version

        # A run that selects only checks generates nothing.
        if self.selected_assets:
            dataset = require_target_dataset(self.config, dataset, version)
            yield from self._publish_seeds(dataset)

        has_other_steps = len(self.context.job_def.nodes) > 1
        if self.displayed_target is None:
            self.context.log.warning(
                f"This run wrote to {version.url}. The assets and their checks still display the release in "
                f"{self.display_config.root}."
            )
        elif has_other_steps and not self.failure_count:
            yield from self._iter_outputs(dataset)
            # Dagster records a materialization without metadata for each output, so report every seed again.
            self.reported_seeds.clear()

    def _select_target(self) -> tuple[Dataset, Version]:
        """Return the requested dataset, and the version that the run's seeds belong in."""
        overrides = getattr(self.context.resources, self.names.params_key)
        dataset = apply_params_config(self.configured_dataset, overrides)
        request = build_run_request(self.config, dataset)
        status = classify_request(self.store.read_release_log(dataset.name), request)
        if status is ReleaseStatus.FOREIGN and not overrides:
            # The default parameters would generate a version that is neither released nor displayed.
            return dataset, get_display_version(self.config, self.store, dataset)
        return dataset, select_target_version(self.store, dataset.name, request)

    def _publish_seeds(self, dataset: Dataset) -> Iterator[AssetEvent]:
        with_reports = not self.selected_assets.isdisjoint(REPORT_ASSETS)
        outcomes = run_dataset(self.config, dataset, self.seeds, with_reports, on_progress=self.observer.on_progress)
        with contextlib.closing(outcomes):
            for outcome in outcomes:
                if isinstance(outcome, SeedFailure):
                    self.seed_failures.append(outcome)
                elif self.displayed_target:
                    synchronizer = self._create_synchronizer(self.displayed_target)
                    if not self.reported_seeds:
                        # The tables depend on the calibration, so its event precedes theirs.
                        yield from synchronizer.iter_version_events([CALIBRATION])
                    yield from synchronizer.iter_seed_events(outcome)
                    self.reported_seeds.add(outcome.seed)

    def _iter_outputs(self, dataset: Dataset) -> Iterator[dg.Output[None]]:
        """Yield the outputs that a host project's downstream steps in the same run wait for."""
        for asset_name in get_asset_dependencies(dataset.population):
            asset_key = self.names.get_asset_key(asset_name)
            if asset_key in self.context.selected_asset_keys:
                yield dg.Output(None, self.context.output_for_asset_key(asset_key))
        for output_name, check_spec in self.context.assets_def.check_specs_by_output_name.items():
            if check_spec.key in self.context.selected_asset_check_keys:
                yield dg.Output(None, output_name)

    def _iter_remaining_events(self, has_failed: bool) -> Iterator[AssetEvent]:
        """Report the display version's events that Dagster lacks, and those that this run planned but did not yield."""
        version = self._get_display_version()
        synchronizer = self._create_synchronizer(version)
        planned_seeds = set(self.seeds) - self.reported_seeds
        planned_assets = self.selected_assets.intersection(VERSION_ASSETS)
        if version == self.displayed_target:
            failed_seeds = {failure.seed for failure in self.seed_failures}
            yield from synchronizer.iter_missing_events(planned_seeds, planned_assets, blocking_seeds=failed_seeds)
            return

        # The events are not results of this run, so they are reported outside it. The exception is a failed run:
        # Dagster displays each asset that it planned as failed, unless the run itself has materialized the asset.
        if not has_failed:
            planned_seeds, planned_assets = set(), set()
        for event in synchronizer.iter_missing_events(planned_seeds, planned_assets):
            if has_failed and isinstance(event, dg.AssetMaterialization):
                yield event
            else:
                self.context.instance.report_runless_asset_event(event)

    def _get_display_version(self, starting_version: Version | None = None) -> Version:
        return get_display_version(self.display_config, self.display_store, self.configured_dataset, starting_version)

    def _create_synchronizer(self, version: Version) -> EventSynchronizer:
        return EventSynchronizer(self.context.instance, self.names, self.declared_dataset, version)
