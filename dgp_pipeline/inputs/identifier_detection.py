"""Heuristics that detect identifiers and free text in a user's table, so that neither is published."""

import re

import pandas as pd

from dgp_pipeline.errors import InputError
from dgp_pipeline.inputs.column_names import normalize_name
from dgp_pipeline.inputs.type_inference import MAX_LEVELS

IDENTIFIER_NAME_PATTERN = re.compile(
    r"(.*_)?(id|uuid|guid|key|index|rownames)|unnamed_[0-9]+|(user|customer|account)id"
)
MIN_DISTINCT_VALUES = 10  # with fewer, the values alone are no evidence of an identifier
MAX_EXPECTED_DUPLICATES = 10
# Integers that all have the same number of digits are identifiers if it exceeds these limits.
MAX_DIGITS_IF_UNIQUE = 6
MAX_DIGITS_IF_REPEATED = 8


def reject_identifier(label: object, column_type: str, values: pd.Series) -> None:
    """Raise InputError if a column looks like an identifier or free text. `values` are its non-null values."""
    if diagnosis := _detect_identifier(str(label), column_type, values):
        raise InputError(
            f"the column {label!r} looks like {diagnosis}; such columns are never published, so omit it from `columns`"
        )


def _detect_identifier(label: str, column_type: str, values: pd.Series) -> str | None:
    """Return what the column looks like and why, or None if it is an ordinary covariate."""
    is_text = column_type == "text"
    is_integer = column_type == "number" and (values % 1 == 0).all()
    if not (is_text or is_integer):
        return None
    distinct_count = values.nunique()
    is_unique = distinct_count == len(values)
    has_many_levels = distinct_count > MAX_LEVELS

    if _is_identifier_name(label) and (has_many_levels or is_unique):
        return "an identifier, judging by its name (rename it if it is not one)"
    if distinct_count < MIN_DISTINCT_VALUES:
        return None
    if is_text:
        if has_many_levels or is_unique:
            return (
                f"an identifier or free text, with {distinct_count:,} distinct values "
                f"(a text column must have at most {MAX_LEVELS}, and they must repeat)"
            )
        return None

    digit_count = _count_common_digits(values)
    if is_unique and (
        _estimate_duplicate_count(values) > MAX_EXPECTED_DUPLICATES
        or values.is_monotonic_increasing
        or digit_count > MAX_DIGITS_IF_UNIQUE
    ):
        return "an identifier, because its values are integers that never repeat"
    if has_many_levels and digit_count > MAX_DIGITS_IF_REPEATED:
        return f"an identifier, because its values are all integers of {digit_count} digits"
    return None


def _is_identifier_name(label: str) -> bool:
    separated_label = re.sub("(?<=[a-z])(?=[A-Z])", "_", label)  # memberId becomes member_Id
    return bool(IDENTIFIER_NAME_PATTERN.fullmatch(normalize_name(separated_label)))


def _count_common_digits(integers: pd.Series) -> int:
    """Return the printed length of the minimum and the maximum if it is the same, and otherwise 0."""
    digit_count = len(f"{integers.min():.0f}")
    return digit_count if digit_count == len(f"{integers.max():.0f}") else 0


def _estimate_duplicate_count(integers: pd.Series) -> float:
    """Return the expected number of equal pairs among as many measurements with the same interquartile range.

    There are about n²/2 pairs, and uniform integers take about 2·IQR values, so a pair is equal once in 2·IQR.
    """
    interquartile_range = integers.quantile(0.75) - integers.quantile(0.25)
    return float(len(integers) ** 2 / (4 * interquartile_range))
