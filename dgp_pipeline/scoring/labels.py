"""Recognize the labels in an estimator's output or in a results file: field names and estimand names."""

import dataclasses
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping
from types import SimpleNamespace

import pandas as pd

from dgp_pipeline.errors import format_truncated_list
from dgp_pipeline.inputs.readers import normalize_label

# The accepted spellings of each field, in the form that `normalize_label` returns.
_SPELLINGS_BY_FIELD = {
    "estimate": "estimate est coef coefficient effect pointestimate",
    "std_error": "stderror standarderror stderr se bse",
    "ci_lower": "cilower cilow conflow conflower lower low lowerci lowerbound lwr lcl cilb",
    "ci_upper": "ciupper cihigh ciupp confhigh confupper upper high upperci upperbound upr ucl ciub",
    "p_value": "pvalue pval p",
    "df": "df dof degreesoffreedom",
    "level": "level conflevel confidencelevel",
    "estimand": "estimand inquiry",
}
# These two map a spelling to its field.
EFFECT_SPELLINGS = {
    spelling: field for field, spellings in _SPELLINGS_BY_FIELD.items() for spelling in spellings.split()
}
PREDICTION_SPELLINGS = {
    **EFFECT_SPELLINGS,
    **dict.fromkeys(["cate", "predictedcate", "catepred", "catehat", "prediction"], "estimate"),
    "userid": "user_id",
}
# An effect result needs at least one of these fields to be scored.
SCORABLE_FIELDS = frozenset({"estimate", "ci_lower", "p_value"})
_ESTIMAND_ALIASES = {"atte": "att", "atet": "att", "tot": "att", "cace": "late", "ite": "cate"}


def match_estimand(label: object, estimands: Iterable[str]) -> str | None:
    """Return the member of `estimands` that `label` names, ignoring case and punctuation, or None."""
    spelling = normalize_label(label)
    spelling = _ESTIMAND_ALIASES.get(spelling, spelling)
    return next((name for name in estimands if normalize_label(name) == spelling), None)


def match_fields[Label](labels: Iterable[Label], spellings: Mapping[str, str]) -> dict[str, Label]:
    """Map each field that `labels` names to its label. Raise ValueError for a repeated field or half an interval."""
    label_by_field: dict[str, Label] = {}
    for label in labels:
        field = spellings.get(normalize_label(label))
        if field is None:
            continue
        if field in label_by_field:
            raise ValueError(f"both {label_by_field[field]!r} and {label!r} name the field {field}; keep one")
        label_by_field[field] = label
    if ("ci_lower" in label_by_field) != ("ci_upper" in label_by_field):
        raise ValueError("an interval needs both ci_lower and ci_upper; got only one (use inf for an unbounded end)")
    return label_by_field


def require_level(reported_level: float, expected_level: float) -> None:
    if not math.isclose(reported_level, expected_level):
        raise ValueError(f"the result's level must be {expected_level:g}, the level scored; got {reported_level:g}")


def convert_to_pandas(output: object) -> object:
    """Convert a Polars or Arrow object to pandas, which preserves its labels. Return anything else unchanged."""
    return output.to_pandas() if hasattr(output, "to_pandas") else output


def extract_labeled_values(output: object) -> Mapping[Hashable, object] | None:
    """Return the values of an estimator's `output` by label, or None if they are positional."""
    if type(output) is tuple:  # fast path for (estimate, std_error); named tuples are handled below
        return None
    if isinstance(output, Mapping):
        return output
    if isinstance(output, pd.Series):
        return _extract_from_series(output)
    if isinstance(output, pd.DataFrame):
        return _extract_from_frame(output)
    if hasattr(output, "_asdict"):
        return {name: value for name, value in output._asdict().items() if not name.startswith("_")}
    if dataclasses.is_dataclass(output):
        return {field.name: getattr(output, field.name) for field in dataclasses.fields(output)}
    if isinstance(output, SimpleNamespace):
        return {name: getattr(output, name) for name in vars(output)}
    return None


def _extract_from_series(series: pd.Series) -> Mapping[Hashable, object] | None:
    _require_unique_labels(series.index)
    # A named Series is a slice of a table. Its index 0, 1 then labels arms or interval bounds, and is not positional.
    is_table_slice = len(series) > 1 and (series.name not in (None, "") or series.index.name is not None)
    if series.index.equals(pd.RangeIndex(len(series))) and not is_table_slice:
        return None
    return series.to_dict()


def _extract_from_frame(frame: pd.DataFrame) -> Mapping[Hashable, object]:
    """Return the cells of a single unlabeled row by column, or else the rows by estimand or index label."""
    _require_unique_labels(frame.columns)
    estimand_columns = [name for name in frame if EFFECT_SPELLINGS.get(normalize_label(name)) == "estimand"]
    if estimand_columns:
        frame = frame.set_index(estimand_columns[0])
    if len(frame) == 1 and isinstance(frame.index[0], numbers.Integral):
        return frame.iloc[0].to_dict()
    return frame.to_dict("index")


def _require_unique_labels(labels: pd.Index) -> None:
    if labels.has_duplicates:
        raise TypeError(f"the result's labels must be unique; got {format_truncated_list(list(labels))}")
