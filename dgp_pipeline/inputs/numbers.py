"""Parsing of numeric columns that may use a decimal point or comma, and thousands separators."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from dgp_pipeline.errors import InputError

NULL_SPELLINGS = ["", ".", "na", "nan", "n/a", "#n/a", "null", "none", "#div/0!", "#num!", "#value!"]
_NUMBER_PATTERN = r"[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity)"
# In "1,234" or "1.234", the mark could be a thousands separator or a decimal mark.
_AMBIGUOUS_PATTERN = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# Each thousands separator, with the fraction that must follow for it to be unambiguous. Both are regular expressions.
_GROUPED_FORMATS = ((",", r"\.\d+"), (r"\.", r",\d+"), (" ", r"([.,]\d+)?"))


def raise_on_invalid(values: pd.Series, is_invalid: pd.Series, reason: str) -> None:
    """Raise an InputError that locates the first invalid value. The index is named "line" or "row"."""
    if is_invalid.any():
        invalid_values = values[is_invalid]
        location = f"{values.index.name} {invalid_values.index[0]}"
        raise InputError(f"{location}: {values.name} {str(invalid_values.iloc[0])!r} {reason}")


def parse_integer_column(values: pd.Series) -> pd.Series:
    numbers = values
    if not pd.api.types.is_numeric_dtype(values):
        text = _remove_thousands_separators(_normalize_text(values), "[, ]", fraction_pattern="")
        numbers = _parse_floats(values, text.str.replace(",", "."))
    numbers = numbers.astype(float)
    is_exact_integer = (numbers.abs() < 2**53) & (numbers == np.floor(numbers))
    raise_on_invalid(values, ~is_exact_integer, "is not an integer")
    return numbers.astype("int64")


def parse_float_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Convert every column to float. A file has one decimal mark, so it is inferred from all columns together."""
    texts: dict[Hashable, pd.Series] = {
        name: _normalize_text(values) for name, values in table.items() if not pd.api.types.is_numeric_dtype(values)
    }
    if any(text.str.contains("[, ]").any() for text in texts.values()):
        parsed = _parse_localized_floats(table, texts)
    else:
        parsed = {name: _parse_floats(table[name], text) for name, text in texts.items()}
    return pd.DataFrame({name: parsed.get(name, values) for name, values in table.items()}, dtype=float)


def _parse_localized_floats(table: pd.DataFrame, texts: dict[Hashable, pd.Series]) -> dict[Hashable, pd.Series]:
    for separator, fraction_pattern in _GROUPED_FORMATS:
        texts = {name: _remove_thousands_separators(text, separator, fraction_pattern) for name, text in texts.items()}
    has_decimal_comma = _is_decimal_mark(",", texts.values()) and not _is_decimal_mark(".", texts.values())
    ambiguous_mark = "." if has_decimal_comma else ","
    parsed = {}
    for name, text in texts.items():
        raise_on_invalid(
            table[name],
            text.str.contains(ambiguous_mark, regex=False),
            "is ambiguous; write every number with a decimal point and no thousands separators",
        )
        parsed[name] = _parse_floats(table[name], text.str.replace(",", "."))
    return parsed


def _is_decimal_mark(mark: str, texts: Iterable[pd.Series]) -> bool:
    """Return whether any value uses `mark` in a position where it cannot be a thousands separator."""
    for text in texts:
        with_mark = text[text.str.contains(mark, regex=False)]
        if not with_mark.str.fullmatch(_AMBIGUOUS_PATTERN).all():
            return True
    return False


def _normalize_text(values: pd.Series) -> pd.Series:
    text = values.astype(str).fillna("").str.strip().str.replace("−", "-")
    return text.mask(text == ".", "")  # Stata's null, which must not count as a decimal point


def _remove_thousands_separators(text: pd.Series, separator: str, fraction_pattern: str) -> pd.Series:
    is_grouped = text.str.fullmatch(rf"[-+]?[1-9]\d{{0,2}}({separator}\d{{3}})+{fraction_pattern}")
    if not is_grouped.any():
        return text
    return text.mask(is_grouped, text[is_grouped].str.replace(separator, "", regex=True))


def _parse_floats(original_values: pd.Series, text: pd.Series) -> pd.Series:
    is_null = text.str.lower().isin(NULL_SPELLINGS)
    is_number = text.str.fullmatch(_NUMBER_PATTERN, case=False)
    raise_on_invalid(original_values, ~(is_null | is_number), "is not a number")
    # Arrow rounds correctly; `pd.to_numeric` can be wrong in the last bit.
    return text.mask(is_null).astype("double[pyarrow]").astype(float)
