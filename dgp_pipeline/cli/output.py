"""Command output: results go to stdout as a table or JSON, and messages go to stderr."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Protocol

import click

if TYPE_CHECKING:
    import pandas as pd

_SIZE_UNITS = ("B", "kB", "MB", "GB", "TB")


class RuleResult(Protocol):
    """The result of one `--require` rule. Its `str` is the line to print."""

    @property
    def outcome(self) -> str: ...


def print_message(message: str) -> None:
    click.echo(message, err=True)


def print_json(content: object) -> None:
    click.echo(json.dumps(content, indent=2, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], err: bool = False) -> None:
    """Print left-aligned columns, on stderr if `err` is true."""
    lines = [list(header), *([format_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        padded_cells = (cell.ljust(width) for cell, width in zip(line, widths, strict=True))
        click.echo("  ".join(padded_cells).rstrip(), err=err)


def print_records(table: pd.DataFrame) -> None:
    """Print a DataFrame as a JSON list. JSON has no infinity or NaN, so those become null."""
    finite = table.replace([math.inf, -math.inf], math.nan).astype(object)
    print_json(finite.where(finite.notna(), None).to_dict("records"))


def print_verdicts(results: Sequence[RuleResult]) -> int:
    """Print each rule's result, and return the exit status, which is 0 only if every rule passed."""
    for result in results:
        print_message(str(result))
    return 0 if all(result.outcome == "pass" for result in results) else 1


def format_cell(value: object, error: float | None = None) -> str:
    """Format a value for a table, as "value ± error" if it has an error, and as "-" if it is null."""
    is_nan = value != value
    if value is None or is_nan:
        return "-"
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    if error is None or math.isnan(error):
        return text
    rounded_error = float(f"{error:.2g}")
    return f"{text} ± {rounded_error:g}"


def format_size(byte_count: float) -> str:
    """Format a size to three digits in decimal units, such as "1.5 MB"."""
    power = 0
    while power < len(_SIZE_UNITS) - 1 and byte_count >= 999.5 * 1000**power:
        power += 1
    return f"{byte_count / 1000**power:.3g} {_SIZE_UNITS[power]}"
