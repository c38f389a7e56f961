"""A lock on S3: an object that is created by a conditional put, and that its holder keeps rewriting."""

import logging
import secrets
import threading
import time
from typing import TYPE_CHECKING, NamedTuple

from dgp_pipeline.errors import RunError
from dgp_pipeline.store.process_identity import get_process_identity, has_process_ended

if TYPE_CHECKING:
    from dgp_pipeline.store.s3 import S3FileSystem

logger = logging.getLogger(__name__)

RENEWAL_SECONDS = 10.0
# A waiter measures this on its own clock, so that the clocks of different hosts need not agree.
EXPIRY_SECONDS = 120.0


class LeaseHolder(NamedTuple):
    owner: str  # "<process identity> <random suffix>"
    etag: str  # changes at each renewal


class Lease:
    """One attempt to acquire and hold the lock at `path`."""

    def __init__(self, filesystem: S3FileSystem, path: str) -> None:
        self._filesystem = filesystem
        self._path = path
        self._owner = f"{get_process_identity()} {secrets.token_hex(8)}"
        self._observed_holder: LeaseHolder | None = None
        self._observation_time = 0.0
        self._stop_event = threading.Event()
        self._renewal_thread = threading.Thread(target=self._renew_periodically, daemon=True)

    def try_acquire(self) -> bool:
        is_acquired = self._try_write(previous=None)
        if not is_acquired and (holder := self._filesystem.read_lease_holder(self._path)):
            # The client repeats a put whose response was lost, so the holder can be this lease.
            is_acquired = holder.owner == self._owner or self._try_take_over(holder)
        if is_acquired:
            self._renewal_thread.start()
        return is_acquired

    def release(self) -> None:
        self._stop_event.set()
        self._renewal_thread.join()
        if self._read_own_holder() is None:
            raise RunError(
                f"the lock {self._filesystem.get_url(self._path)} expired while this command held it, so another "
                "command may have changed the dataset at the same time; run `dgp verify --repair`"
            )
        self._filesystem.remove_file(self._path)

    def _try_write(self, previous: LeaseHolder | None) -> bool:
        return self._filesystem.try_write_lease(self._path, self._owner, previous)

    def _read_own_holder(self) -> LeaseHolder | None:
        holder = self._filesystem.read_lease_holder(self._path)
        return holder if holder and holder.owner == self._owner else None

    def _try_take_over(self, holder: LeaseHolder) -> bool:
        if holder != self._observed_holder:
            self._observed_holder = holder
            self._observation_time = time.monotonic()
        is_expired = time.monotonic() - self._observation_time > EXPIRY_SECONDS
        if not is_expired and not has_process_ended(holder.owner.partition(" ")[0]):
            return False
        logger.info("Taking over the abandoned lock %s", self._filesystem.get_url(self._path))
        return self._try_write(holder)

    def _renew_periodically(self) -> None:
        while not self._stop_event.wait(RENEWAL_SECONDS):
            try:
                if holder := self._read_own_holder():
                    self._try_write(holder)
            except OSError as error:  # If the lease expires as a result, `release` reports it.
                logger.debug("Cannot renew the lock %s: %s", self._path, error)
