"""The directory of a store's Dagster instance, and its synchronization markers.

This module does not import Dagster, which takes a second, so a command with nothing to synchronize stays fast.
"""

import os
import re
from pathlib import Path

import platformdirs

from dgp_pipeline.store import paths
from dgp_pipeline.store.records import compute_sha256
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

SETTINGS_FILE = "dagster.yaml"


def find_external_home() -> Path | None:
    """Return `$DAGSTER_HOME` if it contains a dagster.yaml. That instance then replaces the embedded one."""
    home = os.environ.get("DAGSTER_HOME")
    if home and Path(home, SETTINGS_FILE).exists():
        return Path(home).absolute()
    return None


def get_embedded_home(store: Store) -> Path:
    """Return the directory of the embedded instance: in the store if possible, else in the user's state directory."""
    # Dagster inserts the path into a database URL without escaping "?" and "%".
    if not store.filesystem.is_remote and not re.search("[?%]", store.root):
        return Path(store.root, ".dagster")
    return platformdirs.user_state_path("dgp-pipeline") / compute_sha256(store.root.encode())[:16]


def compute_state_digest(version: Version) -> str:
    """Return a digest of everything in `version` that Dagster displays."""
    report_states = [
        version.has_file(paths.CERTIFICATE_FILE),
        version.has_file(paths.CARD_FILE),
        version.read_report(paths.SCORECARD_FILE),
    ]
    state = [version.id, version.list_seeds(), version.list_seeds(paths.FAILURES_DIRECTORY), report_states]
    return compute_sha256(repr(state).encode())


def _get_marker_path(store: Store, dataset_name: str) -> Path:
    return get_embedded_home(store) / f"{dataset_name}.mirrored"


def is_synchronized(store: Store, dataset_name: str, state_digest: str) -> bool:
    """Return whether the embedded instance was last synchronized at `state_digest`. An external one has no marker."""
    if find_external_home():
        return False
    marker_path = _get_marker_path(store, dataset_name)
    return marker_path.exists() and marker_path.read_bytes() == state_digest.encode()


def mark_synchronized(store: Store, dataset_name: str, state_digest: str) -> None:
    if not find_external_home():
        _get_marker_path(store, dataset_name).write_text(state_digest)
