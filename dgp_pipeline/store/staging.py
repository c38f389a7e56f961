"""A writer's private directory, `<dataset>/_staging/<name>`, whose heartbeat file shows that a run is in progress."""

import contextlib
import logging
import re
import secrets
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

from dgp_pipeline.errors import InputError, format_error
from dgp_pipeline.store.filesystem import Bytes, FileSystem
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.paths import STAGING_DIRECTORY
from dgp_pipeline.store.process_identity import (
    ABANDONED_AFTER_SECONDS,
    get_process_identity,
    has_process_ended,
    is_on_this_host,
)
from dgp_pipeline.store.records import VERSION_ID_PATTERN
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)

HEARTBEAT_SECONDS = 60
_HEARTBEAT_FILE = "heartbeat"
# <version id>.<process identity>.<random suffix>
_DIRECTORY_NAME_PATTERN = re.compile(
    rf"(?P<version_id>{VERSION_ID_PATTERN})\.(?P<process_identity>[0-9a-f]{{8}}-[0-9]+)\.[0-9a-f]{{8}}"
)


@dataclass(frozen=True)
class Staging:
    """Write access to a store, through a staging directory. All paths are relative to the store's root."""

    version: Version
    directory: str

    @property
    def heartbeat_path(self) -> str:
        return f"{self.directory}/{_HEARTBEAT_FILE}"

    def get_path(self, relative_path: str) -> str:
        return f"{self.directory}/{relative_path}"

    def create_temporary_path(self) -> str:
        """Return an unused path in the staging directory."""
        return self.get_path(secrets.token_hex(8))

    def write_heartbeat(self) -> None:
        self.version.filesystem.write_bytes(self.heartbeat_path, b".")

    def write_atomic(self, path: str, data: Bytes) -> None:
        """Write a file so that readers see either the old content or all of the new content."""
        filesystem = self.version.filesystem
        if filesystem.supports_rename:
            temporary_path = self.create_temporary_path()
            filesystem.write_bytes(temporary_path, data)
            filesystem.move_path(temporary_path, path)
        else:
            filesystem.write_bytes(path, data)

    def write_if_changed(self, path: str, data: bytes) -> bool:
        """Write a file atomically unless it already holds `data`. Return whether it was written."""
        try:
            is_changed = self.version.filesystem.read_bytes(path) != data
        except FileNotFoundError:
            is_changed = True
        if is_changed:
            self.write_atomic(path, data)
        return is_changed


@contextlib.contextmanager
def open_staging(version: Version) -> Iterator[Staging]:
    """Create a staging directory for `version`, update its heartbeat while the context is open, then delete it."""
    filesystem = version.filesystem
    directory_name = f"{version.id}.{get_process_identity()}.{secrets.token_hex(4)}"
    staging = Staging(version, f"{version.dataset}/{STAGING_DIRECTORY}/{directory_name}")
    try:
        # With the lock, `dgp prune` either sees this writer, or has finished before this writer reads anything.
        with lock_dataset(filesystem, version.dataset):
            # Clean up before the first write, in case a killed run filled the disk.
            _remove_abandoned_directories(filesystem, version.dataset)
            staging.write_heartbeat()
    except OSError as error:
        reason = error.strerror or format_error(error)
        raise InputError(f"cannot write to the root {filesystem.root}: {reason}") from error

    stop_event = threading.Event()
    heartbeat_thread = threading.Thread(target=_write_heartbeats, args=(staging, stop_event), daemon=True)
    heartbeat_thread.start()
    try:
        yield staging
    finally:
        stop_event.set()
        heartbeat_thread.join()
        try:
            filesystem.remove_tree(staging.directory)
        except OSError as error:
            logger.debug("Cannot remove %s; the next run will remove it: %s", staging.directory, error)


def _write_heartbeats(staging: Staging, stop_event: threading.Event) -> None:
    while not stop_event.wait(HEARTBEAT_SECONDS):
        try:
            staging.write_heartbeat()
        except OSError as error:  # If the failure persists, the run's own writes report it.
            logger.debug("Cannot write %s: %s", staging.heartbeat_path, error)


@dataclass(frozen=True)
class _Writer:
    """The owner of a staging directory."""

    directory: str
    version_id: str
    process_identity: str
    is_running: bool


def _iter_writers(filesystem: FileSystem, dataset: str) -> Iterator[_Writer]:
    parent = f"{dataset}/{STAGING_DIRECTORY}"
    for name in filesystem.list_names(parent):
        if match := _DIRECTORY_NAME_PATTERN.fullmatch(name):
            directory = f"{parent}/{name}"
            is_running = _is_writer_running(filesystem, directory, match["process_identity"])
            yield _Writer(directory, match["version_id"], match["process_identity"], is_running)


def _is_writer_running(filesystem: FileSystem, directory: str, process_identity: str) -> bool:
    heartbeat_time = filesystem.get_modified_time(f"{directory}/{_HEARTBEAT_FILE}")
    if heartbeat_time is None:  # A writer creates its heartbeat under the lock, before any other file.
        return False
    if is_on_this_host(process_identity):
        # Use the process table rather than the heartbeat's age, so that a run can be suspended indefinitely.
        return not has_process_ended(process_identity, heartbeat_time)
    return time.time() - heartbeat_time < ABANDONED_AFTER_SECONDS


def _remove_abandoned_directories(filesystem: FileSystem, dataset: str) -> None:
    for writer in _iter_writers(filesystem, dataset):
        if not writer.is_running:
            logger.info("Removing the abandoned staging directory %s", filesystem.get_url(writer.directory))
            filesystem.remove_tree(writer.directory)


def get_versions_in_progress(filesystem: FileSystem, dataset: str, exclude_this_process: bool = False) -> set[str]:
    """Return the ids of the versions that are being written."""
    ignored_identity = get_process_identity() if exclude_this_process else None
    return {
        writer.version_id
        for writer in _iter_writers(filesystem, dataset)
        if writer.is_running and writer.process_identity != ignored_identity
    }
