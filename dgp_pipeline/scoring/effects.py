"""Parse an estimator's output into effect results. Labeled values are read by label, never by position."""

import numbers
import textwrap
from collections.abc import Collection, Hashable, Mapping, Sequence

import numpy as np
import pandas as pd

from dgp_pipeline.errors import format_truncated_list
from dgp_pipeline.inputs.readers import normalize_label
from dgp_pipeline.scoring.labels import (
    EFFECT_SPELLINGS,
    SCORABLE_FIELDS,
    convert_to_pandas,
    extract_labeled_values,
    match_estimand,
    match_fields,
    require_level,
)
from dgp_pipeline.scoring.results import EFFECT_FIELDS, EffectResult, FitError, validate_effect

# A test statistic is redundant with the other fields, so it is dropped without a warning.
_RECOGNIZED_SPELLINGS = {*EFFECT_SPELLINGS, "statistic", "t", "z", "tstat", "tvalue", "zvalue"}


def split_by_estimand(output: object, requested: Sequence[str], available: Collection[str]) -> dict[str, object]:
    """Return the part of `output` for each `requested` estimand that it covers. `available` are the dataset's."""
    output = convert_to_pandas(output)
    values = extract_labeled_values(output) or {}
    estimand_by_label = {label: match_estimand(label, available) for label in values}
    if any(estimand is not None for estimand in estimand_by_label.values()):
        _require_distinct_estimands(estimand_by_label)
        value_by_estimand = {estimand: values[label] for label, estimand in estimand_by_label.items()}
        return {estimand: value_by_estimand[estimand] for estimand in requested if estimand in value_by_estimand}

    if len(requested) > 1:
        raise TypeError(
            f"for several estimands, the estimator must return a dict with the keys {format_truncated_list(requested)}"
        )
    if isinstance(output, pd.DataFrame) and len(output) == 1:
        has_estimand_column = "estimand" in match_fields(output, EFFECT_SPELLINGS)
        if not has_estimand_column:
            # This is one row of a coefficient table. Its index label is a regression term, and is irrelevant.
            output = output.iloc[0].to_dict()
    return {requested[0]: output}


def _require_distinct_estimands(estimand_by_label: Mapping[Hashable, str | None]) -> None:
    other_labels = [label for label, estimand in estimand_by_label.items() if estimand is None]
    if other_labels:
        raise TypeError(
            f"the result mixes estimand names with the labels {format_truncated_list(other_labels)}; "
            "return a dict with one result for each estimand"
        )
    if len(set(estimand_by_label.values())) < len(estimand_by_label):
        raise TypeError(f"the result names an estimand twice: {format_truncated_list(list(estimand_by_label))}")


def parse_effect(output: object, estimand: str, level: float) -> EffectResult | FitError:
    """Parse the output for one estimand. Raise if its form is unsupported; return a FitError for invalid values."""
    output = convert_to_pandas(output)
    values = extract_labeled_values(output)
    if values is None:
        return validate_effect(_parse_positional_values(output))
    return validate_effect(_parse_labeled_values(values, output, estimand, level))


def _parse_positional_values(output: object) -> EffectResult:
    """Parse a bare estimate or an (estimate, std_error) pair."""
    values = list(output) if isinstance(output, tuple | list | pd.Series) else np.ravel(np.asanyarray(output)).tolist()
    if len(values) not in (1, 2):
        raise _create_unsupported_output_error(output)
    return EffectResult(*[_parse_number(value, output) for value in values])


def _parse_labeled_values(
    values: Mapping[Hashable, object], output: object, estimand: str, level: float
) -> EffectResult:
    reported_labels = [label for label, value in values.items() if value is not None]
    fields = {field: values[label] for field, label in match_fields(reported_labels, EFFECT_SPELLINGS).items()}
    if SCORABLE_FIELDS.isdisjoint(fields):
        raise TypeError(
            "the result must have an estimate, an interval or a p_value; "
            f"got the labels {format_truncated_list(list(values))}"
        )
    if "estimand" in fields and not match_estimand(fields["estimand"], [estimand]):
        raise ValueError(f"the result's estimand must be {estimand}; got {fields['estimand']!r}")
    if "level" in fields:
        require_level(_parse_number(fields["level"], output), level)

    ignored_labels = [str(label) for label in values if normalize_label(label) not in _RECOGNIZED_SPELLINGS]
    numeric_fields = {field: _parse_number(fields[field], output) for field in EFFECT_FIELDS if field in fields}
    return EffectResult(**numeric_fields, ignored=format_truncated_list(ignored_labels) if ignored_labels else None)


def _parse_number(value: object, output: object) -> float:
    """Convert a real number or a one-element array to float. `output` is only for the error message."""
    if isinstance(value, float):
        return float(value)
    try:
        scalar = np.asarray(value).item()
    except ValueError as error:
        raise _create_unsupported_output_error(output) from error
    if isinstance(scalar, bool) or not isinstance(scalar, numbers.Real):
        raise _create_unsupported_output_error(output)
    return float(scalar)


def _create_unsupported_output_error(output: object) -> TypeError:
    expected = "(estimate, std_error), an estimate, or named fields such as ci_lower and ci_upper"
    actual = textwrap.shorten(repr(output), 80, placeholder=" …")
    return TypeError(f"an estimator must return {expected}; got {actual}")
