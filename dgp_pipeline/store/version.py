"""Read access to one version of a dataset. The store, not Dagster, is the authority on what is published."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from dgp_pipeline.errors import InputError, RunError
from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.model.seeds import format_seeds, parse_seeds
from dgp_pipeline.store import paths
from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.legacy import parse_legacy_seeds
from dgp_pipeline.store.records import (
    STORE_FORMAT,
    Certificate,
    DataFile,
    FileRecord,
    GenerationSpec,
    Ledger,
    Manifest,
    SeedFailure,
    UnsupportedFormatError,
    VersionMetadata,
    compute_sha256,
)

logger = logging.getLogger(__name__)

_REPAIR_HINT = "Run `dgp verify --repair`."
_MAX_SEED_RANGES = 8  # in an error message


class StoreCorruptionError(RunError):
    """A file that the store should hold is missing or corrupt."""

    @classmethod
    def from_file(cls, url: str, state: str) -> Self:
        """Return the error for one file or directory. `state` is "missing" or "damaged", as in `dgp verify --json`."""
        description = "corrupt" if state == "damaged" else state
        return cls(f"{url} is {description}. {_REPAIR_HINT}")

    @classmethod
    def from_incomplete_seeds(cls, version_id: str, seeds: Collection[int]) -> Self:
        """Return the error for published seeds whose files are missing or have the wrong size."""
        noun = "seed" if len(seeds) == 1 else "seeds"
        seed_list = format_seeds(seeds, _MAX_SEED_RANGES)
        return cls(f"Version {version_id} has missing or truncated files for {noun} {seed_list}. {_REPAIR_HINT}")


def read_record[R: FileRecord](record_type: type[R], filesystem: FileSystem, path: str, **expected_fields: object) -> R:
    """Read a record, and verify its digest. `expected_fields` detects a valid record that belongs at another path."""
    url = filesystem.get_url(path)
    try:
        record = record_type.from_bytes(filesystem.read_bytes(path))
    except FileNotFoundError:
        raise StoreCorruptionError.from_file(url, "missing") from None
    except UnsupportedFormatError as error:
        raise InputError(
            f"{url} is in store format {error}, but this release reads format {STORE_FORMAT}; upgrade dgp-pipeline"
        ) from None
    except (ValueError, RecursionError) as error:
        raise StoreCorruptionError.from_file(url, "damaged") from error
    if any(getattr(record, name) != value for name, value in expected_fields.items()):
        raise StoreCorruptionError.from_file(url, "damaged")
    return record


def read_or_none[**P, T](reader: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | None:
    """Return `reader(*args, **kwargs)`, or None if the file that it reads is missing or corrupt."""
    try:
        return reader(*args, **kwargs)
    except StoreCorruptionError as error:
        logger.debug("Treating a file as absent: %s", str(error).removesuffix(f" {_REPAIR_HINT}"))
        return None


def parse_stored_seeds(text: str) -> list[int]:
    """Parse a record's seed list, such as "0-9,42". Unlike in `parse_seeds`, it may be empty or of any length."""
    seeds: list[int] = []
    for seed_range in text.split(","):
        if seed_range:
            endpoints = parse_seeds(seed_range.replace("-", ","))
            seeds.extend(range(endpoints[0], endpoints[-1] + 1))
    return seeds


@dataclass(frozen=True)
class SeedStatus:
    """The result of comparing a version's file sizes with its manifests."""

    complete_seeds: list[int]
    incomplete_seeds: list[int]  # published, but with a missing or truncated file
    file_sizes: dict[str, int]  # by path relative to the version's directory


@dataclass(frozen=True)
class Version:
    """One version of one dataset in a store. It need not exist yet.

    A `relative_path` argument is relative to the version's directory.
    """

    filesystem: FileSystem
    dataset: str
    id: str

    @property
    def directory(self) -> str:
        return f"{self.dataset}/{self.id}"

    @property
    def url(self) -> str:
        return self.filesystem.get_url(self.directory)

    @property
    def ledger_path(self) -> str:
        return f"{self.dataset}/{paths.LEDGERS_DIRECTORY}/{self.id}.json"

    def get_path(self, relative_path: str) -> str:
        """Return the path from the store's root."""
        return f"{self.directory}/{relative_path}"

    # Files

    def has_file(self, relative_path: str) -> bool:
        return self.filesystem.get_modified_time(self.get_path(relative_path)) is not None

    def read_file(self, relative_path: str) -> bytes:
        try:
            return self.filesystem.read_bytes(self.get_path(relative_path))
        except FileNotFoundError:
            raise StoreCorruptionError.from_file(f"{self.url}/{relative_path}", "missing") from None

    def read_verified_file(self, file: DataFile) -> bytes:
        """Read a data file, and verify its SHA-256 against the manifest."""
        data = self.read_file(file.path)
        if compute_sha256(data) != file.sha256:
            raise StoreCorruptionError.from_file(f"{self.url}/{file.path}", "damaged")
        return data

    def is_intact(self, file: DataFile) -> bool:
        """Return whether a data file exists and has the SHA-256 that its manifest records."""
        return bool(read_or_none(self.read_verified_file, file))

    def read_report(self, name: str) -> bytes | None:
        """Return a report file, or None if it is missing or does not match its stored SHA-256."""
        return read_or_none(self._read_verified_report, name)

    def _read_verified_report(self, name: str) -> bytes:
        data = self.read_file(name)
        if compute_sha256(data).encode() != self.read_file(paths.get_hash_path(name)):
            raise StoreCorruptionError.from_file(f"{self.url}/{name}", "damaged")
        return data

    # Records. A reader that may return None does so for a missing or corrupt record; the others raise.

    def _read_record[R: FileRecord](self, record_type: type[R], relative_path: str, **expected_fields: object) -> R:
        path = self.get_path(relative_path)
        return read_record(record_type, self.filesystem, path, version=self.id, **expected_fields)

    def read_metadata(self) -> VersionMetadata:
        return self._read_record(VersionMetadata, paths.METADATA_FILE)

    def has_metadata(self) -> bool:
        return read_or_none(self.read_metadata) is not None

    def read_certificate(self) -> Certificate | None:
        return read_or_none(self._read_record, Certificate, paths.CERTIFICATE_FILE)

    def is_prepared(self) -> bool:
        """Return whether the certificate and the metadata, which precede the first seed, are both intact."""
        return self.read_certificate() is not None and self.has_metadata()

    def read_ledger(self) -> Ledger | None:
        return read_or_none(read_record, Ledger, self.filesystem, self.ledger_path, version=self.id)

    def read_manifest(self, seed: int) -> Manifest:
        return self._read_record(Manifest, paths.get_manifest_path(seed), seed=seed)

    def read_manifests(self, seeds: Sequence[int]) -> Iterator[Manifest]:
        return self._map_seeds(self.read_manifest, seeds)

    def read_valid_manifests(self, seeds: Sequence[int]) -> Iterator[Manifest]:
        """Yield the manifests of `seeds`, skipping those that are missing or corrupt."""
        manifests = self._map_seeds(lambda seed: read_or_none(self.read_manifest, seed), seeds)
        return (manifest for manifest in manifests if manifest is not None)

    def _map_seeds[T](self, reader: Callable[[int], T], seeds: Sequence[int]) -> Iterator[T]:
        """Apply `reader` to each seed in order, on threads where request latency dominates."""
        if self.filesystem.is_remote:
            return map_threads(reader, seeds)
        return map(reader, seeds)

    def read_failures(self) -> Iterator[SeedFailure]:
        """Yield the failure records, skipping those that are corrupt."""
        for seed in self.list_seeds(paths.FAILURES_DIRECTORY):
            if failure := read_or_none(self._read_record, SeedFailure, paths.get_failure_path(seed), seed=seed):
                yield failure

    def read_spec(self) -> GenerationSpec | None:
        """Return the generation spec from the ledger, the metadata or a manifest, whichever is the first intact."""
        if ledger := self.read_ledger():
            return ledger.spec
        record = read_or_none(self.read_metadata) or next(self.read_valid_manifests(self.list_seeds()), None)
        if record is None:
            return None
        return GenerationSpec(process=record.process, parameters=record.parameters, rows=record.rows)

    def get_creation_time(self) -> datetime | None:
        """Return the ledger's creation time or, without a ledger, the modification time of the metadata file."""
        if ledger := self.read_ledger():
            return ledger.creation_time
        modified_time = self.filesystem.get_modified_time(self.get_path(paths.METADATA_FILE))
        return None if modified_time is None else datetime.fromtimestamp(int(modified_time), UTC)

    # Seeds

    def list_seeds(self, directory: str = paths.MANIFESTS_DIRECTORY) -> list[int]:
        """Return the seeds that have a record in `directory`: by default, those that have a manifest."""
        names = self.filesystem.list_names(self.get_path(directory))
        matches = (re.fullmatch(paths.SEED_FILE_PATTERN, name) for name in names)
        return sorted(int(match["seed"]) for match in matches if match)

    def list_recorded_seeds(self) -> list[int]:
        """Return every seed that was ever published, including those whose files are all lost."""
        recorded_seeds = []
        if ledger := self.read_ledger():
            recorded_seeds = parse_stored_seeds(ledger.seeds)
        elif data_package := read_or_none(self.read_file, paths.DATA_PACKAGE_FILE):
            recorded_seeds = parse_legacy_seeds(data_package)
        return sorted({*recorded_seeds, *self.list_seeds()})

    def select_seeds(self, requested_seeds: Sequence[int] | None = None) -> list[int]:
        """Return `requested_seeds`, or by default all seeds. Raise InputError if any was never published."""
        published_seeds = self.list_recorded_seeds()
        if not published_seeds:
            raise InputError(f"version {self.id} of {self.dataset} has no published seeds; run `dgp generate`")
        if unknown_seeds := set(requested_seeds or ()) - set(published_seeds):
            raise InputError(
                f"unknown seeds {format_seeds(unknown_seeds, _MAX_SEED_RANGES)}: version {self.id} of {self.dataset} "
                f"has seeds {format_seeds(published_seeds, _MAX_SEED_RANGES)}"
            )
        return list(requested_seeds or published_seeds)

    def get_seed_status(self) -> SeedStatus:
        """Classify the published seeds as complete or incomplete by file size, without reading any data."""
        # List seeds before files: a concurrent run writes each manifest last, so its seeds cannot appear incomplete.
        seeds = self.list_recorded_seeds()
        file_sizes = self.filesystem.list_file_sizes(self.directory)
        complete_seeds = [
            manifest.seed
            for manifest in self.read_valid_manifests(seeds)
            if all(file_sizes.get(file.path) == file.bytes for file in manifest.files)
        ]
        return SeedStatus(complete_seeds, sorted(set(seeds) - set(complete_seeds)), file_sizes)

    def require_complete_seeds(self) -> list[int]:
        """Return the published seeds. Raise StoreCorruptionError if any is incomplete, and InputError if none exist."""
        status = self.get_seed_status()
        if status.incomplete_seeds:
            raise StoreCorruptionError.from_incomplete_seeds(self.id, status.incomplete_seeds)
        return status.complete_seeds or self.select_seeds()
