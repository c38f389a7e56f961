"""An ordered parallel map, and its back ends for local threads and processes. The Dask back end is in `cluster`."""

import collections
import gc
import pickle
import signal
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from typing import Self

from dgp_pipeline.errors import RunError
from dgp_pipeline.execution.resources import get_thread_count
from dgp_pipeline.execution.serialization import serialize_for_worker

LOOKAHEAD_PER_WORKER = 4
PROCESS_IDLE_TIMEOUT_SECONDS = 30
SINGLE_THREADED_BLAS_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class Backend[State](ABC):
    """A pool of workers that receive one shared state once, and pass it to every task.

    Use it as a context manager: on exit it cancels the tasks that have not started.
    """

    description: str  # for log messages

    @abstractmethod
    def submit_task[Item, Result](self, task: Callable[[State, Item], Result], item: Item) -> Callable[[], Result]:
        """Schedule `task(state, item)`, and return a function that waits for its result."""

    @abstractmethod
    def get_lookahead(self) -> int:
        """Return how many tasks to keep submitted beyond the one whose result is awaited."""

    def __enter__(self) -> Self:
        return self

    @abstractmethod
    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None: ...


def map_ordered[State, Item, Result](
    backend: Backend[State], task: Callable[[State, Item], Result], items: Iterable[Item]
) -> Generator[Result]:
    """Yield `task(state, item)` for each item, in order. The back end's lookahead bounds the results in memory."""
    pending: collections.deque[Callable[[], Result]] = collections.deque()
    for item in items:
        pending.append(backend.submit_task(task, item))
        while len(pending) > backend.get_lookahead():
            wait_for_result = pending.popleft()
            yield wait_for_result()
    while pending:
        wait_for_result = pending.popleft()
        yield wait_for_result()


def map_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result]:
    """Yield `function(item)` for each item, in order and in bounded memory, using one thread for each core."""
    with ThreadBackend(None) as backend:
        yield from map_ordered(backend, lambda _, item: function(item), items)


class ThreadBackend[State](Backend[State]):
    """Local threads. They suit NumPy and Arrow calls, which release the global interpreter lock."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._thread_count = get_thread_count()
        self._executor = ThreadPoolExecutor(self._thread_count)
        self.description = f"a thread pool of size {self._thread_count}"

    def submit_task[Item, Result](self, task: Callable[[State, Item], Result], item: Item) -> Callable[[], Result]:
        return self._executor.submit(task, self._state, item).result

    def get_lookahead(self) -> int:
        return LOOKAHEAD_PER_WORKER * self._thread_count

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._executor.shutdown(cancel_futures=True)


class ProcessBackend[State](Backend[State]):
    """Local processes. They suit tasks that spend their time in Python code."""

    def __init__(self, state: State) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self._process_count = get_thread_count()
        self._executor = ProcessPoolExecutor(
            self._process_count,
            timeout=PROCESS_IDLE_TIMEOUT_SECONDS,
            initializer=_initialize_worker,
            initargs=(serialize_for_worker(state),),
            env=SINGLE_THREADED_BLAS_ENVIRONMENT,
        )
        self.description = f"a process pool of size {self._process_count}"

    def submit_task[Item, Result](self, task: Callable[[State, Item], Result], item: Item) -> Callable[[], Result]:
        future: Future[Result] = self._executor.submit(_run_task, task, item)
        return future.result

    def get_lookahead(self) -> int:
        return LOOKAHEAD_PER_WORKER * self._process_count

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        self._executor.shutdown(kill_workers=True)
        if isinstance(error, BrokenExecutor):
            raise RunError(
                "a worker process died, possibly out of memory; "
                "run the command again to resume, and lower DGP_THREADS if it recurs"
            ) from error


_worker_state: object = None  # set in the worker processes of a `ProcessBackend` only


def _initialize_worker(serialized_state: bytes) -> None:
    global _worker_state
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl-C
    # Imports create many objects and little garbage, so frequent collections would only cost time.
    gc.freeze()
    gc.set_threshold(50_000)
    _worker_state = pickle.loads(serialized_state)


def _run_task[Item, Result](task: Callable[[object, Item], Result], item: Item) -> Result:
    return task(_worker_state, item)
