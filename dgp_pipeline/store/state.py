"""A snapshot of what a store holds for one dataset. Decisions are made from it, without further reads."""

from collections.abc import Mapping
from dataclasses import dataclass

from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.integrity import IntegrityProblem, has_matching_metadata, parse_seed_from_path
from dgp_pipeline.store.paths import DELTA_DIRECTORY
from dgp_pipeline.store.pointers import find_stale_pointers
from dgp_pipeline.store.release_log import ReleaseLog, read_release_log
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.version import SeedStatus, Version, parse_stored_seeds


@dataclass(frozen=True)
class VersionState:
    """One version's seeds and records. The defaults describe a version that does not exist."""

    complete_seeds: frozenset[int] = frozenset()
    lost_seeds: frozenset[int] = frozenset()  # published, but with missing or truncated files
    interrupted_seeds: frozenset[int] = frozenset()  # a killed run left data files, but no manifest
    has_metadata: bool = False
    is_indexed: bool = False  # whether the ledger lists every complete seed

    @property
    def incomplete_seeds(self) -> list[int]:
        return sorted(self.lost_seeds | self.interrupted_seeds)


@dataclass(frozen=True)
class DatasetState:
    release_log: ReleaseLog
    versions: Mapping[str, VersionState]  # by id: the latest release, and any version that was requested
    pointer_problems: tuple[IntegrityProblem, ...] = ()
    is_delta_stale: bool = False

    @property
    def latest(self) -> VersionState | None:
        return self.versions[self.release_log.latest] if self.release_log.latest else None


def read_dataset_state(
    filesystem: FileSystem, dataset: str, version_id: str | None = None, check_delta: bool = False
) -> DatasetState:
    """Read the state of the latest release and of `version_id`. It stays valid only under the dataset's lock."""
    release_log = read_release_log(filesystem, dataset)
    versions = {
        key: read_version_state(Version(filesystem, dataset, key), release_log)
        for key in {version_id, release_log.latest}
        if key is not None
    }
    pointer_problems = tuple(find_stale_pointers(filesystem, dataset, release_log))
    is_delta_stale = False
    if check_delta and release_log.latest:
        from dgp_pipeline.store.delta import is_delta_current  # deltalake is an optional dependency.

        is_delta_stale = not is_delta_current(Version(filesystem, dataset, release_log.latest))
    return DatasetState(release_log, versions, pointer_problems, is_delta_stale)


def read_version_state(version: Version, release_log: ReleaseLog) -> VersionState:
    status = version.get_seed_status()
    complete_seeds = frozenset(status.complete_seeds)
    published_seeds = set(status.incomplete_seeds)
    if release_log.latest == version.id:
        # The release record lists its seeds even if every file of the version has been deleted.
        published_seeds.update(parse_stored_seeds(release_log.releases[-1].seeds))
    ledger = version.read_ledger()
    return VersionState(
        complete_seeds=complete_seeds,
        lost_seeds=frozenset(published_seeds - complete_seeds),
        interrupted_seeds=frozenset(find_unpublished_files(version, status).values()),
        has_metadata=version.has_metadata(),
        is_indexed=ledger is not None and complete_seeds.issubset(parse_stored_seeds(ledger.seeds)),
    )


def find_unpublished_files(version: Version, status: SeedStatus) -> dict[str, int]:
    """Return the seed of each data file that a run wrote without a manifest, unless another run may yet add one."""
    recorded_seeds = {*status.complete_seeds, *status.incomplete_seeds}
    seed_by_path = {
        path: seed
        for path in status.file_sizes
        if (seed := parse_seed_from_path(path)) is not None and seed not in recorded_seeds
    }
    if not seed_by_path:
        return {}
    if version.id in get_versions_in_progress(version.filesystem, version.dataset, exclude_this_process=True):
        return {}
    # The other run may have published a seed and ended since `status` was read.
    published_seeds = set(version.list_seeds())
    return {
        path: seed
        for path, seed in seed_by_path.items()
        if seed not in published_seeds and has_matching_metadata(version, path)
    }


def uses_delta(filesystem: FileSystem, dataset: str, is_enabled: bool) -> bool:
    """Return whether the dataset's Delta tables must be kept up to date. Once they exist, they always must."""
    return is_enabled or bool(filesystem.list_names(f"{dataset}/{DELTA_DIRECTORY}"))
