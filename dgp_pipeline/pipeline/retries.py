"""Retry an operation on a seed after I/O errors, and convert any other error to a failure of that seed."""

import logging
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from dgp_pipeline.errors import RunError, format_error
from dgp_pipeline.store.records import SeedFailure
from dgp_pipeline.store.staging import Staging

logger = logging.getLogger(__name__)

RETRY_DELAYS = (0.2, 1.0)  # seconds to wait before each retry


@dataclass(frozen=True)
class Retry:
    """A record of one retry. Worker processes have no log handlers, so they return these for the parent to log."""

    seed: int
    delay_seconds: float
    cause: str


def run_with_retries[Result](
    staging: Staging, seed: int, operation: Callable[[], Result], retries: list[Retry]
) -> Result | SeedFailure:
    """Return the result of `operation`, or a failure of `seed` if it raises. Append each retry to `retries`.

    Only an OSError is retried. If it persists and the store accepts no writes at all, raise RunError to end the run.
    """
    try:
        for delay_seconds in RETRY_DELAYS:
            try:
                return operation()
            except OSError as error:
                retries.append(Retry(seed, delay_seconds, format_error(error)))
                time.sleep(delay_seconds)
        return operation()
    except Exception as error:
        logger.debug("Seed %d raised an exception", seed, exc_info=True)
        cause = format_error(error)
        if isinstance(error, OSError) and not _is_store_writable(staging):
            raise RunError(f"stopped at seed {seed} because the store is not writable: {cause}") from error
        if not isinstance(error, OSError | RunError):
            cause = f"{type(error).__name__}: {cause}"
        return SeedFailure(version=staging.version.id, seed=seed, reason=f"could not be made: {cause}")


def log_retries(retries: Iterable[Retry]) -> None:
    for retry in retries:
        logger.info("Retried seed %d after %g s; cause: %s", retry.seed, retry.delay_seconds, retry.cause)


def _is_store_writable(staging: Staging) -> bool:
    try:
        staging.write_atomic(staging.heartbeat_path, b".")
    except OSError as error:
        logger.debug("Cannot write %s: %s", staging.heartbeat_path, error)
        return False
    return True
