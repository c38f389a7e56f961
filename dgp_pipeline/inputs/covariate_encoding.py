"""Validation of a user's table, and its encoding as the numeric columns from which `semi_synthetic` samples rows."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from dgp_pipeline.errors import InputError, create_unknown_name_error, format_truncated_list
from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.inputs.column_names import build_published_name, normalize_name
from dgp_pipeline.inputs.identifier_detection import reject_identifier
from dgp_pipeline.inputs.type_inference import infer_column_type
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.processes.encoded_table import EncodedColumn, EncodedTable

MIN_ROWS = 10
MAX_ROWS = 5_000_000
MAX_CELLS = 100_000_000
MAX_COVARIATES = 1_000  # including indicators


def encode_table(
    frame: pd.DataFrame, columns: Sequence[str] | None, outcome: str | None, pre_period: str | None
) -> EncodedTable:
    """Validate and encode the selected columns. If `columns` is None, all other columns are covariates.

    `outcome` and `pre_period` name the metric columns: the outcome, and its value before treatment.
    """
    covariate_indices, metric_indices = _select_columns(list(frame.columns), columns, outcome, pre_period)
    _validate_size(len(frame), len(covariate_indices))
    if not covariate_indices and outcome is None:
        raise InputError("the table must have at least one covariate column unless `outcome` is given; got none")

    encoded_groups = map_threads(lambda index: _encode_covariate(frame.iloc[:, index]), covariate_indices)
    covariates = [covariate for group in encoded_groups for covariate in group]
    if covariate_indices:
        _validate_covariates(covariates)
    metrics = {role: _encode_metric(frame.iloc[:, index], role) for role, index in metric_indices.items()}
    digest = _compute_digest(covariates, metrics)
    return EncodedTable(digest, len(frame), covariates, metrics.get("outcome"), metrics.get("pre_period"))


def _select_columns(
    labels: Sequence[object], columns: Sequence[str] | None, outcome: str | None, pre_period: str | None
) -> tuple[list[int], dict[str, int]]:
    """Return the indices of the covariates, and the index of each metric by its role, "outcome" or "pre_period"."""
    metric_names = {"outcome": outcome, "pre_period": pre_period}
    metric_indices = {role: _find_column(labels, name) for role, name in metric_names.items() if name is not None}
    if columns is None:
        covariate_indices = [index for index in range(len(labels)) if index not in metric_indices.values()]
    else:
        covariate_indices = list(dict.fromkeys(_find_column(labels, name) for name in columns))

    selected_indices = [*covariate_indices, *metric_indices.values()]
    for index in metric_indices.values():
        if selected_indices.count(index) > 1:
            raise InputError(
                f"the column {labels[index]!r} must be in only one of `columns`, `outcome` and `pre_period`"
            )
    return covariate_indices, metric_indices


def _find_column(labels: Sequence[object], name: object) -> int:
    """Return the index of the label that equals `name`, exactly or else after normalisation."""
    indices = [index for index, label in enumerate(labels) if label == name]
    if not indices:
        indices = [index for index, label in enumerate(labels) if normalize_name(label) == normalize_name(name)]
    if not indices:
        raise create_unknown_name_error("column", name, map(str, labels))
    if len(indices) > 1:
        raise InputError(f"the table must have one column named {name!r}; got {len(indices)}")
    return indices[0]


def _validate_size(row_count: int, covariate_count: int) -> None:
    if not MIN_ROWS <= row_count <= MAX_ROWS:
        raise InputError(f"the table must have {MIN_ROWS} to {MAX_ROWS:,} rows; got {row_count:,}")
    if covariate_count > MAX_COVARIATES:
        raise InputError(
            f"the table must have at most {MAX_COVARIATES:,} covariates; got {covariate_count:,}; "
            "select fewer with `columns`"
        )
    if row_count * covariate_count > MAX_CELLS:
        raise InputError(
            f"the table must have at most {MAX_CELLS:,} cells; got {row_count:,} rows of {covariate_count:,} "
            "covariates; use fewer rows, or select fewer covariates with `columns`"
        )


def _validate_covariates(covariates: Sequence[EncodedColumn]) -> None:
    if len(covariates) > MAX_COVARIATES:
        raise InputError(
            f"the table must have at most {MAX_COVARIATES:,} covariates after one-hot encoding; "
            f"got {len(covariates):,}; select fewer with `columns`"
        )
    names = pd.Index([covariate.name for covariate in covariates])
    if names.has_duplicates:
        duplicates = format_truncated_list(list(names[names.duplicated()]))
        raise InputError(f"two columns would both be published as {duplicates}; rename one")
    if not any(covariate.values.min() < covariate.values.max() for covariate in covariates):
        raise InputError("at least one covariate must vary; got only constant columns")


def _encode_covariate(raw_values: pd.Series) -> list[EncodedColumn]:
    """Encode text as indicators, and numbers or dates as one column, plus an indicator if there are nulls."""
    name = build_published_name(raw_values.name)
    column_type, values = infer_column_type(raw_values)
    non_null_values = values.dropna()
    if non_null_values.empty:
        raise InputError(f"the column {raw_values.name!r} contains only nulls; omit it from `columns`")
    reject_identifier(raw_values.name, column_type, non_null_values)
    if column_type == "text":
        return _encode_indicators(name, values)

    description = f"The table's {name}"
    if column_type == "date":
        description += ", in days since 1970"
    imputed_values = values.fillna(non_null_values.median()).to_numpy(float)
    is_null = values.isna().to_numpy()
    if not is_null.any():
        return [_encode_numbers(name, f"{description}.", imputed_values)]
    return [
        _encode_numbers(name, f"{description}, with nulls replaced by the median.", imputed_values),
        _encode_numbers(f"{name}_missing", f"1 where the table's {name} is null.", is_null),
    ]


def _encode_indicators(name: str, text: pd.Series) -> list[EncodedColumn]:
    """Return an indicator for each level except the first. Nulls form a last level, "missing"."""
    codes, unique_values = pd.factorize(text, sort=True)
    levels = list(unique_values)
    is_null = codes < 0
    codes = np.where(is_null, len(levels), codes).astype(np.int8)
    if is_null.any():
        levels.append("missing")

    suffixes = [normalize_name(level) or "other" for level in levels]
    indicators = []
    for code in range(1, len(levels)):
        suffix = suffixes[code]
        if suffixes.count(suffix) > 1:
            suffix = f"{suffix}_{code}"
        description = f"1 where the table's {name} is {levels[code]}."
        indicators.append(EncodedColumn(f"{name}_{suffix}", description, codes, is_flag=True, level=code))
    return indicators


def _encode_metric(raw_values: pd.Series, role: str) -> EncodedColumn:
    """Encode the column whose `role` is "outcome" or "pre_period". Only the pre-period may contain nulls."""
    label = raw_values.name
    column_type, values = infer_column_type(raw_values)
    if column_type != "number":
        raise InputError(f"the {role} {label!r} must be a numeric column; got a {column_type} column")
    is_null = values.isna()
    if role == "outcome" and is_null.any():
        raise InputError(
            f"the outcome {label!r} must have no nulls; got {is_null.sum():,}, "
            f"the first in {is_null.index.name} {is_null.idxmax()}; fill them or drop those rows"
        )
    if values.nunique() < 2:
        raise InputError(f"the {role} {label!r} must have at least 2 distinct values; got {values.nunique()}")
    name = "y_pre" if role == "pre_period" else normalize_name(label)
    return _encode_numbers(name, f"The table's {normalize_name(label)}.", values.to_numpy(float))


def _encode_numbers(name: str, description: str, values: Array) -> EncodedColumn:
    if ((values == 0) | (values == 1)).all():
        return EncodedColumn(name, description, values.astype(np.int8), is_flag=True)
    # Adding 0.0 copies the array and converts -0.0 to 0.0, so that the sign of a zero does not change the digest.
    return EncodedColumn(name, description, values + 0.0, is_flag=False)


def _compute_digest(covariates: Sequence[EncodedColumn], metrics: Mapping[str, EncodedColumn]) -> str:
    """Hash the encoded content. The result enters the version id, so the hashed bytes must never change."""
    digest = hashlib.sha256()
    columns_with_roles = [("covariate", covariate) for covariate in covariates] + list(metrics.items())
    for role, column in columns_with_roles:
        digest.update(f"{role} {column.name} {column.level}".encode())
        # The indicators of a text column share one array of codes, which is hashed with the first of them.
        if column.level in (None, 1):
            digest.update(column.values.tobytes())
    return digest.hexdigest()
