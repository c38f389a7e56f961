"""Verification that a dataset's pointers, `latest.json` and `current`, refer to its latest release."""

import re
from collections.abc import Iterator

from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.integrity import FileState, IntegrityProblem
from dgp_pipeline.store.paths import PART_PATH_PATTERN, RELEASES_DIRECTORY
from dgp_pipeline.store.release_log import (
    CURRENT_LINK,
    LATEST_FILE,
    ReleaseLog,
    iter_ledger_releases,
    read_current_link,
    read_latest_file,
)
from dgp_pipeline.store.version import Version


def find_stale_pointers(filesystem: FileSystem, dataset: str, release_log: ReleaseLog) -> Iterator[IntegrityProblem]:
    """Yield a problem for each pointer that is missing or does not refer to the latest release."""

    def create_problem(name: str) -> IntegrityProblem:
        state: FileState = "damaged" if name in filesystem.list_names(dataset) else "missing"
        return IntegrityProblem(state, f"{dataset}/{name}")

    if release_log.latest is None:
        # Without evidence of a release, the dataset was generated but never released, and has no pointers.
        if LATEST_FILE in filesystem.list_names(dataset) or any(iter_ledger_releases(filesystem, dataset)):
            yield create_problem(LATEST_FILE)
        return
    latest = Version(filesystem, dataset, release_log.latest)
    if read_latest_file(filesystem, dataset) != latest.id:
        yield create_problem(LATEST_FILE)
    if not filesystem.is_remote and not _is_current_link_valid(latest):
        yield create_problem(CURRENT_LINK)


def _is_current_link_valid(latest: Version) -> bool:
    filesystem = latest.filesystem
    if read_current_link(filesystem, latest.dataset) == latest.id:
        return True
    # A store from release 0.1.0 has neither the link nor release records until it is next written to.
    has_current = CURRENT_LINK in filesystem.list_names(latest.dataset)
    if not has_current and not filesystem.list_names(f"{latest.dataset}/{RELEASES_DIRECTORY}"):
        return True
    # Copying a store can replace the link with a directory.
    return _has_same_data_files(latest, f"{latest.dataset}/{CURRENT_LINK}")


def _has_same_data_files(version: Version, directory: str) -> bool:
    """Return whether `version` has data files, and `directory` holds exactly those, byte for byte."""
    filesystem = version.filesystem
    part_paths = _list_part_paths(filesystem, version.directory)
    if not part_paths or part_paths != _list_part_paths(filesystem, directory):
        return False
    return all(version.read_file(path) == filesystem.read_bytes(f"{directory}/{path}") for path in part_paths)


def _list_part_paths(filesystem: FileSystem, directory: str) -> set[str]:
    return {path for path in filesystem.list_file_sizes(directory) if re.fullmatch(PART_PATH_PATTERN, path)}
