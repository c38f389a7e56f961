"""The `-v` and `--debug` options, which send the package's log records to stderr."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator

import click

_PACKAGE_LOGGER = logging.getLogger("dgp_pipeline")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        tqdm.write(self.format(record), file=sys.stderr)  # redraws any progress bar below the line


_HANDLER = _StderrHandler()
_HANDLER.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s", "%H:%M:%S"))


def _create_level_callback(level: int) -> Callable[[click.Context, click.Parameter, bool], None]:
    def enable_level(context: click.Context, option: click.Parameter, is_set: bool) -> None:
        if is_set:
            lowest_level = min(level, _HANDLER.level or level)
            _HANDLER.setLevel(lowest_level)
            _PACKAGE_LOGGER.setLevel(lowest_level)
            _PACKAGE_LOGGER.addHandler(_HANDLER)

    return enable_level


def add_logging_options(command: click.Command) -> None:
    for names, level, description in (
        (["-v", "--verbose"], logging.INFO, "Log progress, retries and repairs on stderr."),
        (["--debug"], logging.DEBUG, "Log every detail, and print the traceback of an error."),
    ):
        callback = _create_level_callback(level)
        command.params.append(
            click.Option(names, is_flag=True, is_eager=True, expose_value=False, callback=callback, help=description)
        )


@contextlib.contextmanager
def isolate_logging() -> Iterator[None]:
    """Let only the options decide what a command logs, and undo their effect afterwards."""
    _PACKAGE_LOGGER.propagate = False  # a user's module may have added a handler to the root logger
    try:
        yield
    finally:
        _PACKAGE_LOGGER.propagate = True
        _PACKAGE_LOGGER.removeHandler(_HANDLER)
        _PACKAGE_LOGGER.setLevel(logging.NOTSET)
        _HANDLER.setLevel(logging.NOTSET)
