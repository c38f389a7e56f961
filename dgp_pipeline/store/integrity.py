"""Detection of corrupt, missing and foreign files in a version's directory, for `dgp verify` and `dgp prune`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.store import paths
from dgp_pipeline.store.data_package import build_data_package
from dgp_pipeline.store.legacy import is_legacy_path, is_valid_legacy_package
from dgp_pipeline.store.parquet import read_parquet_labels
from dgp_pipeline.store.records import VersionMetadata
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.version import Version, read_or_none

_FIXED_PATHS = {
    paths.METADATA_FILE,
    paths.CERTIFICATE_FILE,
    paths.DATA_PACKAGE_FILE,
    *paths.REPORT_FILES,
    *map(paths.get_hash_path, paths.REPORT_FILES),
}
_SEED_RECORD_PATTERN = re.compile(f"({paths.MANIFESTS_DIRECTORY}|{paths.FAILURES_DIRECTORY})/{paths.SEED_FILE_PATTERN}")
# File managers create these in any directory that they display.
OS_METADATA_PATTERN = re.compile(r"(.*/)?(\.DS_Store|\._[^/]*|Thumbs\.db|desktop\.ini|\.directory)")

# The values in the output of `dgp verify`. A foreign file is one that the store did not write.
type FileState = Literal["damaged", "missing", "foreign"]


def is_managed_path(path: str) -> bool:
    """Return whether `path`, relative to a version's directory, names a store file or operating system metadata."""
    return _is_auxiliary_path(path) or parse_seed_from_path(path) is not None


def _is_auxiliary_path(path: str) -> bool:
    """Return whether `path` is a managed file that no manifest lists, because it is not a data file."""
    return bool(
        path in _FIXED_PATHS
        or _SEED_RECORD_PATTERN.fullmatch(path)
        or is_legacy_path(path)
        or OS_METADATA_PATTERN.fullmatch(path)
    )


def parse_seed_from_path(path: str) -> int | None:
    """Return the seed in a data file's path, or None for any other path."""
    match = re.fullmatch(paths.PART_PATH_PATTERN, path)
    return int(match["seed"]) if match else None


def has_matching_metadata(version: Version, path: str) -> bool:
    """Return whether a file's Parquet metadata says that it was written for this version and this path."""
    labels = read_parquet_labels(version.read_file(path))
    return labels.get("version") == version.id and labels.get("path") == path


@dataclass(frozen=True)
class IntegrityProblem:
    state: FileState
    path: str  # relative to the store's root
    seed: int | None = None  # the seed to regenerate, if any


class IntegrityScanner:
    """A snapshot of a version's manifests and files. Its paths are relative to the version's directory."""

    def __init__(self, version: Version) -> None:
        self.version = version
        # Read manifests before listing files: a concurrent run writes each manifest after the files that it lists.
        self.seeds = version.list_recorded_seeds()
        self.files_by_seed = {manifest.seed: manifest.files for manifest in version.read_valid_manifests(self.seeds)}
        self.file_sizes = version.filesystem.list_file_sizes(version.directory)

        self.foreign_paths: list[str] = []
        self._orphan_seeds: set[int] = set()  # seeds with data files that no manifest lists
        listed_paths = {file.path for files in self.files_by_seed.values() for file in files}
        for path in self.file_sizes:
            if path in listed_paths or _is_auxiliary_path(path):
                continue
            seed = parse_seed_from_path(path)
            if seed is not None and (self._has_lost_manifest(seed) or has_matching_metadata(version, path)):
                self._orphan_seeds.add(seed)
            else:
                self.foreign_paths.append(path)

    def _has_lost_manifest(self, seed: int) -> bool:
        return seed in self.seeds and seed not in self.files_by_seed

    @property
    def managed_paths(self) -> list[str]:
        return sorted(set(self.file_sizes) - set(self.foreign_paths))

    def find_problems(self) -> list[IntegrityProblem]:
        """Verify every record and the SHA-256 of every data file."""
        version = self.version
        # A run in progress has not yet written its remaining manifests or the version-level files.
        is_in_progress = version.id in get_versions_in_progress(version.filesystem, version.dataset)
        expected_seeds = set(self.seeds)
        if not is_in_progress:
            expected_seeds |= self._orphan_seeds

        seeds_without_manifest = sorted(expected_seeds - set(self.files_by_seed))
        problems = [self._create_problem(paths.get_manifest_path(seed), seed) for seed in seeds_without_manifest]
        problems += self._check_data_files()
        if not is_in_progress:
            problems += self._check_reports()
            problems += self._check_ledger_and_certificate()
            problems += self._check_metadata_and_data_package()
        problems += [IntegrityProblem("foreign", version.get_path(path)) for path in self.foreign_paths]
        return problems

    def _create_problem(self, path: str, seed: int | None = None) -> IntegrityProblem:
        state: FileState = "damaged" if path in self.file_sizes else "missing"
        return IntegrityProblem(state, self.version.get_path(path), seed)

    def _check_data_files(self) -> Iterator[IntegrityProblem]:
        seed_files = [(seed, file) for seed, files in self.files_by_seed.items() for file in files]
        intact_flags = map_threads(self.version.is_intact, [file for _, file in seed_files])
        for (seed, file), is_intact in zip(seed_files, intact_flags, strict=True):
            if not is_intact:
                yield self._create_problem(file.path, seed)

    def _check_reports(self) -> Iterator[IntegrityProblem]:
        for name in paths.REPORT_FILES:
            was_written = name in self.file_sizes or paths.get_hash_path(name) in self.file_sizes
            if was_written and not self.version.read_report(name):
                yield self._create_problem(name)

    def _check_ledger_and_certificate(self) -> Iterator[IntegrityProblem]:
        version = self.version
        ledger = version.read_ledger()
        if ledger is None and version.filesystem.get_modified_time(version.ledger_path):
            yield IntegrityProblem("damaged", version.ledger_path)
        # Release 0.1.0 wrote neither ledgers nor certificates.
        was_created_with_ledger = ledger is not None and not ledger.predates_ledger
        expects_certificate = was_created_with_ledger or paths.CERTIFICATE_FILE in self.file_sizes
        if expects_certificate and version.read_certificate() is None:
            yield self._create_problem(paths.CERTIFICATE_FILE)

    def _check_metadata_and_data_package(self) -> Iterator[IntegrityProblem]:
        metadata = read_or_none(self.version.read_metadata)
        if metadata is None:
            yield self._create_problem(paths.METADATA_FILE)
        elif self.seeds and not self._has_valid_data_package(metadata):
            yield self._create_problem(paths.DATA_PACKAGE_FILE)

    def _has_valid_data_package(self, metadata: VersionMetadata) -> bool:
        version = self.version
        stored_package = read_or_none(version.read_file, paths.DATA_PACKAGE_FILE)
        if stored_package is None:
            return False
        # List the seeds again, because a concurrent run may have published some since this scan began.
        if stored_package == build_data_package(version.dataset, metadata, version.list_recorded_seeds()):
            return True
        return is_valid_legacy_package(stored_package, version.dataset, metadata, self.file_sizes)
