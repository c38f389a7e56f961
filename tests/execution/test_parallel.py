"""The ordered parallel map on threads and processes. tests/pipeline/test_dask.py covers the Dask back end."""

import itertools
import operator
import os
import threading

import pytest

from dgp_pipeline.errors import RunError
from dgp_pipeline.execution.parallel import (
    LOOKAHEAD_PER_WORKER,
    ProcessBackend,
    ThreadBackend,
    map_ordered,
    map_threads,
)

WORKER_COUNT = 2


@pytest.fixture(autouse=True)
def fixed_worker_count(monkeypatch):
    monkeypatch.setenv("DGP_THREADS", str(WORKER_COUNT))


@pytest.mark.parametrize("backend_class", [ThreadBackend, pytest.param(ProcessBackend, marks=pytest.mark.slow)])
def test_tasks_receive_shared_state(backend_class):
    with backend_class(100) as backend:
        assert list(map_ordered(backend, operator.add, range(30))) == list(range(100, 130))


def test_results_keep_input_order_when_tasks_finish_out_of_order():
    last_task_started = threading.Event()

    def wait_if_first(item):
        if item == 0:
            assert last_task_started.wait(timeout=60)
        elif item == 2:
            last_task_started.set()
        return item

    assert list(map_threads(wait_if_first, range(3))) == [0, 1, 2]


def test_lookahead_bounds_consumed_items():
    items = itertools.count()
    results = map_threads(str, items)
    assert next(results) == "0"
    results.close()
    assert next(items) == LOOKAHEAD_PER_WORKER * WORKER_COUNT + 1


def test_task_exception_reaches_caller():
    with pytest.raises(ValueError, match="invalid literal"):
        list(map_threads(int, ["1", "one"]))


@pytest.mark.slow
def test_worker_process_exit_raises_run_error():
    with pytest.raises(RunError, match="worker process died"), ProcessBackend(None) as backend:
        list(map_ordered(backend, lambda state, exit_status: os._exit(exit_status), [1]))
