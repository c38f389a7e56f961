"""Select the versions that may be pruned from a store, and delete them."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from dgp_pipeline.config import Config
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.store.integrity import IntegrityScanner
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.paths import MANIFESTS_DIRECTORY, METADATA_FILE
from dgp_pipeline.store.records import get_current_time
from dgp_pipeline.store.release_log import ReleaseLog
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.state import DatasetState, read_dataset_state
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import StoreCorruptionError, Version

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class RetentionPolicy:
    """Which versions expire. If both limits are None, every trial expires and no release does.

    With limits, a version expires only if it exceeds all of them. Trials do not count towards `keep_count`.
    """

    keep_count: int | None = None  # the number of newest releases to keep
    cutoff_time: datetime | None = None  # keep versions released (or created, if never released) since this time

    @property
    def has_limit(self) -> bool:
        return self.keep_count is not None or self.cutoff_time is not None

    def select_expired(self, versions: Sequence[Version], release_log: ReleaseLog) -> list[Version]:
        releases = [version for version in versions if release_log.get_version_status(version) != "trial"]
        releases.sort(key=lambda version: _get_recency(version, release_log), reverse=True)
        kept_releases = releases[: self.keep_count or 0] if self.has_limit else releases
        expired = [version for version in versions if version not in kept_releases]
        if self.cutoff_time is None:
            return expired
        return [version for version in expired if _get_recency(version, release_log).time < self.cutoff_time]


@dataclass(frozen=True, order=True)
class _Recency:
    """The sort key of a version: its last release, or 0 and its creation time if it has none."""

    release_number: int
    time: datetime


def _get_recency(version: Version, release_log: ReleaseLog) -> _Recency:
    if release := release_log.get_last_release(version.id):
        return _Recency(release.number, release.time)
    return _Recency(0, version.get_creation_time() or get_current_time())


@dataclass(frozen=True)
class PruneCandidate:
    """A version that may be deleted, and its contents at the time it was selected."""

    version: Version
    status: str
    seeds: list[int]
    managed_paths: list[str]  # the files to delete
    byte_count: int  # of the managed files
    foreign_paths: list[str]  # files that the store did not write, which are kept


def find_prune_candidates(
    config: Config, store: Store, dataset_names: Sequence[str], policy: RetentionPolicy
) -> list[PruneCandidate]:
    """Return the versions that have expired and are not in use. Nothing is deleted."""
    protected_locations = _find_protected_locations(config, store, dataset_names)
    versions: list[Version] = []
    for name in dataset_names:
        versions += _find_deletable_versions(store, name, policy, protected_locations)
    candidates = []
    for version in versions:
        scanner = IntegrityScanner(version)
        managed_paths = scanner.managed_paths
        candidates.append(
            PruneCandidate(
                version=version,
                status=store.read_release_log(version.dataset).get_version_status(version),
                seeds=scanner.seeds,
                managed_paths=managed_paths,
                byte_count=sum(scanner.file_sizes[path] for path in managed_paths),
                foreign_paths=scanner.foreign_paths,
            )
        )
    return candidates


def delete_candidates(
    config: Config, store: Store, policy: RetentionPolicy, candidates: Sequence[PruneCandidate]
) -> Iterator[tuple[PruneCandidate, bool]]:
    """Delete each candidate that is still deletable and has the same seeds. Yield it with whether it was deleted."""
    dataset_names = list(dict.fromkeys(candidate.version.dataset for candidate in candidates))
    for name, dataset_candidates in itertools.groupby(candidates, lambda candidate: candidate.version.dataset):
        with lock_dataset(store.filesystem, name):
            # The store and dgp.toml may have changed while the user was deciding.
            protected_locations = _find_protected_locations(config.reload_file(), store, dataset_names)
            deletable_versions = _find_deletable_versions(store, name, policy, protected_locations)
            for candidate in dataset_candidates:
                version = candidate.version
                should_delete = version in deletable_versions and version.list_recorded_seeds() == candidate.seeds
                if should_delete:
                    _delete_version(version, candidate.managed_paths)
                yield candidate, should_delete


def _find_deletable_versions(
    store: Store, dataset_name: str, policy: RetentionPolicy, protected_locations: set[str]
) -> list[Version]:
    state = read_dataset_state(store.filesystem, dataset_name)
    if _find_release_error(store, state):  # A release in progress also has stale pointers, so wait for it.
        with lock_dataset(store.filesystem, dataset_name):
            state = read_dataset_state(store.filesystem, dataset_name)
    # If the latest release is corrupt, any other version may be the only intact copy of the dataset.
    if error := _find_release_error(store, state):
        raise StoreCorruptionError(f"{error} Nothing was deleted from {dataset_name}.")
    versions = store.list_versions(dataset_name)
    if state.latest is None:  # Any version that is not provably a trial may be a release whose pointer is lost.
        versions = [version for version in versions if state.release_log.get_version_status(version) == "trial"]
    return [
        version
        for version in policy.select_expired(versions, state.release_log)
        # A symbolic link was created by a user, and its target does not belong to this store.
        if _resolve_location(version) not in protected_locations and not store.filesystem.read_link(version.directory)
    ]


def _find_protected_locations(config: Config, store: Store, dataset_names: Sequence[str]) -> set[str]:
    """Return the locations of each latest release, version in progress and configured version of `dataset_names`."""
    locations = set()
    for name in store.list_datasets():
        version_ids = set(get_versions_in_progress(store.filesystem, name))
        if latest_id := store.read_release_log(name).latest:
            version_ids.add(latest_id)
        if name in dataset_names and name in config.dataset_names:
            version_ids.add(compute_version_id(config.get_dataset(name)))
        for version_id in version_ids:
            locations.add(_resolve_location(Version(store.filesystem, name, version_id)))
    return locations


def _resolve_location(version: Version) -> str:
    """Return the version's URL with symbolic links resolved, since several paths may lead to one directory."""
    return version.filesystem.resolve_url(version.directory)


def _find_release_error(store: Store, state: DatasetState) -> StoreCorruptionError | None:
    """Return an error if the latest release has incomplete seeds, or a pointer does not refer to it."""
    latest_id = state.release_log.latest
    if latest_id and (seeds := state.versions[latest_id].incomplete_seeds):
        return StoreCorruptionError.from_incomplete_seeds(latest_id, seeds)
    if state.pointer_problems:
        problem = state.pointer_problems[0]
        return StoreCorruptionError.from_file(store.filesystem.get_url(problem.path), problem.state)
    return None


def _delete_version(version: Version, managed_paths: Sequence[str]) -> None:
    logger.info("Deleting %d file(s) of %s", len(managed_paths), version.directory)
    filesystem = version.filesystem
    for _, paths in itertools.groupby(sorted(managed_paths, key=_get_deletion_stage), _get_deletion_stage):
        filesystem.remove_files([version.get_path(path) for path in paths])
    filesystem.remove_empty_directories(version.directory)
    filesystem.remove_file(version.ledger_path)


def _get_deletion_stage(path: str) -> int:
    """Order the manifests first, which unpublishes the seeds, and the metadata last, which identifies the version."""
    if path.startswith(MANIFESTS_DIRECTORY):
        return 0
    return 2 if path == METADATA_FILE else 1
