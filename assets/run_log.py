"""Forward the records of the `dgp_pipeline` loggers to the log of a Dagster run."""

import contextlib
import copy
import logging
from collections.abc import Iterator

import dagster as dg

from dgp_pipeline.execution.progress import SEED_LOGGER_NAME

PACKAGE_LOGGER_NAME = "dgp_pipeline"


class RunLogHandler(logging.Handler):
    """Writes each record at INFO or above, from any thread, as one event of a run."""

    def __init__(self, run_logger: logging.Logger) -> None:
        super().__init__(logging.INFO)
        self._run_logger = run_logger

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == SEED_LOGGER_NAME:
            return  # A published seed already has its materializations, and each further event slows the run.
        # `handle` skips the level of the run's logger, which the embedded instance sets to WARNING to keep the console
        # quiet. Dagster rewrites the message in place, so it gets a copy.
        self._run_logger.handle(copy.copy(record))


@contextlib.contextmanager
def capture_package_logs(context: dg.AssetExecutionContext) -> Iterator[None]:
    """Enable INFO records on the package's loggers, and write them to the run's log, for the duration of the block."""
    package_logger = logging.getLogger(PACKAGE_LOGGER_NAME)
    original_level = package_logger.level
    handler = RunLogHandler(context.log)
    # If the host project has Dagster capture these loggers, a second handler would duplicate each record.
    if {PACKAGE_LOGGER_NAME, "root"}.isdisjoint(context.instance.managed_python_loggers):
        package_logger.addHandler(handler)
    if not package_logger.isEnabledFor(logging.INFO):
        package_logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        package_logger.setLevel(original_level)
        package_logger.removeHandler(handler)
