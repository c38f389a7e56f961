"""Validation of a table against a strict pandera schema."""

import functools
import threading
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa

from dgp_pipeline.model.columns import Column

# pandera imports PySpark if it is installed, and PySpark then warns about the pandas version.
warnings.filterwarnings("ignore", "PySpark does not yet fully support", FutureWarning)

import pandera.pandas as pandera  # noqa: E402
from pandera.config import ValidationDepth, config_context  # noqa: E402
from pandera.errors import SchemaErrors  # noqa: E402

# pandera modifies process-wide state during validation, so it is not thread-safe.
_VALIDATION_LOCK = threading.Lock()


@functools.lru_cache(maxsize=64)
def build_pandera_schema(columns: tuple[Column, ...]) -> pandera.DataFrameSchema:
    """Return a schema that requires exactly `columns`, in order, with their declared types, bounds and nullability."""
    schema_columns = {
        column.name: pandera.Column(
            str if column.categories else column.dtype,
            _build_value_check(column),
            nullable=column.nullable,
            description=column.description,
        )
        for column in columns
    }
    return pandera.DataFrameSchema(schema_columns, strict=True, ordered=True)


def _build_value_check(column: Column) -> pandera.Check:
    """Return a check that each value is one of the column's categories, or is finite and within its bounds."""
    if column.categories:
        return pandera.Check.isin(column.categories)
    low = np.finfo(float).min if column.low is None else column.low
    high = np.finfo(float).max if column.high is None else column.high

    # This takes a third of the time of `Check.in_range`, which builds a result for each row.
    def is_within_bounds(series: pd.Series) -> bool:
        values = series.to_numpy()
        return len(values) == 0 or bool(low <= values.min() and values.max() <= high)

    return pandera.Check(is_within_bounds, name=f"finite and {column.bounds or 'real'}", ignore_na=column.nullable)


def find_schema_violations(columns: tuple[Column, ...], table: pa.Table) -> list[str]:
    """Return "<column>: <check>" for each schema check that `table` fails."""
    frame = table.to_pandas(split_blocks=True, use_threads=False)
    try:
        # Override pandera's environment variables, which users set for their own schemas.
        with (
            _VALIDATION_LOCK,
            config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA),
        ):
            build_pandera_schema(columns).validate(frame, lazy=True, inplace=True)
    except SchemaErrors as errors:
        failures = errors.failure_cases.drop_duplicates(["column", "check"]).to_dict("records")
        # A table-level failure, such as a missing column, has the column's name in "failure_case".
        return [f"{failure['column'] or failure['failure_case']}: {failure['check']}" for failure in failures]
    return []
