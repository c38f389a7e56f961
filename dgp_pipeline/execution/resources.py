"""The cores and memory that this process may use."""

import functools
import os
from pathlib import Path

import numpy as np
import psutil

from dgp_pipeline.errors import InputError
from dgp_pipeline.integers import parse_integer

# The files that hold a container's memory limit, under cgroup v2 and v1.
MEMORY_LIMIT_PATHS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
MIN_CHECKED_BYTES = 2**27  # smaller allocations skip the memory check
MAX_THREAD_COUNT = 1024


def get_thread_count() -> int:
    """Return `DGP_THREADS` if it is set, and otherwise the number of usable cores."""
    if setting := os.environ.get("DGP_THREADS"):
        return parse_integer("DGP_THREADS", setting, 1, MAX_THREAD_COUNT)
    return _count_usable_cores()


@functools.cache
def _count_usable_cores() -> int:
    import joblib  # unlike os.cpu_count, its count respects a container's CPU quota

    return int(joblib.cpu_count())


@functools.cache
def increase_mmap_threshold() -> None:
    """Allocate and free one large array, which raises glibc's dynamic mmap threshold.

    Otherwise glibc unmaps the temporary arrays of every block, and page faults take a sixth of the run time.
    """
    np.empty(30_000_000, np.uint8)  # just below the maximum of the threshold, 32 MiB


def require_memory(byte_count: int, description: str, suggestion: str) -> None:
    """Raise InputError if allocating `byte_count` bytes would swap or trigger the out-of-memory killer.

    The message starts with `description`, which names the data, and ends with `suggestion`.
    """
    if byte_count < MIN_CHECKED_BYTES:
        return
    available_bytes = _measure_available_memory()
    if byte_count > available_bytes:
        raise InputError(
            f"{description} would take {byte_count / 1e9:,.1f} GB of memory, "
            f"but only {available_bytes / 1e9:,.1f} GB is available; {suggestion}"
        )


def _measure_available_memory() -> int:
    """Return the bytes that this process can still allocate, within the machine's and the container's limits."""
    available_bytes = psutil.virtual_memory().available
    for path in MEMORY_LIMIT_PATHS:
        if not path.exists():
            continue
        limit = path.read_text().strip()
        if limit.isdigit():  # cgroup v2 writes "max" for no limit
            available_bytes = min(available_bytes, int(limit) - psutil.Process().memory_info().rss)
    return available_bytes
