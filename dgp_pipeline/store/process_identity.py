"""Identify the processes that write to a store, and detect those that have ended."""

import hashlib
import math
import os
import socket
import sys
from pathlib import Path

import psutil

ABANDONED_AFTER_SECONDS = 15 * 60


def _compute_host_id() -> str:
    """Return an id that two processes share only if each can look up the other's pid."""
    components = [socket.gethostname()]
    if sys.platform == "linux":  # Containers and cloned machines can share a hostname.
        components.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        components.append(os.readlink("/proc/self/ns/pid"))
    return hashlib.sha256(" ".join(components).encode()).hexdigest()[:8]


def get_process_identity() -> str:
    """Return "<host id>-<pid>", which identifies this process among all hosts that write to a store."""
    return f"{_compute_host_id()}-{os.getpid()}"


def is_on_this_host(process_identity: str) -> bool:
    return process_identity.partition("-")[0] == _compute_host_id()


def has_process_ended(process_identity: str, last_seen_time: float = math.inf) -> bool:
    """Return whether a process has certainly ended. The result is always False for a process on another host."""
    if not is_on_this_host(process_identity):
        return False
    try:
        process = psutil.Process(int(process_identity.partition("-")[2]))
        if process.status() == psutil.STATUS_ZOMBIE:
            return True
        # A process that started long after `last_seen_time` is a different one that reuses the pid.
        return process.create_time() > last_seen_time + ABANDONED_AFTER_SECONDS
    except psutil.NoSuchProcess:
        return True
