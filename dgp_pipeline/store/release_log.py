"""A dataset's release log. The records in `_releases` are authoritative; the pointers and Delta derive from them."""

import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.paths import LEDGERS_DIRECTORY, RELEASES_DIRECTORY
from dgp_pipeline.store.records import (
    VERSION_ID_PATTERN,
    Release,
    get_current_time,
)
from dgp_pipeline.store.version import Version, read_or_none, read_record

logger = logging.getLogger(__name__)

# The two pointers to the latest release, in a dataset's directory.
LATEST_FILE = "latest.json"
CURRENT_LINK = "current"

_RELEASE_FILE_PATTERN = re.compile(rf"(?P<number>[0-9]+)-(?P<version_id>{VERSION_ID_PATTERN})\.json")
_LEDGER_FILE_PATTERN = re.compile(rf"(?P<version_id>{VERSION_ID_PATTERN})\.json")


def get_release_path(dataset: str, release: Release) -> str:
    return f"{dataset}/{RELEASES_DIRECTORY}/{release.number:06d}-{release.version}.json"


@dataclass(frozen=True)
class ReleaseLog:
    """The releases of one dataset."""

    releases: list[Release]  # oldest first
    recovered: list[Release]  # the releases that were recovered, because their record is missing or corrupt

    @property
    def latest(self) -> str | None:
        """The version id of the latest release."""
        return self.releases[-1].version if self.releases else None

    def get_last_release(self, version_id: str) -> Release | None:
        """Return the most recent release of a version, or None if it has none."""
        return next((release for release in reversed(self.releases) if release.version == version_id), None)

    def get_version_status(self, version: Version) -> Literal["latest", "release", "trial", "unknown"]:
        """Classify a version. It is a trial only if its ledger proves that it was never a release."""
        if version.id == self.latest:
            return "latest"
        ledger = version.read_ledger()
        if self.get_last_release(version.id) or (ledger and ledger.release):
            return "release"
        if ledger and not ledger.predates_ledger:
            return "trial"
        return "unknown"


def read_release_log(filesystem: FileSystem, dataset: str) -> ReleaseLog:
    """Read a dataset's releases, and recover lost records from the pointers and ledgers. This writes nothing."""
    recorded, recovered = _read_release_files(filesystem, dataset)
    releases = sorted([*recorded, *recovered], key=lambda release: (release.number, release.version))

    if newer_release := _recover_from_pointers(filesystem, dataset, releases[-1] if releases else None):
        releases.append(newer_release)
        recovered.append(newer_release)

    last_number = releases[-1].number if releases else 0
    missing_numbers = set(range(1, last_number)) - {release.number for release in releases}
    if missing_numbers:
        backups = [
            release for release in iter_ledger_releases(filesystem, dataset) if release.number in missing_numbers
        ]
        releases = sorted([*releases, *backups], key=lambda release: release.number)
        recovered += backups
    return ReleaseLog(releases, recovered)


def _read_release_files(filesystem: FileSystem, dataset: str) -> tuple[list[Release], list[Release]]:
    """Return the intact release records, and a recovered release for each corrupt one."""
    directory = f"{dataset}/{RELEASES_DIRECTORY}"
    recorded = []
    recovered = []
    for name in filesystem.list_names(directory):
        match = _RELEASE_FILE_PATTERN.fullmatch(name)
        if match is None:
            continue
        number = int(match["number"])
        version_id = match["version_id"]
        path = f"{directory}/{name}"
        if release := read_or_none(read_record, Release, filesystem, path, number=number, version=version_id):
            recorded.append(release)
        else:
            recovered.append(_recover_release(Version(filesystem, dataset, version_id), number))
    return recorded, recovered


def _recover_from_pointers(filesystem: FileSystem, dataset: str, last_release: Release | None) -> Release | None:
    """Return the release that the pointers refer to, if it is newer than `last_release` and its record is lost."""
    version_id = read_latest_file(filesystem, dataset) or read_current_link(filesystem, dataset)
    if version_id is None or (last_release and last_release.version == version_id):
        return None
    version = Version(filesystem, dataset, version_id)
    ledger = version.read_ledger()
    backup = ledger.release if ledger else None
    if last_release:
        # The pointer is merely stale, unless the version's ledger holds a later release.
        return backup if backup and backup.number > last_release.number else None
    if backup:
        return backup
    return _recover_release(version, number=1) if version.list_recorded_seeds() else None


def iter_ledger_releases(filesystem: FileSystem, dataset: str) -> Iterator[Release]:
    """Yield each version's last release, from the backup in its ledger."""
    for name in filesystem.list_names(f"{dataset}/{LEDGERS_DIRECTORY}"):
        if match := _LEDGER_FILE_PATTERN.fullmatch(name):
            ledger = Version(filesystem, dataset, match["version_id"]).read_ledger()
            if ledger and ledger.release:
                yield ledger.release


def _recover_release(version: Version, number: int) -> Release:
    """Return release `number` from the backup in the ledger, or else reconstruct it from the version's files."""
    ledger = version.read_ledger()
    if ledger and ledger.release and ledger.release.number == number:
        return ledger.release
    return Release(
        version=version.id,
        number=number,
        time=version.get_creation_time() or get_current_time(),
        by="found",
        spec=version.read_spec(),
        seeds=format_seeds(version.list_recorded_seeds()),
    )


def read_latest_file(filesystem: FileSystem, dataset: str) -> str | None:
    """Return the version id in `latest.json`, or None if the file is missing or corrupt."""
    path = f"{dataset}/{LATEST_FILE}"
    try:
        match = re.fullmatch(VERSION_ID_PATTERN, json.loads(filesystem.read_bytes(path))["version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        logger.debug("Cannot read %s: %r", path, error)
        return None
    return match[0] if match else None


def read_current_link(filesystem: FileSystem, dataset: str) -> str | None:
    """Return the version id that `current` refers to, or None. Without symbolic links, it is a file with that id."""
    if filesystem.is_remote:
        return None
    path = f"{dataset}/{CURRENT_LINK}"
    try:
        target = filesystem.read_link(path) or filesystem.read_bytes(path).decode(errors="replace")
    except FileNotFoundError:
        return None
    return target if re.fullmatch(VERSION_ID_PATTERN, target) else None
