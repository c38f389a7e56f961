"""One run of a dataset: certify it, publish its seeds, release it and write its reports."""

import collections
import contextlib
import logging
from collections.abc import Generator, Iterator, Sequence

from threadpoolctl import threadpool_limits

from dgp_pipeline.config import Config
from dgp_pipeline.execution.progress import ProgressCallback, ignore_progress
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.pipeline.finalization import finalize_run, remove_unpublished_files
from dgp_pipeline.pipeline.planning import resolve_stored_dataset
from dgp_pipeline.pipeline.policy import ReleaseStatus, RunPlan
from dgp_pipeline.reports.data_card import has_card, write_card
from dgp_pipeline.reports.scorecard import is_scorecard_current, write_scorecard
from dgp_pipeline.scoring.fitting import Fit
from dgp_pipeline.scoring.published import fit_references
from dgp_pipeline.store.commit import commit_index
from dgp_pipeline.store.metadata import locate_version
from dgp_pipeline.store.records import Manifest, SeedFailure
from dgp_pipeline.store.staging import Staging, open_staging
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)


def run_dataset(
    config: Config,
    dataset: Dataset,
    seeds: Sequence[int],
    reports: bool,
    trial: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> Generator[Manifest | SeedFailure]:
    """Yield the manifest or the failure of each seed. A seed that is published and intact is not regenerated.

    `reports` adds the data card and the scorecard. A `trial` version is not released.
    """
    # Imported here because pandera takes half a second to import.
    from dgp_pipeline.pipeline.publish import SeedHook, prepare_version, publish_seeds

    version = locate_version(Store(config.root), dataset)
    # BLAS threads would compete with the workers, and make the scorecard's last digits depend on the core count.
    with open_staging(version) as staging, threadpool_limits(1):
        prepare_version(dataset, staging)
        pending_seeds = dict.fromkeys(seeds)
        for manifest in _iter_intact_manifests(version, seeds):
            logger.debug("Seed %d of %s is already published", manifest.seed, dataset.name)
            del pending_seeds[manifest.seed]
            yield manifest

        # Fit the scorecard's estimators while each seed is in memory, except on a cluster, where the limit on BLAS
        # threads does not apply.
        fits: list[Fit] = []
        hook = SeedHook(fit_references, fits.extend) if reports and not config.scheduler else None
        outcomes = publish_seeds(dataset, staging, list(pending_seeds), config.scheduler, on_progress, hook)
        try:
            with contextlib.closing(outcomes):  # Closing it stops the workers.
                for outcome in outcomes:
                    if isinstance(outcome, Manifest):
                        del pending_seeds[outcome.seed]
                    yield outcome
        except BaseException:
            _clean_up_interrupted_run(staging, has_running_workers=bool(config.scheduler))
            raise

        if pending_seeds:
            remove_unpublished_files(version)
        finalize_run(config, dataset, staging, trial)
        if reports:
            _write_reports(dataset, staging, fits)


def _iter_intact_manifests(version: Version, seeds: Sequence[int]) -> Iterator[Manifest]:
    """Yield the manifest of each of `seeds` that is published and whose files match their hashes."""
    requested_seeds = set(seeds)
    published_seeds = [seed for seed in version.list_seeds() if seed in requested_seeds]
    for manifest in version.read_valid_manifests(published_seeds):
        if all(version.is_intact(file) for file in manifest.files):
            yield manifest


def _clean_up_interrupted_run(staging: Staging, has_running_workers: bool) -> None:
    """Leave only published seeds after an error or Ctrl-C, and record them, without masking that exception."""
    try:
        if not has_running_workers:  # Dask cannot stop a task, which may yet write the manifest of such files.
            remove_unpublished_files(staging.version)
        commit_index(staging)
    except Exception as error:
        logger.info("Cannot clean up %s after the interrupted run: %s", staging.version.directory, error)


def _write_reports(dataset: Dataset, staging: Staging, fits: Sequence[Fit]) -> None:
    version = staging.version
    logger.info("Writing the reports of %s", version.directory)
    write_card(dataset, staging)
    if version.list_seeds() and not is_scorecard_current(version):
        write_scorecard(dataset, staging, fits)


def needs_reports(config: Config, plan: RunPlan, version: Version) -> bool:
    """Return whether a run could add the version's certificate, metadata, data card or a current scorecard."""
    if version.is_prepared() and has_card(version) and is_scorecard_current(version):
        return False
    return plan.status is not ReleaseStatus.PINNED or resolve_stored_dataset(config, version) is not None


def format_failures(failures: Sequence[SeedFailure]) -> list[str]:
    """Return one line for each distinct reason, with the seeds that failed for it."""
    seeds_by_reason = collections.defaultdict(list)
    for failure in failures:
        seeds_by_reason[failure.reason].append(failure.seed)
    lines = []
    for reason, seeds in seeds_by_reason.items():
        noun = "seed" if len(seeds) == 1 else "seeds"
        lines.append(f"{noun} {format_seeds(seeds, 8)} {reason}")
    return lines
