"""Run the uncached fits of each cell (one dataset at one grid point): in this process, in workers or on Dask."""

import collections
import itertools
import logging
import secrets
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import NamedTuple

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from dgp_pipeline.errors import InputError, format_error
from dgp_pipeline.execution.progress import create_progress_bar
from dgp_pipeline.execution.serialization import serialize_for_worker
from dgp_pipeline.scoring.cache import CachePartition, FitCache
from dgp_pipeline.scoring.fitting import Fit, StudyCell
from dgp_pipeline.scoring.results import FitError

logger = logging.getLogger(__name__)

# Long enough to amortize the cost of sending a task, and short enough to balance the last tasks across workers.
TARGET_TASK_SECONDS = 0.25
MIN_SECONDS_PER_SEED = 1e-4
MIN_TASKS_PER_WORKER = 4


class Task(NamedTuple):
    """The fits of some estimators on some seeds of one cell."""

    cell_index: int
    seeds: Sequence[int]
    estimator_names: tuple[str, ...]


class CompletedFit(NamedTuple):
    cell_index: int
    fit: Fit
    is_cached: bool  # whether a worker has already passed it to the cache


class Payload(NamedTuple):
    """The pickled cells and cache partitions. A worker unpickles them once for each `run_id`."""

    run_id: str
    data: NDArray[np.uint8]  # joblib sends a large array once, but would send bytes with every task


class FitRunner:
    """Runs fits, and adds each to `fits_by_cell` as soon as it finishes, so that a Ctrl-C loses none."""

    def __init__(self, cells: Sequence[StudyCell], seeds: Sequence[int], cache: FitCache | None = None) -> None:
        self._cells = cells
        self._seeds = seeds
        self._partitions = [cache.get_partition(cell) if cache else None for cell in cells]
        self._seconds_per_seed: dict[int, float] = {}  # by cell index, as measured on the cell's latest task
        self.fits_by_cell: list[dict[tuple[str, int], Fit]] = [{} for _ in cells]  # by estimator name and seed
        self.load_cached_fits()

    @property
    def fit_count(self) -> int:
        return sum(map(len, self.fits_by_cell))

    def load_cached_fits(self) -> None:
        requested_seeds = set(self._seeds)
        for fits, partition in zip(self.fits_by_cell, self._partitions, strict=True):
            if partition is None:
                continue
            for fit in partition.iter_fits():
                if fit.seed in requested_seeds:
                    fits.setdefault((fit.estimator, fit.seed), fit)

    def get_pending_tasks(self) -> list[Task]:
        """Return a task for each group of a cell's seeds that need fits of the same estimators."""
        tasks = []
        for cell_index, (cell, fits) in enumerate(zip(self._cells, self.fits_by_cell, strict=True)):
            seeds_by_missing_names = collections.defaultdict(list)
            for seed in self._seeds:
                missing_names = tuple(name for name in cell.estimators if (name, seed) not in fits)
                if missing_names:
                    seeds_by_missing_names[missing_names].append(seed)
            tasks += [Task(cell_index, seeds, names) for names, seeds in seeds_by_missing_names.items()]
        return tasks

    def run_pending_fits(self, worker_count: int, progress_label: str, show_progress: bool) -> None:
        pending_count = sum(len(task.seeds) * len(task.estimator_names) for task in self.get_pending_tasks())
        logger.info("%s: %d fits to run, %d cache hits", progress_label, pending_count, self.fit_count)
        is_parallel = worker_count > 1 or _is_dask_backend_active()
        with create_progress_bar(progress_label, pending_count, " fits", delay=0.5, enabled=show_progress) as bar:
            for cell_index, fit, is_cached in self._run_parallel(worker_count) if is_parallel else self._run_serial():
                self.fits_by_cell[cell_index][fit.estimator, fit.seed] = fit
                partition = self._partitions[cell_index]
                if partition and not is_cached:
                    partition.store_fit(fit)
                bar.update()

    def _run_serial(self) -> Iterator[CompletedFit]:
        for task in self.get_pending_tasks():
            for fit in self._cells[task.cell_index].iter_fits(task.seeds, task.estimator_names):
                yield CompletedFit(task.cell_index, fit, is_cached=False)

    def _run_parallel(self, worker_count: int) -> Iterator[CompletedFit]:
        """Run the pending tasks on workers. After a crash, rerun each unfinished fit alone to find the cause."""
        payload = self._create_payload()
        while pending_tasks := self.get_pending_tasks():
            submitted_tasks: list[Task] = []
            tasks = self._split_tasks(pending_tasks, worker_count, submitted_tasks)
            try:
                yield from self._submit_tasks(payload, tasks, worker_count)
            except _get_worker_errors() as error:
                logger.info("a worker crashed (%s); rerunning each unfinished fit in isolation", type(error).__name__)
                self.load_cached_fits()  # workers cache fits before they return them
                for task in submitted_tasks:
                    for seed, name in itertools.product(task.seeds, task.estimator_names):
                        if (name, seed) not in self.fits_by_cell[task.cell_index]:
                            yield from self._run_isolated(payload, task.cell_index, seed, name, worker_count)

    def _run_isolated(
        self, payload: Payload, cell_index: int, seed: int, estimator_name: str, worker_count: int
    ) -> Iterator[CompletedFit]:
        """Run one fit while no other is running, and record it as failed if its worker crashes."""
        try:
            yield from self._submit_tasks(payload, iter([Task(cell_index, [seed], (estimator_name,))]), worker_count)
        except _get_worker_errors():
            logger.info("%s crashed its worker on seed %d; recording the fit as failed", estimator_name, seed)
            results = dict.fromkeys(self._cells[cell_index].spec.estimands, FitError("the worker process crashed"))
            yield CompletedFit(cell_index, Fit(estimator_name, seed, 0.0, results), is_cached=False)

    def _create_payload(self) -> Payload:
        try:
            data = serialize_for_worker((self._cells, self._partitions))
        except Exception as error:  # pickling runs the user's code, which can raise anything
            raise InputError(f"cannot serialize the estimators for worker processes: {format_error(error)}") from None
        return Payload(secrets.token_hex(8), np.frombuffer(data, np.uint8))

    def _split_tasks(self, tasks: Sequence[Task], worker_count: int, submitted_tasks: list[Task]) -> Iterator[Task]:
        """Yield tasks of about TARGET_TASK_SECONDS, and append each to `submitted_tasks`.

        joblib consumes this lazily, so each size is based on the latest timing. Without one, a task has one seed.
        """
        for task in tasks:
            start = 0
            while (remaining_count := len(task.seeds) - start) > 0:
                seconds_per_seed = self._seconds_per_seed.get(task.cell_index, TARGET_TASK_SECONDS)
                target_count = int(TARGET_TASK_SECONDS / seconds_per_seed)
                max_count = remaining_count // (MIN_TASKS_PER_WORKER * worker_count)
                seed_count = max(1, min(target_count, max_count))
                subtask = task._replace(seeds=task.seeds[start : start + seed_count])
                submitted_tasks.append(subtask)
                yield subtask
                start += seed_count

    def _submit_tasks(self, payload: Payload, tasks: Iterable[Task], worker_count: int) -> Iterator[CompletedFit]:
        import joblib  # imported lazily, because a serial run does not need it

        job_count = -1 if _is_dask_backend_active() else worker_count  # -1 uses every worker of the cluster
        parallel = joblib.Parallel(job_count, return_as="generator_unordered", batch_size=1)
        calls = (joblib.delayed(_run_task)(payload.run_id, payload.data, task) for task in tasks)
        for task, completed_fits, seconds in parallel(calls):
            self._seconds_per_seed[task.cell_index] = max(seconds / len(task.seeds), MIN_SECONDS_PER_SEED)
            yield from completed_fits


def _is_dask_backend_active() -> bool:
    """Return whether the caller is inside `joblib.parallel_config(backend="dask")`, without importing joblib."""
    joblib = sys.modules.get("joblib")
    if joblib is None:
        return False
    backend, _ = joblib.parallel.get_active_backend()
    return "Dask" in type(backend).__name__


def _get_worker_errors() -> tuple[type[Exception], ...]:
    """Return the exception types that mean that a worker process crashed."""
    if _is_dask_backend_active():
        return BrokenExecutor, sys.modules["distributed"].KilledWorker
    return (BrokenExecutor,)


# In a worker: the unpickled payload of the latest run, by run id.
_loaded_payloads: dict[str, tuple[Sequence[StudyCell], Sequence[CachePartition | None]]] = {}


def _run_task(run_id: str, payload_data: NDArray[np.uint8], task: Task) -> tuple[Task, list[CompletedFit], float]:
    """Run `task` in a worker, and return it with its fits and its duration in seconds."""
    payload = _loaded_payloads.get(run_id)
    if payload is None:
        _loaded_payloads.clear()
        payload = _loaded_payloads[run_id] = cloudpickle.loads(payload_data.tobytes())
    cells, partitions = payload
    partition = partitions[task.cell_index]
    local_partition = partition if partition and partition.is_local else None

    start_time = time.perf_counter()
    completed_fits = []
    for fit in cells[task.cell_index].iter_fits(task.seeds, task.estimator_names):
        if local_partition:
            local_partition.store_fit(fit)
        completed_fits.append(CompletedFit(task.cell_index, fit, is_cached=local_partition is not None))
    return task, completed_fits, time.perf_counter() - start_time
