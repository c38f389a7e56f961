"""The back end of the parallel map for a `dask.distributed` cluster."""

import logging
import pickle
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from dgp_pipeline.errors import InputError, RunError, format_error
from dgp_pipeline.execution.parallel import Backend
from dgp_pipeline.execution.serialization import serialize_for_worker

if TYPE_CHECKING:
    from distributed import Client, Future

logger = logging.getLogger(__name__)

CONNECT_TIMEOUT_SECONDS = 5
NO_WORKER_TIMEOUT_SECONDS = 60
POLL_INTERVAL_SECONDS = 2
LOOKAHEAD_PER_THREAD = 8  # tasks that are submitted ahead of the awaited one


def connect_to_cluster(scheduler: str) -> Client:
    """Return a client of the Dask scheduler at the address `scheduler`, which must have at least one worker."""
    try:
        from distributed import Client
        from distributed.comm import resolve_address
    except ImportError:
        raise InputError("--scheduler requires the dask extra: pip install '.[dask]' in the checkout") from None
    try:
        resolve_address(scheduler)  # a Client that is given an invalid address hangs at interpreter exit
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {format_error(error)}") from error
    try:
        client.wait_for_workers(1, timeout=CONNECT_TIMEOUT_SECONDS)
    except TimeoutError:
        client.close()
        raise InputError(f"the Dask scheduler at {scheduler} has no workers; start at least one") from None
    return client


class DaskBackend[State](Backend[State]):
    """The workers of a Dask cluster, which may join or leave during a run."""

    def __init__(self, state: State, scheduler: str) -> None:
        serialized_state = serialize_for_worker(state)
        self._client = connect_to_cluster(scheduler)
        # Tasks refer to this future, so the state, which may hold a user's code and table, is sent only once.
        self._state_future = self._client.submit(pickle.loads, serialized_state, pure=False)
        self.description = f"the Dask cluster at {scheduler}"

    def submit_task[Item, Result](self, task: Callable[[State, Item], Result], item: Item) -> Callable[[], Result]:
        future = self._client.submit(task, self._state_future, item, pure=False)

        def wait_for_result() -> Result:
            self._wait_until_done(future)
            result: Result = future.result()
            return result

        return wait_for_result

    def get_lookahead(self) -> int:
        # Counted on every call, so that workers that join later also stay busy while the oldest task is awaited.
        return LOOKAHEAD_PER_THREAD * max(self._count_threads(), 1)

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._client.close()

    def _count_threads(self) -> int:
        return sum(self._client.nthreads().values())

    def _wait_until_done(self, future: Future) -> None:
        """Wait for `future`, and raise RunError if the cluster stays without workers: Dask would wait forever."""
        last_worker_time = time.monotonic()
        while not future.done():
            try:
                future.exception(timeout=POLL_INTERVAL_SECONDS)
                return
            except TimeoutError:
                logger.debug("Waiting for Dask task %s", future.key)
            if self._count_threads():
                last_worker_time = time.monotonic()
            elif time.monotonic() - last_worker_time > NO_WORKER_TIMEOUT_SECONDS:
                raise RunError(f"the Dask cluster has had no workers for {NO_WORKER_TIMEOUT_SECONDS} seconds")
