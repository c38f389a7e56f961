"""The lock that lets one command at a time change a dataset's releases, ledgers and set of versions."""

import contextlib
import logging
import threading
import time
from collections.abc import Iterator

from dgp_pipeline.errors import RunError
from dgp_pipeline.store.filesystem import FileSystem, Lock
from dgp_pipeline.store.paths import LOCK_FILE

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15 * 60.0
WARNING_DELAY_SECONDS = 5.0
_MIN_POLL_SECONDS = 0.02
_MAX_POLL_SECONDS = 1.0


class _HeldLocks(threading.local):
    def __init__(self) -> None:
        self.urls: set[str] = set()


_held_locks = _HeldLocks()


@contextlib.contextmanager
def lock_dataset(filesystem: FileSystem, dataset: str) -> Iterator[None]:
    """Hold the dataset's lock, waiting for any other holder. A thread that already holds it may enter again."""
    path = f"{dataset}/{LOCK_FILE}"
    url = filesystem.get_url(path)
    if url in _held_locks.urls:
        yield
        return
    lock = filesystem.create_lock(path)
    _acquire_lock(lock, filesystem.get_url(dataset))
    try:
        _held_locks.urls.add(url)
        yield
    finally:
        _held_locks.urls.discard(url)
        lock.release()


def _acquire_lock(lock: Lock, dataset_url: str) -> None:
    start_time = time.monotonic()
    has_warned = False
    while not lock.try_acquire():
        elapsed_seconds = time.monotonic() - start_time
        if elapsed_seconds > TIMEOUT_SECONDS:
            raise RunError(
                f"another command has been changing {dataset_url} for {TIMEOUT_SECONDS:.0f} seconds; "
                "run this one again after it ends"
            )
        if elapsed_seconds > WARNING_DELAY_SECONDS and not has_warned:
            logger.warning("Waiting for another command that is changing %s", dataset_url)
            has_warned = True
        time.sleep(min(_MIN_POLL_SECONDS + elapsed_seconds / 4, _MAX_POLL_SECONDS))
