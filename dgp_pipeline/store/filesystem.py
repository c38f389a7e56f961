"""The file operations that a store needs from its back end."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Protocol

type Bytes = bytes | memoryview


class Lock(Protocol):
    """A lock that excludes other threads, processes and hosts, and that does not outlive a killed holder."""

    def try_acquire(self) -> bool: ...

    def release(self) -> None: ...


class FileSystem(ABC):
    """File operations below `root`. Every path argument is relative to `root` and uses forward slashes."""

    # Without renames, `write_bytes` must be atomic, because a file is then written directly to its final path.
    supports_rename: ClassVar[bool]
    # Whether each operation is a network request, and paths cannot be given to programs as local ones.
    is_remote: ClassVar[bool]

    def __init__(self, root: str) -> None:
        self.root = root

    def get_url(self, path: str) -> str:
        """Return the absolute path or s3:// URL of `path`."""
        return f"{self.root.rstrip('/')}/{path}"

    def resolve_url(self, path: str) -> str:
        """Return the URL of `path` with symbolic links resolved."""
        return self.get_url(path)

    def get_object_store_options(self) -> dict[str, str]:
        """Return the options with which the object_store library reaches the same server with the same credentials."""
        return {}

    def read_link(self, path: str) -> str | None:
        """Return a symbolic link's target, or None if `path` is not a link."""
        return None

    def try_create_link(self, path: str, target: str) -> bool:
        """Create a symbolic link to the directory `target`. Return False if the back end has no symbolic links."""
        return False

    def move_path(self, source: str, target: str) -> None:
        """Rename a file, link or directory atomically and durably. An existing target directory must be empty."""
        raise NotImplementedError(f"{self.root} does not support renames")

    @abstractmethod
    def create_lock(self, path: str) -> Lock:
        """Return a lock that is stored at `path`, without acquiring it."""

    @abstractmethod
    def require_reachable(self) -> None:
        """Raise InputError if `root` cannot hold a store."""

    @abstractmethod
    def read_bytes(self, path: str) -> bytes:
        """Return a file's content, or raise FileNotFoundError."""

    @abstractmethod
    def write_bytes(self, path: str, data: Bytes) -> None:
        """Write a file, and return once the data is durable."""

    @abstractmethod
    def copy_file(self, source: str, target: str) -> None:
        """Create a copy that survives the deletion of `source`, if possible without reading the data."""

    @abstractmethod
    def get_modified_time(self, path: str) -> float | None:
        """Return a file's modification time in Unix seconds, or None if it does not exist."""

    @abstractmethod
    def list_names(self, directory: str) -> list[str]:
        """Return the sorted names of a directory's entries, or an empty list if it does not exist."""

    @abstractmethod
    def list_file_sizes(self, directory: str) -> dict[str, int]:
        """Return the size in bytes of every file below `directory`, by its path relative to `directory`."""

    @abstractmethod
    def remove_file(self, path: str) -> None:
        """Delete a file if it exists."""

    def remove_files(self, paths: Sequence[str]) -> None:
        """Delete those of `paths` that exist, in any order."""
        for path in paths:
            self.remove_file(path)

    @abstractmethod
    def remove_empty_directories(self, directory: str) -> None:
        """Delete `directory` and its subdirectories, except those that contain files."""

    @abstractmethod
    def remove_tree(self, directory: str) -> None:
        """Delete a directory and its contents if it exists."""
