"""The back end for a store in a local directory."""

import errno
import logging
import os
import shutil
from pathlib import Path

from dgp_pipeline.errors import InputError
from dgp_pipeline.store.filesystem import Bytes, FileSystem, Lock

logger = logging.getLogger(__name__)


# The errors of symlink(2) on FAT, on some network shares, and on Windows without the privilege.
_NO_SYMLINK_ERRORS = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


class _FileLock:
    """An operating system lock on a file."""

    def __init__(self, path: str) -> None:
        from filelock import FileLock  # Commands that only read do not wait for this import.

        self._lock = FileLock(path, blocking=False)

    def try_acquire(self) -> bool:
        try:
            self._lock.acquire()
        except TimeoutError:
            return False
        return True

    def release(self) -> None:
        self._lock.release()


class LocalFileSystem(FileSystem):
    """A local directory."""

    supports_rename = True
    is_remote = False

    def create_lock(self, path: str) -> Lock:
        return _FileLock(self.get_url(path))

    def resolve_url(self, path: str) -> str:
        return os.path.realpath(self.get_url(path))

    def require_reachable(self) -> None:
        if os.path.isfile(self.root):
            raise InputError(f"root must be a directory; got the file {self.root}")

    def read_bytes(self, path: str) -> bytes:
        try:
            with open(self.get_url(path), "rb") as file:
                return file.read()
        except IsADirectoryError, NotADirectoryError:
            raise FileNotFoundError(self.get_url(path)) from None

    def write_bytes(self, path: str, data: Bytes) -> None:
        absolute_path = self.get_url(path)
        os.makedirs(os.path.dirname(absolute_path), exist_ok=True)
        with open(absolute_path, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())

    def copy_file(self, source: str, target: str) -> None:
        target_directory = os.path.dirname(self.get_url(target))
        _create_durable_directory(target_directory)
        self.remove_file(target)
        try:
            os.link(self.get_url(source), self.get_url(target))
        except OSError as error:  # Some file systems have no hard links.
            logger.debug("Cannot hard-link %s; copying it instead: %s", source, error)
            try:
                self.write_bytes(target, self.read_bytes(source))
            except OSError:
                self.remove_file(target)  # A full disk leaves a truncated copy.
                raise
        _sync_directory(target_directory)

    def move_path(self, source: str, target: str) -> None:
        absolute_source = self.get_url(source)
        target_directory = os.path.dirname(self.get_url(target))
        _create_durable_directory(target_directory)
        if os.path.isdir(absolute_source):
            _sync_directory(absolute_source)
        os.replace(absolute_source, self.get_url(target))
        _sync_directory(target_directory)

    def read_link(self, path: str) -> str | None:
        absolute_path = self.get_url(path)
        return os.readlink(absolute_path) if os.path.islink(absolute_path) else None

    def try_create_link(self, path: str, target: str) -> bool:
        try:
            os.symlink(target, self.get_url(path), target_is_directory=True)
        except OSError as error:
            if error.errno not in _NO_SYMLINK_ERRORS:
                raise
            logger.debug("Cannot create a symbolic link in %s: %s", self.root, error)
            return False
        return True

    def get_modified_time(self, path: str) -> float | None:
        try:
            return os.path.getmtime(self.get_url(path))
        except FileNotFoundError, NotADirectoryError:
            return None

    def list_names(self, directory: str) -> list[str]:
        try:
            return sorted(os.listdir(self.get_url(directory)))
        except FileNotFoundError, NotADirectoryError:
            return []

    def list_file_sizes(self, directory: str) -> dict[str, int]:
        absolute_directory = self.get_url(directory)
        prefix_length = len(absolute_directory) + 1
        file_sizes = {}
        for parent, _, file_names in os.walk(absolute_directory):
            for file_name in file_names:
                absolute_path = f"{parent}/{file_name}"
                relative_path = absolute_path[prefix_length:].replace(os.sep, "/")
                try:
                    file_sizes[relative_path] = os.path.getsize(absolute_path)
                except FileNotFoundError:
                    logger.debug("%s was deleted while its directory was being listed", absolute_path)
        return file_sizes

    def remove_file(self, path: str) -> None:
        Path(self.get_url(path)).unlink(missing_ok=True)

    def remove_tree(self, directory: str) -> None:
        shutil.rmtree(
            self.get_url(directory), onexc=lambda _, path, error: logger.debug("Cannot remove %s: %s", path, error)
        )

    def remove_empty_directories(self, directory: str) -> None:
        for subdirectory, _, _ in os.walk(self.get_url(directory), topdown=False):
            try:
                os.rmdir(subdirectory)
            except OSError as error:
                logger.debug("Keeping the directory %s: %s", subdirectory, error)


def _create_durable_directory(directory: str) -> None:
    """Create `directory` and its missing parents, and sync each new entry to disk."""
    if not os.path.isdir(directory):
        parent = os.path.dirname(directory)
        _create_durable_directory(parent)
        os.makedirs(directory, exist_ok=True)
        _sync_directory(parent)


def _sync_directory(directory: str) -> None:
    """Flush a directory's entries to disk. A file's name is not durable until its directory is synced."""
    if os.name != "posix":  # Windows cannot sync a directory, and journals its entries instead.
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
