"""Inference of whether a column of a user's table holds numbers, dates or text, in any file format."""

from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from dgp_pipeline.errors import InputError
from dgp_pipeline.inputs.numbers import NULL_SPELLINGS, parse_float_columns, raise_on_invalid

type ColumnType = Literal["number", "date", "text"]

MAX_LEVELS = 50
# The type is inferred from a sample of values. Every value must then be of that type.
_SAMPLE_SIZE = 2000
_MIN_MATCHING_SHARE = 0.9
_SECONDS_PER_DAY = 86_400
_BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}

_NUMBER_PATTERN = r"[-+−]?[0-9 .,]*[0-9][0-9.,]*(e[-+]?[0-9]+)?|[-+]?inf"
_TIME_PATTERN = r"([ t][0-9:.]+ ?(z|[-+][0-9:]+)?)?"
_YEAR_FIRST_PATTERN = rf"[0-9]{{4}}[-/][0-9]{{1,2}}[-/][0-9]{{1,2}}{_TIME_PATTERN}"
_YEAR_LAST_PATTERN = rf"[0-9]{{1,2}}[-/.][0-9]{{1,2}}[-/.][0-9]{{4}}{_TIME_PATTERN}"
# For each date pattern, the substitutions that could put its three fields in year-month-day order.
_DATE_FIELD_ORDERS = {_YEAR_FIRST_PATTERN: [r"\1-\2-\3"], _YEAR_LAST_PATTERN: [r"\3-\2-\1", r"\3-\1-\2"]}
# Category labels that resemble numbers: an open class such as 4+ or <18, a range, or a version such as 1.10.2.
_NUMERIC_LABEL_PATTERN = r"[<>≤≥]=? ?[0-9.,]+|[0-9.,]+ ?\+|[0-9]+[-–][0-9]+|([0-9]+\.){2,}[0-9]{1,2}"


def infer_column_type(values: pd.Series) -> tuple[ColumnType, pd.Series]:
    """Return the type and the converted values: floats, days since 1970, or lower-case text. Nulls become NaN."""
    if pd.api.types.is_datetime64_any_dtype(values):
        return "date", _convert_to_days(values)
    if pd.api.types.is_timedelta64_dtype(values):
        return "number", values.dt.total_seconds() / _SECONDS_PER_DAY
    if values.dtype == np.float32:
        # Widen through the decimal text, so that 0.1 equals the 0.1 read from a CSV file of the same table.
        values = values.astype("float[pyarrow]").astype(pd.ArrowDtype(pa.string())).astype("double[pyarrow]")
    if pd.api.types.is_numeric_dtype(values):
        numbers = pd.Series(values.to_numpy(float, na_value=np.nan), values.index)
        return "number", _require_finite(values, numbers)
    return _infer_type_from_text(values)


def _infer_type_from_text(values: pd.Series) -> tuple[ColumnType, pd.Series]:
    text = values.astype(str).fillna("").str.normalize("NFKC").str.strip().str.lower()
    is_null = text.isin(NULL_SPELLINGS)
    non_null = text[~is_null]
    sample = non_null.iloc[:: max(len(non_null) // _SAMPLE_SIZE, 1)]

    if len(non_null) and non_null.isin(_BOOLEAN_VALUES).all():
        return "number", text.map(_BOOLEAN_VALUES)
    for pattern, field_orders in _DATE_FIELD_ORDERS.items():
        if sample.str.fullmatch(pattern).mean() > _MIN_MATCHING_SHARE:
            raise_on_invalid(values, ~is_null & ~text.str.fullmatch(pattern), "is not a date in the column's format")
            return "date", _parse_dates(values, text.mask(is_null), field_orders)
    has_numeric_labels = (
        sample.nunique() <= MAX_LEVELS and non_null.drop_duplicates().str.fullmatch(_NUMERIC_LABEL_PATTERN).any()
    )
    if sample.str.fullmatch(_NUMBER_PATTERN).mean() > _MIN_MATCHING_SHARE and not has_numeric_labels:
        return "number", _require_finite(values, parse_float_columns(values.to_frame()).iloc[:, 0])
    # In a text column, "none" is a level. So is "NA" (North America) if the column writes its nulls as empty cells.
    null_spelling = "" if (text == "").any() else "na"
    return "text", text.mask(text == null_spelling)


def _require_finite(original_values: pd.Series, numbers: pd.Series) -> pd.Series:
    raise_on_invalid(original_values, numbers.abs() == np.inf, "is not a finite number")
    return numbers


def _convert_to_days(dates: pd.Series) -> pd.Series:
    return (pd.to_datetime(dates, utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds() / _SECONDS_PER_DAY


def _parse_dates(original_values: pd.Series, text: pd.Series, field_orders: list[str]) -> pd.Series:
    """Parse the dates in each candidate field order, and require one unambiguous result."""
    candidates = []
    for field_order in field_orders:
        iso_text = text.str.upper().str.replace(r"^(\d+)[-/.](\d+)[-/.](\d+)", field_order, regex=True)
        candidates.append(pd.to_datetime(iso_text, format="ISO8601", utc=True, errors="coerce"))
    valid_candidates = [dates for dates in candidates if dates.count() == text.count()]
    if not valid_candidates:
        best_candidate = max(candidates, key=pd.Series.count)
        raise_on_invalid(original_values, best_candidate.isna() & text.notna(), "is not a date")
    if len(valid_candidates) > 1 and not valid_candidates[0].equals(valid_candidates[1]):
        raise InputError(
            f"the dates in {original_values.name!r} may have the day or the month first; write them like 2027-01-31"
        )
    return _convert_to_days(valid_candidates[0])
