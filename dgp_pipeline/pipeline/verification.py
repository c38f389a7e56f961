"""Verify a dataset's stored versions and release records, and optionally repair them."""

import logging
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from dgp_pipeline.config import Config
from dgp_pipeline.errors import RunError
from dgp_pipeline.pipeline.planning import list_expected_versions
from dgp_pipeline.pipeline.repair import repair_dataset
from dgp_pipeline.store.integrity import IntegrityProblem, IntegrityScanner
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.paths import RELEASES_DIRECTORY, get_manifest_path
from dgp_pipeline.store.release_log import ReleaseLog, get_release_path
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.state import read_dataset_state, uses_delta
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import StoreCorruptionError, Version

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class VerificationResult:
    """The problems of one dataset, before and after any repair."""

    file_count: int  # the data files that were checked
    problems: list[IntegrityProblem]
    repaired_problems: set[IntegrityProblem] = field(default_factory=set)  # a subset of `problems`
    repair_errors: list[RunError] = field(default_factory=list)

    @property
    def repairable_problems(self) -> list[IntegrityProblem]:
        return [problem for problem in self.problems if problem.state != "foreign"]


def verify_dataset(config: Config, store: Store, dataset_name: str, repair: bool) -> VerificationResult:
    """Scan a dataset. With `repair`, also repair every problem except foreign files, and scan it again."""
    before = _scan_dataset(config, store, dataset_name)
    if not repair:
        return before
    with lock_dataset(store.filesystem, dataset_name):
        # Only a dataset that appears to need a repair is scanned under the lock, which makes other commands wait.
        if before.repairable_problems:
            before = _scan_dataset(config, store, dataset_name)
        repair_errors = repair_dataset(config, store, dataset_name, before.repairable_problems)
        after = _scan_dataset(config, store, dataset_name) if before.repairable_problems else before
    return VerificationResult(
        file_count=after.file_count,
        problems=list(dict.fromkeys([*before.problems, *after.problems])),
        repaired_problems=set(before.problems) - set(after.problems),
        repair_errors=repair_errors,
    )


def _scan_dataset(config: Config, store: Store, dataset_name: str) -> VerificationResult:
    problems: list[IntegrityProblem] = []
    file_count = 0
    for version in list_expected_versions(store, dataset_name):
        logger.info("Verifying %s", version.directory)
        scanner = IntegrityScanner(version)
        problems += scanner.find_problems()
        file_count += sum(len(files) for files in scanner.files_by_seed.values())

    if uses_delta(store.filesystem, dataset_name, is_enabled=False):
        from dgp_pipeline.store.delta import find_corrupt_copies  # requires the delta extra

        problems += [IntegrityProblem("damaged", path) for path in find_corrupt_copies(store.filesystem, dataset_name)]

    # A run in progress may be updating the release records.
    if not get_versions_in_progress(store.filesystem, dataset_name):
        reported_seeds = {problem.seed for problem in problems if problem.seed is not None}
        problems += _find_release_problems(config, store, dataset_name, reported_seeds)
    return VerificationResult(file_count, list(dict.fromkeys(problems)))


def _find_release_problems(
    config: Config, store: Store, dataset_name: str, reported_seeds: Collection[int]
) -> Iterator[IntegrityProblem]:
    """Yield the problems of the latest release and its records, except lost seeds that are in `reported_seeds`."""
    state = read_dataset_state(store.filesystem, dataset_name)
    release_log = state.release_log
    yield from state.pointer_problems
    if release_log.latest is None:
        return
    latest_version = Version(store.filesystem, dataset_name, release_log.latest)
    for seed in state.versions[latest_version.id].incomplete_seeds:
        if seed not in reported_seeds:
            yield IntegrityProblem("missing", latest_version.get_path(get_manifest_path(seed)), seed)
    yield from _find_release_log_problems(store, dataset_name, release_log)
    if uses_delta(store.filesystem, dataset_name, config.is_delta_enabled(dataset_name)):
        yield from _find_delta_problems(latest_version)


def _find_release_log_problems(store: Store, dataset_name: str, release_log: ReleaseLog) -> Iterator[IntegrityProblem]:
    has_release_files = bool(store.filesystem.list_names(f"{dataset_name}/{RELEASES_DIRECTORY}"))
    if not has_release_files and release_log.releases[-1].by == "found":
        return  # the store was written before the release log was introduced
    for release in release_log.recovered:
        path = get_release_path(dataset_name, release)
        yield IntegrityProblem("damaged" if store.filesystem.get_modified_time(path) else "missing", path)


def _find_delta_problems(latest_version: Version) -> Iterator[IntegrityProblem]:
    from dgp_pipeline.store.delta import find_delta_problems  # requires the delta extra

    try:
        for path in find_delta_problems(latest_version):
            yield IntegrityProblem("damaged", path)
    except StoreCorruptionError as error:  # the scan of the version has already reported its unreadable metadata
        logger.info("Cannot verify the Delta export of %s: %s", latest_version.dataset, error)
