"""Publish seeds: distribute their generation over workers, and commit those that pass every check."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from dgp_pipeline.checks.certification import require_certified
from dgp_pipeline.execution.cluster import DaskBackend
from dgp_pipeline.execution.parallel import Backend, ProcessBackend, ThreadBackend, map_ordered
from dgp_pipeline.execution.progress import SEED_LOGGER_NAME, ProgressCallback, ignore_progress
from dgp_pipeline.execution.resources import get_thread_count
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.streams import ROWS_PER_BLOCK, ROWS_PER_PART
from dgp_pipeline.pipeline.manifest import PartSummary, SeedOutcome, build_manifest
from dgp_pipeline.pipeline.retries import Retry, log_retries, run_with_retries
from dgp_pipeline.pipeline.tasks import HookFunction, Job, PartRequest, generate_part, publish_seed_batch
from dgp_pipeline.pipeline.validation import get_seed_validator
from dgp_pipeline.store.commit import commit_seed, commit_version
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.metadata import build_generation_spec, build_version_metadata
from dgp_pipeline.store.records import Certificate, Manifest, SeedFailure, VersionMetadata
from dgp_pipeline.store.staging import Staging
from dgp_pipeline.store.state import uses_delta

logger = logging.getLogger(__name__)
seed_logger = logging.getLogger(SEED_LOGGER_NAME)

MAX_SEEDS_PER_BATCH = 16
MIN_BATCH_COUNT = 8  # so that a short run still uses several workers
# Single-block seeds spend their time in Python code, where threads contend for the global interpreter lock.
# From this many seeds on, processes save more time than they take to start.
MIN_SEEDS_FOR_PROCESSES = 150


@dataclasses.dataclass(frozen=True)
class SeedHook[HookResult]:
    """A computation on each valid single-part seed, which runs while a worker has the seed's tables in memory."""

    compute_result: HookFunction[HookResult]  # called in the worker
    collect_result: Callable[[HookResult], object]  # called in the parent process


def prepare_version(dataset: Dataset, staging: Staging) -> VersionMetadata:
    """Write the version's certificate and metadata unless both exist. No seed is published without them."""
    version = staging.version
    if not version.is_prepared():
        logger.info("Certifying %s", version.directory)
        certification = require_certified(dataset.population)
        certificate = Certificate(version=version.id, rows=certification.row_count, checks=certification.results)
        commit_version(staging, build_generation_spec(dataset), certificate, build_version_metadata(dataset))
    return version.read_metadata()


def publish_seeds[HookResult](
    dataset: Dataset,
    staging: Staging,
    seeds: Sequence[int],
    scheduler: str | None = None,
    on_progress: ProgressCallback = ignore_progress,
    hook: SeedHook[HookResult] | None = None,
) -> Generator[SeedOutcome]:
    """Generate or regenerate `seeds`, and yield the manifest or the failure of each, in order."""
    if not seeds:
        return
    version = staging.version
    previous_seeds = set(version.list_recorded_seeds())
    metadata = prepare_version(dataset, staging)
    get_seed_validator(dataset.population)  # fill the cache now, or every thread would build its own validator
    job = Job(
        dataset=dataclasses.replace(dataset, seeds=()),
        metadata=metadata,
        store_root=staging.version.filesystem.root,
        staging_directory=staging.directory,
        hook_function=hook.compute_result if hook else None,
    )
    with _create_backend(job, len(seeds), scheduler) as backend:
        logger.info("Generating %d seed(s) of %s on %s", len(seeds), staging.version.directory, backend.description)
        if dataset.part_count == 1:
            outcomes = _publish_single_part_seeds(backend, dataset, seeds, on_progress, hook)
        else:
            outcomes = _publish_multi_part_seeds(backend, job, seeds, on_progress)
        for outcome in outcomes:
            if isinstance(outcome, SeedFailure):
                _record_failure(staging, outcome)
            else:
                seed_logger.info("Published seed %d of %s", outcome.seed, dataset.name)
            yield outcome

    regenerated_seeds = previous_seeds.intersection(seeds)
    if regenerated_seeds and uses_delta(version.filesystem, version.dataset, is_enabled=False):
        from dgp_pipeline.store.delta import repair_seed_copies  # deltalake is an optional dependency.

        with lock_dataset(version.filesystem, version.dataset):
            repair_seed_copies(version, regenerated_seeds)


def _create_backend[HookResult](
    job: Job[HookResult], seed_count: int, scheduler: str | None
) -> Backend[Job[HookResult]]:
    if scheduler:
        return DaskBackend(job, scheduler)
    if seed_count >= MIN_SEEDS_FOR_PROCESSES and job.dataset.row_count <= ROWS_PER_BLOCK and get_thread_count() > 1:
        return ProcessBackend(job)
    return ThreadBackend(job)


def _record_failure(staging: Staging, failure: SeedFailure) -> None:
    logger.info("Seed %d of %s %s", failure.seed, staging.version.dataset, failure.reason)
    try:
        commit_seed(staging, failure)
    except OSError as error:  # the caller still receives the failure and reports it
        logger.info("Cannot write the failure record of seed %d: %s", failure.seed, error)


def _publish_single_part_seeds[HookResult](
    backend: Backend[Job[HookResult]],
    dataset: Dataset,
    seeds: Sequence[int],
    on_progress: ProgressCallback,
    hook: SeedHook[HookResult] | None,
) -> Iterator[SeedOutcome]:
    """Send the seeds to the workers in batches of at most one part's rows. The workers commit them."""
    batch_size = min(ROWS_PER_PART // dataset.row_count, len(seeds) // MIN_BATCH_COUNT, MAX_SEEDS_PER_BATCH)
    batches = map(list, itertools.batched(seeds, max(batch_size, 1), strict=False))
    for results, retries in map_ordered(backend, publish_seed_batch, batches):
        log_retries(retries)
        for result in results:
            if hook and result.hook_result is not None:
                hook.collect_result(result.hook_result)
            on_progress(dataset.row_count)
            yield result.outcome


def _publish_multi_part_seeds[HookResult](
    backend: Backend[Job[HookResult]], job: Job[HookResult], seeds: Sequence[int], on_progress: ProgressCallback
) -> Iterator[SeedOutcome]:
    """Send each part to a worker, and commit a seed once all of its parts are measured and its checks pass.

    On a local file system the parts wait in the staging directory. S3 has no rename, so there a first pass only
    measures the parts, and a second pass regenerates and writes those of a valid seed.
    """
    part_count = job.dataset.part_count
    can_stage = job.staging.version.filesystem.supports_rename
    requests = (
        PartRequest(seed, index, measure=True, write=can_stage) for seed in seeds for index in range(part_count)
    )
    part_results = map_ordered(backend, generate_part, requests)
    for seed in seeds:
        failures: list[SeedFailure] = []
        summaries = _iter_summaries(itertools.islice(part_results, part_count), failures, on_progress)
        outcome = build_manifest(job.dataset, job.metadata, seed, summaries)
        if failures:
            outcome = failures[0]
        if isinstance(outcome, Manifest) and not can_stage:
            outcome = _write_parts(backend, outcome, part_count)
        if isinstance(outcome, Manifest):
            outcome = _commit_manifest(job.staging, outcome)
        yield outcome


def _iter_summaries(
    part_results: Iterable[tuple[PartSummary | SeedFailure, list[Retry]]],
    failures: list[SeedFailure],
    on_progress: ProgressCallback = ignore_progress,
) -> Iterator[PartSummary]:
    """Yield the summary of each generated part, and append the failures of the others to `failures`."""
    for result, retries in part_results:
        log_retries(retries)
        if isinstance(result, SeedFailure):
            failures.append(result)
        else:
            on_progress(result.files[0].rows)
            yield result


def _write_parts[HookResult](backend: Backend[Job[HookResult]], manifest: Manifest, part_count: int) -> SeedOutcome:
    """Regenerate and write a validated seed's parts. Return `manifest` if the files match it, or else a failure."""
    requests = (PartRequest(manifest.seed, index, measure=False, write=True) for index in range(part_count))
    failures: list[SeedFailure] = []
    summaries = _iter_summaries(map_ordered(backend, generate_part, requests), failures)
    written_files = {file for summary in summaries for file in summary.files}
    if failures:
        return failures[0]
    if written_files != set(manifest.files):
        reason = "produced different files when it was regenerated"
        return SeedFailure(version=manifest.version, seed=manifest.seed, reason=reason)
    return manifest


def _commit_manifest(staging: Staging, manifest: Manifest) -> SeedOutcome:
    retries: list[Retry] = []
    failure = run_with_retries(staging, manifest.seed, functools.partial(commit_seed, staging, manifest), retries)
    log_retries(retries)
    return failure or manifest
