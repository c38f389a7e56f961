"""Conversion between NumPy columns and Arrow tables, using only types that every warehouse reads."""

import functools
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from dgp_pipeline.model.columns import Column
from dgp_pipeline.model.numerics import Array


def _get_arrow_type(column: Column) -> pa.DataType:
    return pa.string() if column.kind == "text" else pa.from_numpy_dtype(column.dtype)


@functools.lru_cache(maxsize=256)
def build_arrow_schema(columns: tuple[Column, ...]) -> pa.Schema:
    return pa.schema([pa.field(column.name, _get_arrow_type(column), nullable=column.nullable) for column in columns])


def to_arrow(columns: Sequence[Column], values: Mapping[str, Array]) -> pa.Table:
    """Build an Arrow table. Category codes become their labels, and NaN becomes null in a nullable column."""
    arrays = [_to_arrow_array(column, values[column.name]) for column in columns]
    return pa.table(arrays, schema=build_arrow_schema(tuple(columns)))


def _to_arrow_array(column: Column, values: Array) -> pa.Array:
    if column.categories:
        return pa.array(column.categories).take(values)
    return pa.array(values, from_pandas=column.nullable)  # `from_pandas` converts NaN to null.


def from_arrow(columns: Sequence[Column], table: pa.Table) -> dict[str, Array]:
    """Invert `to_arrow`. A label that is not among the column's categories gets the code -1."""
    values = {}
    for column in columns:
        array = table[column.name]
        if column.categories:
            array = pc.index_in(array, pa.array(column.categories)).fill_null(-1)
        values[column.name] = array.to_numpy()
    return values
