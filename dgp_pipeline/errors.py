"""The exceptions that the CLI reports in one line, without a traceback, and helpers for their messages."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """An argument, setting or input file is invalid. The CLI exits with status 2.

    Raise it from a process's `calibrate` to reject a combination of parameters.

    Parameters
    ----------
    message : str
        One line that names the parameter, the expected value and the actual one.

    Examples
    --------
    >>> from dgp_pipeline import generate
    >>> from dgp_pipeline.authoring import InputError
    >>> try:
    ...     generate("cuped_binary_26", seed=0.5)
    ... except InputError as error:
    ...     print(error)
    seed must be an integer from 0 to 18,446,744,073,709,551,615; got 0.5
    """


class RunError(RuntimeError):
    """A valid request could not be completed. The CLI exits with status 1."""


class ProcessError(RunError, ValueError):
    """A process's equations raise an exception or fail certification. The CLI exits with status 1."""


def create_unknown_name_error(kind: str, name: object, valid_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `valid_names`. It suggests the closest one."""
    names = list(valid_names)
    closest = difflib.get_close_matches(str(name).lower(), names, n=1)
    suggestion = f"did you mean {closest[0]!r}? " if closest else ""
    choices = f"expected one of: {', '.join(names)}" if names else "none is defined"
    return InputError(f"unknown {kind} {name!r}; {suggestion}{choices}")


def format_truncated_list(items: Sequence[object], max_count: int = 8) -> str:
    """Join the first `max_count` items with commas, and add the number of remaining ones."""
    text = ", ".join(map(str, items[:max_count]))
    if len(items) > max_count:
        text += f" and {len(items) - max_count:,} more"
    return text


def format_error(error: BaseException) -> str:
    """Return an exception's message on one line, or its class name if the message is empty."""
    return " ".join(str(error).split()) or type(error).__name__
