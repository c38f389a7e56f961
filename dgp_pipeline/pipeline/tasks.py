"""The tasks that workers run. Workers write data to the store themselves, and return only summaries."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, wait
from dataclasses import dataclass

import pyarrow as pa

from dgp_pipeline.errors import RunError
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.pipeline import parts
from dgp_pipeline.pipeline.manifest import PartSummary, SeedOutcome, build_manifest, summarize_part
from dgp_pipeline.pipeline.retries import Retry, run_with_retries
from dgp_pipeline.pipeline.validation import get_seed_validator
from dgp_pipeline.store.commit import commit_seed, stage_file
from dgp_pipeline.store.records import SeedFailure, VersionMetadata
from dgp_pipeline.store.roots import open_filesystem
from dgp_pipeline.store.staging import Staging
from dgp_pipeline.store.version import Version

# Takes a dataset, a seed, and that seed's tables by name.
type HookFunction[HookResult] = Callable[[Dataset, int, Mapping[str, pa.Table]], HookResult]


@dataclass(frozen=True)
class Job[HookResult]:
    """The state that all tasks of a run share. Each worker receives it once."""

    dataset: Dataset
    metadata: VersionMetadata
    store_root: str
    staging_directory: str
    hook_function: HookFunction[HookResult] | None = None

    @property
    def version_id(self) -> str:
        return self.metadata.version

    @functools.cached_property
    def staging(self) -> Staging:
        """The run's staging directory, which each worker opens and validates on first use."""
        version = Version(open_filesystem(self.store_root), self.dataset.name, self.version_id)
        staging = Staging(version, self.staging_directory)
        validate_worker(self.dataset, staging)
        return staging


@dataclass(frozen=True)
class SeedResult[HookResult]:
    """The outcome of a single-part seed, with the hook function's result if it was called."""

    outcome: SeedOutcome
    hook_result: HookResult | None = None


@dataclass(frozen=True)
class PartRequest:
    """One part of a multi-part seed, and whether to measure its checks and to write its files."""

    seed: int
    index: int
    measure: bool
    write: bool


def validate_worker(dataset: Dataset, staging: Staging) -> None:
    """Raise RunError unless this worker would write the same data to the same store as the parent process."""
    version = staging.version
    worker_version_id = compute_version_id(dataset)
    if worker_version_id != version.id:
        raise RunError(
            f"a worker computes version {worker_version_id} of {dataset.name}, expected {version.id}; "
            "install the same dgp-pipeline and NumPy on every machine"
        )
    if version.filesystem.get_modified_time(staging.heartbeat_path) is None:
        raise RunError(f"a worker cannot access the store at {version.filesystem.root}; use a shared directory or S3")


def publish_seed_batch[HookResult](
    job: Job[HookResult], seeds: Sequence[int]
) -> tuple[list[SeedResult[HookResult]], list[Retry]]:
    """Generate, validate and commit single-part seeds. They are validated in memory, so no invalid data is written."""
    retries: list[Retry] = []
    results: dict[int, SeedResult[HookResult]] = {}

    generated_parts: list[parts.Part] = []
    summaries: dict[int, PartSummary] = {}
    for seed in seeds:
        generated = run_with_retries(job.staging, seed, functools.partial(_generate_seed, job.dataset, seed), retries)
        if isinstance(generated, SeedFailure):
            results[seed] = SeedResult(generated)
        else:
            part, summaries[seed] = generated
            generated_parts.append(part)

    # A pandera call has a high fixed cost, so the batch shares one call for each table.
    schema_statistics = get_seed_validator(job.dataset.population).measure_schemas(generated_parts)
    for part, statistics in zip(generated_parts, schema_statistics, strict=True):
        summaries[part.seed].statistics |= statistics

    # Writing a small file is mostly I/O latency, so the tables of a seed are written concurrently.
    with ThreadPoolExecutor(len(job.dataset.population.tables)) as writer_pool:
        for part in generated_parts:
            commit = functools.partial(_commit_if_valid, job, part, summaries[part.seed], writer_pool)
            result = run_with_retries(job.staging, part.seed, commit, retries)
            results[part.seed] = SeedResult(result) if isinstance(result, SeedFailure) else result
    return [results[seed] for seed in seeds], retries


def _generate_seed(dataset: Dataset, seed: int) -> tuple[parts.Part, PartSummary]:
    """Return the only part of `seed` and its summary. The part's blocks are dropped to free their memory."""
    part = parts.make_part(dataset, seed, 0)
    return dataclasses.replace(part, blocks=()), summarize_part(dataset, part)


def _commit_if_valid[HookResult](
    job: Job[HookResult], part: parts.Part, summary: PartSummary, writer_pool: Executor
) -> SeedResult[HookResult]:
    """Evaluate the checks of a single-part seed. If they pass, call the hook function and commit the seed."""
    encoded_files = parts.encode_part(job.dataset, job.version_id, part)
    summary.files = [file for file, _ in encoded_files]
    outcome = build_manifest(job.dataset, job.metadata, part.seed, [summary])
    if isinstance(outcome, SeedFailure):
        return SeedResult(outcome)

    hook_result = job.hook_function(job.dataset, part.seed, part.tables) if job.hook_function else None
    writes = [writer_pool.submit(stage_file, job.staging, file, data) for file, data in encoded_files]
    wait(writes)  # all must end before an error is raised, or a retry would race with them
    for write in writes:
        write.result()
    commit_seed(job.staging, outcome)
    return SeedResult(outcome, hook_result)


def generate_part(job: Job[object], request: PartRequest) -> tuple[PartSummary | SeedFailure, list[Retry]]:
    """Generate one part of a multi-part seed, and write or measure it as requested."""
    dataset = job.dataset

    def generate_once() -> PartSummary:
        part = parts.make_part(dataset, request.seed, request.index)
        encoded_files = parts.encode_part(dataset, job.version_id, part)
        if request.write:
            for file, data in encoded_files:
                stage_file(job.staging, file, data)
        summary = PartSummary()
        if request.measure:
            summary = summarize_part(dataset, part)
            summary.statistics |= get_seed_validator(dataset.population).measure_schemas([part])[0]
        summary.files = [file for file, _ in encoded_files]
        return summary

    retries: list[Retry] = []
    return run_with_retries(job.staging, request.seed, generate_once, retries), retries
