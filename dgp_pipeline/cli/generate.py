"""`dgp generate`: generate, check and publish the seeds that the store lacks."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from dgp_pipeline.checks.certification import require_certified
from dgp_pipeline.cli.dagster_sync import mark_dagster_synchronized, sync_dagster
from dgp_pipeline.cli.generate_summary import GenerationSummary, build_summary, print_summary_table
from dgp_pipeline.cli.output import print_json, print_message
from dgp_pipeline.config import Config, read_config
from dgp_pipeline.errors import InputError, RunError, create_unknown_name_error
from dgp_pipeline.execution.progress import create_progress_bar
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import parse_seeds
from dgp_pipeline.pipeline.finalization import finalize_run
from dgp_pipeline.pipeline.planning import (
    UnavailableReleaseError,
    build_run_request,
    draw_fresh_seeds,
    read_run_plan,
    require_target_dataset,
    select_target_version,
)
from dgp_pipeline.pipeline.policy import ReleaseStatus, RunPlan, RunRequest, describe_unreleased_version
from dgp_pipeline.pipeline.runner import format_failures, needs_reports, run_dataset
from dgp_pipeline.store.metadata import locate_version
from dgp_pipeline.store.records import SeedFailure
from dgp_pipeline.store.staging import Staging, open_staging
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

# Names that users pass to --set by mistake, each with the option to use instead.
OPTION_BY_MISTAKEN_NAME = {"n": "--rows", "rows": "--rows", "seed": "--seeds", "seeds": "--seeds"}


@dataclass(frozen=True)
class GenerationResult:
    summary: GenerationSummary
    failures: list[SeedFailure]
    release_message: str | None


def run_generate(
    names: Sequence[str],
    seeds: str | None,
    rows: str | None,
    settings: Sequence[str],
    fresh: bool,
    scheduler: str | None,
    root: str | None,
    as_json: bool,
) -> int:
    """Generate the datasets in `names` and print their summaries. Then raise `RunError` if any seed failed."""
    config = read_config(root)
    config = dataclasses.replace(config, scheduler=scheduler or config.scheduler)
    datasets = _resolve_datasets(config, names, seeds, rows, settings)
    if fresh and not any(dataset.fresh_seed_count for dataset in datasets):
        raise InputError(f"--fresh requires a dataset with fresh_seeds > 0; no dataset in {config.path} has it")
    store = Store(config.root)
    _check_preconditions(config, store, datasets)

    is_trial = rows is not None or bool(settings)  # A trial version is stored, but not released automatically.
    results = []
    failure_lines = []
    for dataset in datasets:
        try:
            results.append(_generate_dataset(config, store, dataset, fresh, is_trial))
        except UnavailableReleaseError as error:  # This persists until the user acts, and must not block the rest.
            failure_lines.append(str(error))

    if as_json:
        print_json([dataclasses.asdict(result.summary) for result in results])
    elif results:
        print_summary_table([result.summary for result in results])
    for result in results:
        if result.release_message:
            print_message(f"{result.summary.dataset}: {result.release_message}")
        failure_lines += [f"{result.summary.dataset}: {line}" for line in format_failures(result.failures)]
    if failure_lines:
        raise RunError("\n".join(failure_lines))
    return 0


def _resolve_datasets(
    config: Config, names: Sequence[str], seeds: str | None, rows: str | None, settings: Sequence[str]
) -> list[Dataset]:
    """Return the named or enabled datasets, with --seeds, --rows and --set applied."""
    datasets = [config.get_dataset(name) for name in dict.fromkeys(names or config.enabled_dataset_names)]
    if not datasets:
        raise InputError(f"no dataset is enabled in {config.path}; pass a DATASET argument")
    parameters = _parse_settings(settings, datasets)
    datasets = [dataset.with_overrides(rows, parameters) for dataset in datasets]
    if seeds is None:
        return datasets
    return [dataclasses.replace(dataset, seeds=parse_seeds(seeds)) for dataset in datasets]


def _parse_settings(settings: Sequence[str], datasets: Sequence[Dataset]) -> dict[str, str]:
    """Return the values of the --set options by parameter name."""
    parameters: dict[str, str] = {}
    for setting in settings:
        name, separator, value = map(str.strip, setting.partition("="))
        if not separator:
            raise InputError(f"--set must have the form NAME=VALUE; got {setting!r}")
        if name in parameters and parameters[name] != value:
            raise InputError(f"--set must give {name} one value; got {parameters[name]!r} and {value!r}")
        _require_common_parameter(name, datasets)
        parameters[name] = value
    return parameters


def _require_common_parameter(name: str, datasets: Sequence[Dataset]) -> None:
    """Raise `InputError` unless every dataset has the parameter `name`."""
    matching_names = [dataset.name for dataset in datasets if name in dataset.params.get_specs()]
    if len(matching_names) == len(datasets):
        return
    if matching_names:
        raise InputError(f"{name} is a parameter of {', '.join(matching_names)} only; pass a DATASET argument")
    if name in OPTION_BY_MISTAKEN_NAME:
        raise InputError(f"{name} is not a parameter; use {OPTION_BY_MISTAKEN_NAME[name]}")
    parameter_names = dict.fromkeys(key for dataset in datasets for key in dataset.params.get_specs())
    raise create_unknown_name_error("parameter", name, parameter_names)


def _check_preconditions(config: Config, store: Store, datasets: Sequence[Dataset]) -> None:
    """Raise for invalid parameters, an invalid process, a missing extra or an unusable cluster, before any write."""
    # Computing a version id calibrates the data-generating process, which raises for infeasible parameters.
    versions = [locate_version(store, dataset) for dataset in datasets]
    needs_cluster = False
    for dataset, version in zip(datasets, versions, strict=True):
        if not version.read_certificate():
            require_certified(dataset.population)
        if config.is_delta_enabled(dataset.name):
            # If deltalake is missing, this import raises an error that names the extra to install.
            import dgp_pipeline.store.delta  # noqa: F401
        if config.scheduler and not set(dataset.seeds).issubset(version.list_seeds()):
            needs_cluster = True
    if config.scheduler and needs_cluster:
        from dgp_pipeline.execution.cluster import connect_to_cluster

        connect_to_cluster(config.scheduler).close()


def _generate_dataset(config: Config, store: Store, dataset: Dataset, fresh: bool, is_trial: bool) -> GenerationResult:
    request = build_run_request(config, dataset, is_trial)
    previous_release = store.read_release_log(dataset.name).latest
    plan, failures = _execute_request(config, store, dataset, request, fresh)

    version = Version(store.filesystem, dataset.name, plan.version_id)
    release_log = store.read_release_log(dataset.name)
    summary = build_summary(dataset, version, plan.missing_seeds, is_latest=release_log.latest == version.id)
    release_message = None
    if plan.status is ReleaseStatus.PINNED:
        release_message = (
            f"{describe_unreleased_version(release_log, request)}, and receives any new seeds. "
            f"Return to the configured version with dgp release {dataset.name} {request.version_id}"
        )
    elif summary.seeds and not summary.latest:
        release_message = (
            f"the latest release is unchanged, since {describe_unreleased_version(release_log, request)}. "
            f'Read it with version="{version.id}", or promote it with dgp release {dataset.name} {version.id}'
        )
    elif summary.seeds and previous_release not in (None, version.id):
        source = config.path if config.file_exists else "the defaults"
        release_message = (
            f"the latest release changed from {previous_release} to {version.id}, "
            f"which was generated from {source} and the current code"
        )
    return GenerationResult(summary, failures, release_message)


def _execute_request(
    config: Config, store: Store, dataset: Dataset, request: RunRequest, fresh: bool
) -> tuple[RunPlan, list[SeedFailure]]:
    """Plan and perform the run. Return the plan, with any fresh seeds added, and the failures."""
    # Keep a staging directory across all the Dagster runs, so that `dgp prune` skips this version.
    with open_staging(select_target_version(store, dataset.name, request)) as staging:
        plan = read_run_plan(config, store, dataset.name, request)
        if plan.version_id != staging.version.id:
            raise RunError(f"another command changed the latest release of {dataset.name}; run this one again")
        if fresh:
            fresh_seeds = draw_fresh_seeds(dataset, staging.version)
            plan = dataclasses.replace(plan, missing_seeds=[*plan.missing_seeds, *fresh_seeds])
        return plan, _publish_seeds(config, store, dataset, staging, plan)


def _publish_seeds(
    config: Config, store: Store, dataset: Dataset, staging: Staging, plan: RunPlan
) -> list[SeedFailure]:
    """Publish the planned seeds and the reports, and return the failures. Trials bypass Dagster."""
    seeds = plan.missing_seeds
    is_trial = plan.status in (ReleaseStatus.TRIAL, ReleaseStatus.FOREIGN)
    if not seeds and not needs_reports(config, plan, staging.version):
        print_message(f"{dataset.name}: nothing to do, every seed is published")
        finalize_run(config, dataset, staging, is_trial)
        if plan.status is not ReleaseStatus.TRIAL:
            sync_dagster(config, store, dataset.name)
        return []

    dataset = require_target_dataset(config, dataset, staging.version)
    row_count = len(seeds) * dataset.row_count
    with create_progress_bar(dataset.name, row_count, " rows", enabled=bool(seeds)) as progress_bar:
        if is_trial:
            outcomes = run_dataset(config, dataset, seeds, reports=True, trial=True, on_progress=progress_bar.update)
            return [outcome for outcome in outcomes if isinstance(outcome, SeedFailure)]
        from dgp_pipeline.assets.launch import launch_runs  # Dagster takes a second to import.

        # A Dagster run requires a partition (a seed). Given a published one, it writes only the missing reports.
        run_seeds = seeds or staging.version.list_seeds()[:1]
        failures = launch_runs(config, store, dataset.name, run_seeds, progress_bar.update)
    mark_dagster_synchronized(config, store, dataset.name)
    return failures
