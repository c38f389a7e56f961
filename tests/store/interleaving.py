"""Run one `dgp` command in this process, and a second one in another process at a chosen point of the first."""

import contextlib
import itertools
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest import mock

from helpers import run_dgp, wait_until

from dgp_pipeline.store import lock
from dgp_pipeline.store.local import LocalFileSystem
from dgp_pipeline.store.s3 import S3FileSystem

# A command is paused before one of these, which is after the reads that it based the change on.
MUTATING_METHODS = ("create_lock", "write_bytes", "copy_file", "move_path", "remove_file", "remove_files")


def create_worker_pool():
    """Return a pool of one process, whose imports and caches stay warm between commands."""
    # The process leaves the working directory that it inherits, because a test will delete that.
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.chdir, [tempfile.gettempdir()])


def run_in_worker(arguments, directory, environment, waiting_path):
    """Run a command, and create the file `waiting_path` if it has to wait for a lock."""
    with (
        contextlib.chdir(directory),
        mock.patch.dict(os.environ, environment, clear=True),
        mock.patch.object(lock, "WARNING_DELAY_SECONDS", 0),
        mock.patch.object(lock.logger, "warning", lambda *_: waiting_path.touch()),
    ):
        return run_dgp(*arguments)


def run_interleaved(pool, first_arguments, second_arguments, mutation_index):
    """Pause the first command before a mutation, until the second ends or waits for a lock. Return both results.

    If the first command makes too few mutations, the second runs after it.
    """
    mutation_counter = itertools.count()
    futures = []
    with contextlib.ExitStack() as stack:
        waiting_path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "waiting")

        def start_second_command():
            futures.append(pool.submit(run_in_worker, second_arguments, Path.cwd(), dict(os.environ), waiting_path))
            wait_until(lambda: futures[0].done() or waiting_path.exists(), interval=0.01)

        def wrap_method(method):
            def call_method(*arguments):
                if next(mutation_counter) == mutation_index:
                    start_second_command()
                return method(*arguments)

            return call_method

        for backend, name in itertools.product((LocalFileSystem, S3FileSystem), MUTATING_METHODS):
            stack.enter_context(mock.patch.object(backend, name, wrap_method(getattr(backend, name))))
        first_result = run_dgp(*first_arguments)
        if not futures:
            start_second_command()
        return first_result, futures[0].result()
