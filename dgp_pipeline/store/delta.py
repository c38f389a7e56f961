"""Delta tables at `<dataset>/delta/<table>` that track the latest release.

Each has its own hard links to the data files, or copies of them, because a vacuum deletes files in its directory.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.store.delta_log import LOG_DIRECTORY, DeltaCommitError, DeltaLogError, DeltaSnapshot, SeedFile
from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.paths import DELTA_DIRECTORY, TABLE_NAME_PATTERN
from dgp_pipeline.store.records import VERSION_ID_PATTERN, DataFile, Manifest, TableInfo, compute_sha256
from dgp_pipeline.store.version import StoreCorruptionError, Version

logger = logging.getLogger(__name__)

_MAX_ATTEMPTS = 3
_HASH_PREFIX_LENGTH = 12
# The path of a data file's copy, from the store's root.
_COPY_PATH_PATTERN = re.compile(
    rf"(?P<dataset>[^/]+)/{DELTA_DIRECTORY}/(?P<table>{TABLE_NAME_PATTERN})/version=(?P<version_id>{VERSION_ID_PATTERN})"
    rf"/(?P<seed_and_part>seed=(?P<seed>[0-9]+)/part-[0-9]+)"
    rf"-(?P<hash_prefix>[0-9a-f]{{{_HASH_PREFIX_LENGTH}}})\.parquet"
)


def _get_copy_path(version: Version, file: DataFile) -> str:
    """Return the path of a file's copy, relative to its Delta table's directory."""
    # Delta assumes that the content at a path never changes, so the name includes the hash.
    seed_and_part = file.path.partition("/")[2].removesuffix(".parquet")
    return f"version={version.id}/{seed_and_part}-{file.sha256[:_HASH_PREFIX_LENGTH]}.parquet"


def _has_hash(filesystem: FileSystem, path: str, hash_prefix: str) -> bool:
    """Return whether a file exists and its SHA-256 starts with `hash_prefix`, which may be the whole hash."""
    try:
        return compute_sha256(filesystem.read_bytes(path)).startswith(hash_prefix)
    except FileNotFoundError:
        return False


@dataclass(frozen=True)
class _TableExport:
    """A Delta table's snapshot, and the files of `version` that it should hold."""

    version: Version
    snapshot: DeltaSnapshot
    table_info: TableInfo | None  # None for a table that only earlier releases had
    expected_files: dict[str, SeedFile]  # by path relative to the Delta table's directory

    @classmethod
    def from_manifests(
        cls, version: Version, snapshot: DeltaSnapshot, table_info: TableInfo | None, manifests: Sequence[Manifest]
    ) -> Self:
        table = snapshot.directory.rpartition("/")[2]
        expected_files = {
            _get_copy_path(version, file): SeedFile(manifest.seed, file)
            for manifest in manifests
            for file in manifest.get_table_files(table)
        }
        return cls(version, snapshot, table_info, expected_files)

    @property
    def is_committed(self) -> bool:
        return self.snapshot.paths == self.expected_files.keys()

    def get_store_path(self, path: str) -> str:
        return f"{self.snapshot.directory}/{path}"

    def find_incomplete_paths(self) -> set[str]:
        """Return the expected paths whose copy is missing or has the wrong size."""
        file_sizes = self.version.filesystem.list_file_sizes(self.snapshot.directory)
        return {path for path, (_, file) in self.expected_files.items() if file_sizes.get(path) != file.bytes}

    def copy_files(self, verified_paths: Collection[str]) -> set[str]:
        """Ensure that each copy is complete, and that each one outside the snapshot has its manifest's SHA-256.

        Return the store paths of the copies that this call verified. Those in `verified_paths` are not hashed again.
        """
        filesystem = self.version.filesystem
        incomplete_paths = self.find_incomplete_paths()
        uncommitted_paths = self.expected_files.keys() - self.snapshot.paths
        unverified_paths = {path for path in uncommitted_paths if self.get_store_path(path) not in verified_paths}

        def ensure_intact_copy(path: str) -> str:
            file = self.expected_files[path].file
            store_path = self.get_store_path(path)
            if path in incomplete_paths or not _has_hash(filesystem, store_path, file.sha256):
                self.version.read_verified_file(file)  # Raises if the source is missing or corrupt.
                filesystem.copy_file(self.version.get_path(file.path), store_path)
            return store_path

        return set(map_threads(ensure_intact_copy, sorted(incomplete_paths | unverified_paths)))

    def find_problems(self) -> Iterator[str]:
        """Yield the path of the log if it is out of date, and of each copy that is missing or truncated."""
        if not self.is_committed:
            yield self.get_store_path(LOG_DIRECTORY)
        yield from map(self.get_store_path, sorted(self.find_incomplete_paths()))


def _read_exports(
    version: Version, read_manifests: Callable[[Sequence[int]], Iterable[Manifest]]
) -> tuple[list[_TableExport], list[int]]:
    """Return an export for each table of `version` or of an earlier release, and the seeds that they cover."""
    filesystem = version.filesystem
    parent = f"{version.dataset}/{DELTA_DIRECTORY}"
    tables = version.read_metadata().tables
    earlier_tables = [
        name
        for name in filesystem.list_names(parent)
        if name not in tables and LOG_DIRECTORY in filesystem.list_names(f"{parent}/{name}")
    ]
    # Read snapshots before manifests. Otherwise a seed that a concurrent run commits in between would be removed.
    snapshots = {name: DeltaSnapshot(filesystem, f"{parent}/{name}") for name in [*tables, *earlier_tables]}
    seeds = version.list_recorded_seeds()
    manifests = list(read_manifests(seeds))
    exports = [
        _TableExport.from_manifests(version, snapshot, tables.get(name), manifests)
        for name, snapshot in snapshots.items()
    ]
    return exports, seeds


def copy_delta_files(version: Version) -> set[str]:
    """Copy and verify the files that `commit_delta` needs, without a commit. Return its `verified_paths` argument."""
    exports, _ = _read_exports(version, version.read_manifests)
    return {path for export in exports for path in export.copy_files(verified_paths=())}


def commit_delta(version: Version, verified_paths: Collection[str] = ()) -> None:
    """Update every Delta table of the dataset to hold exactly the published seeds of `version`.

    `verified_paths` is the result of a preceding `copy_delta_files`, and avoids hashing those files a second time.
    """
    verified_paths = set(verified_paths)
    for attempt in range(1, _MAX_ATTEMPTS + 1):
        exports, seeds = _read_exports(version, version.read_manifests)
        # Copy for all tables before the first commit, so that a failed copy leaves them all on the same release.
        for export in exports:
            verified_paths |= export.copy_files(verified_paths)
        try:
            for export in exports:
                export.snapshot.commit_files(version.id, export.expected_files, export.table_info)
        except DeltaCommitError as error:  # Usually, a concurrent run committed first.
            if attempt == _MAX_ATTEMPTS:
                raise
            logger.info("Retrying after attempt %d failed: %s", attempt, error)
            continue
        if version.list_recorded_seeds() == seeds:
            return
    logger.info("A concurrent run is still publishing seeds of %s, and will commit them to Delta", version.directory)


def is_delta_current(version: Version) -> bool:
    """Return whether every Delta table holds exactly the published files of `version`, judged by logs and sizes."""
    try:
        exports, seeds = _read_exports(version, version.read_manifests)
    except (StoreCorruptionError, DeltaLogError) as error:
        logger.info("Cannot compare the Delta tables with %s: %s", version.directory, error)
        return False
    return bool(seeds) and all(export.is_committed and not export.find_incomplete_paths() for export in exports)


def find_delta_problems(version: Version) -> Iterator[str]:
    """Yield the store path of each Delta log that does not match `version`, and of each incomplete copy."""
    exports, _ = _read_exports(version, version.read_valid_manifests)
    for export in exports:
        yield from export.find_problems()


def _list_copies(filesystem: FileSystem, dataset: str) -> list[re.Match[str]]:
    directory = f"{dataset}/{DELTA_DIRECTORY}"
    paths = (f"{directory}/{path}" for path in filesystem.list_file_sizes(directory))
    return [match for path in paths if (match := _COPY_PATH_PATTERN.fullmatch(path))]


def _select_corrupt_copies(filesystem: FileSystem, copies: Sequence[re.Match[str]]) -> list[str]:
    # The manifest of an earlier release may be pruned, so the hash in the copy's name is the reference.
    intact_flags = map_threads(lambda copy: _has_hash(filesystem, copy.string, copy["hash_prefix"]), copies)
    return [copy.string for copy, is_intact in zip(copies, intact_flags, strict=True) if not is_intact]


def find_corrupt_copies(filesystem: FileSystem, dataset: str) -> list[str]:
    """Return the store path of each existing copy, of any release, whose content is corrupt."""
    return _select_corrupt_copies(filesystem, _list_copies(filesystem, dataset))


def repair_seed_copies(version: Version, seeds: Collection[int]) -> None:
    """Restore the corrupt copies of regenerated `seeds`. A hard link keeps the content that its source had before."""
    copies = [
        copy
        for copy in _list_copies(version.filesystem, version.dataset)
        if copy["version_id"] == version.id and int(copy["seed"]) in seeds
    ]
    for path in _select_corrupt_copies(version.filesystem, copies):
        repair_delta_file(version.filesystem, path)


def repair_delta_file(filesystem: FileSystem, path: str) -> None:
    """Restore a missing or corrupt copy, or delete it if its version has no intact source file.

    A log's path is ignored, because `commit_delta` updates logs.
    """
    match = _COPY_PATH_PATTERN.fullmatch(path)
    if match is None:
        return
    version = Version(filesystem, match["dataset"], match["version_id"])
    source_path = version.get_path(f"{match['table']}/{match['seed_and_part']}.parquet")
    if _has_hash(filesystem, source_path, match["hash_prefix"]):
        logger.info("Restoring %s from %s", path, source_path)
        filesystem.copy_file(source_path, path)
    else:
        logger.warning("Deleting the corrupt %s, because %s is pruned or corrupt", path, source_path)
        filesystem.remove_file(path)
