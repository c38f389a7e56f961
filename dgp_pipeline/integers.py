"""Parsing of integer arguments."""

import math

import numpy as np

from dgp_pipeline.errors import InputError


def parse_integer(name: str, value: object, low: int, high: int) -> int:
    """Convert 1000, 1e3 or "1,000" to an int. Reject fractions, booleans and values outside [low, high]."""
    number = _parse_number(value) if isinstance(value, str) else value
    if isinstance(number, bool) or not isinstance(number, int | float | np.integer | np.floating):
        number = math.nan
    if not (low <= number <= high and number == int(number)):
        raise InputError(f"{name} must be an integer from {low:,} to {high:,}; got {format_value(value)}")
    return int(number)


def _parse_number(text: str) -> float:
    """Return the number that `text` spells, with or without thousands separators, or NaN if it spells none."""
    groups = text.strip().split(",")
    has_valid_groups = all(len(group) == 3 for group in groups[1:])
    try:
        return float("".join(groups) if has_valid_groups else text)
    except ValueError:
        return math.nan


def format_value(value: object) -> str:
    """Format a value for a message, with quotes only if it is blank or has unprintable characters."""
    text = str(value)
    return text if text.strip() and text.isprintable() else repr(value)
