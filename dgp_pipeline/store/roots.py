"""Parse a store's root, and select its back end."""

import os
from pathlib import Path

from dgp_pipeline.errors import InputError
from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.local import LocalFileSystem
from dgp_pipeline.store.s3 import S3FileSystem


def open_filesystem(root: str) -> FileSystem:
    """Return the back end for a normalized root."""
    return S3FileSystem(root) if root.startswith("s3://") else LocalFileSystem(root)


def is_same_root(first_root: str, second_root: str) -> bool:
    """Return whether two normalized roots name one store, directly or through symbolic links."""
    if first_root.startswith("s3://") or second_root.startswith("s3://"):
        return first_root == second_root
    return os.path.realpath(first_root) == os.path.realpath(second_root)


def normalize_root(root: str | os.PathLike[str], base: Path | None = None) -> str:
    """Return `root` as an s3:// URL or an absolute path. A relative path is resolved against `base`."""
    text = os.fspath(root).removeprefix("file://")
    invalid_root_message = f"root must be a directory or s3://bucket/prefix; got {text!r}"
    if not text.strip():
        raise InputError(invalid_root_message)
    has_surrogates = text != text.encode(errors="replace").decode()
    if "\0" in text or has_surrogates:
        raise InputError(f"root must be valid Unicode without NUL characters; got {text!a}")

    scheme, separator, location = text.partition("://")
    if not separator and not text.lower().startswith("s3:"):
        return os.path.abspath((base or Path()) / os.path.expanduser(text))
    if scheme.lower() != "s3" or not location.strip("/"):
        raise InputError(invalid_root_message)
    return "s3://" + location.strip("/")
