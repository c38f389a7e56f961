"""Lazy evaluation of a process's equations on one block of units.

A block is an instance of a process class. These are functions and not methods, because every public attribute of a
process is a name that its author could not give a column.
"""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dgp_pipeline.errors import ProcessError, format_error
from dgp_pipeline.model.columns import Column
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.streams import RandomSource, Stream

if TYPE_CHECKING:
    from dgp_pipeline.model.process import Block


@dataclass(frozen=True)
class BlockState:
    """The inputs and bookkeeping of one block. It has no reference to the block, so arrays are freed without a GC."""

    columns: Mapping[str, Column]
    constants: Mapping[str, Estimate]
    source: RandomSource
    overrides: Mapping[str, Array]  # column values to use in place of their equations
    used_streams: list[str] = field(default_factory=list)
    definitions: dict[str, Law | Value] = field(default_factory=dict)  # what each column's equation returned
    cache: dict[Hashable, Any] = field(default_factory=dict)  # intermediate results that checks share
    equation_stack: list[str] = field(default_factory=list)  # the equations being evaluated, to detect cycles


def get_state(block: Block) -> BlockState:
    return block._state


def open_stream(block: Block, variable: str) -> Stream:
    """Return the random stream of `variable`, which each block may use only once."""
    state = block._state
    if variable in state.used_streams:
        raise ValueError(
            f"the stream {variable!r} is drawn twice, which would give the same values; "
            "use another name, or draw it once in a @shared method"
        )
    state.used_streams.append(variable)
    return state.source.get_stream(variable)


def make_read_only[T](values: T) -> T:
    """Return a read-only view of an array, so that `y = self.y0; y += 2` cannot modify y0."""
    if not isinstance(values, np.ndarray):
        return values
    view = values.view()
    view.setflags(write=False)
    return view


def evaluate_equation[B: Block, T](block: B, name: str, equation: Callable[[B], T]) -> T:
    """Call `equation` on the block, and convert a cycle or an exception to a ProcessError that names it."""
    stack = block._state.equation_stack
    if name in stack:
        cycle = " → ".join([*stack[stack.index(name) :], name])
        raise ProcessError(f"{type(block).__name__}.{name} depends on itself: {cycle}")
    stack.append(name)
    try:
        return equation(block)
    except ProcessError, MemoryError:
        raise
    except Exception as error:
        raise ProcessError(f"{type(block).__name__}.{name}: {_describe_equation_error(error)}") from error
    finally:
        stack.pop()


def _describe_equation_error(error: Exception) -> str:
    message = format_error(error)
    # NumPy raises a plain ValueError for these two common mistakes, so only its message identifies them.
    if "truth value of an array" in message:
        return "a column is an array, so it cannot be the condition of an `if`; use np.where(condition, a, b)"
    if "is read-only" in message:
        return "the equation modifies a read-only column or shared value in place; write y = y + 2, not y += 2"
    return message if type(error) is ValueError else f"{type(error).__name__}: {message}"


def get_definition(block: Block, name: str) -> Law | Value:
    """Return what a column's equation returns for this block: a distribution, or the values themselves."""
    state = block._state
    if name not in state.definitions:
        column = state.columns.get(name) or getattr(type(block), name)
        state.definitions[name] = evaluate_equation(block, name, column.equation)
    return state.definitions[name]


def get_distribution(block: Block, name: str) -> Law:
    """Return the distribution that a column is drawn from."""
    definition = get_definition(block, name)
    if not isinstance(definition, Law):
        raise ValueError(f"{name} must return a distribution, such as Bernoulli(0.5); got numeric values")
    return definition


def evaluate_column(block: Block, column: Column) -> Array:
    """Compute a column, and store it as an instance attribute so that later reads skip the descriptor."""
    overrides = block._state.overrides
    if column.name in overrides:
        values = overrides[column.name]
    else:
        definition = get_definition(block, column.name)
        values = evaluate_equation(block, column.name, lambda _: _compute_values(block, column, definition))
        values = make_read_only(values)
    vars(block)[column.name] = values
    return values


def _compute_values(block: Block, column: Column, definition: Law | Value) -> Array:
    """Draw from `definition` if it is a distribution, then validate the values and cast them to the column's type."""
    if isinstance(definition, Law) and column.name in block.copula.columns:
        definition = definition.from_normal(block.copula_normals[column.name])
    elif isinstance(definition, Law):
        definition = block.draw(column.name, definition)
    values = np.asarray(definition)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"the equation must return numbers or a distribution; got {definition!r:.40}")
    if values.ndim == 0:
        values = np.full(block.shape, values)
    unit_count = block._state.source.size
    rows_per_unit = block.design.rows_per_unit
    row_shape = (unit_count,) if rows_per_unit == 1 else (unit_count, rows_per_unit)
    if values.shape not in (block.shape, row_shape):
        expected_shapes = block.shape if row_shape == block.shape else f"{block.shape} or {row_shape}"
        raise ValueError(f"the equation returned shape {values.shape}; expected {expected_shapes}")
    # The cast would silently truncate non-integer values, and so hide an error in the equation.
    if values.dtype.kind == "f" and column.kind != "real" and (values % 1 != 0).any():
        raise ValueError(f"a column of kind {column.kind!r} must have integer values; got non-integers")
    return values.astype(column.dtype, copy=False)


def flatten_column(block: Block, name: str) -> Array:
    """Return a column with one value for each row, as it is stored."""
    values = block[name]
    rows_per_unit = block.design.rows_per_unit
    if values.ndim == 2 or rows_per_unit == 1:
        return values.ravel()
    return values.repeat(rows_per_unit)


def replace_columns[B: Block](block: B, stored_columns: Mapping[str, Array]) -> B:
    """Return a shallow copy of the block whose columns are `stored_columns`, which have one value for each row."""
    result = copy.copy(block)
    result._state = replace(block._state, cache={})
    for name, values in stored_columns.items():
        values_by_unit = values.reshape(block._state.source.size, -1)
        vars(result)[name] = values_by_unit if block[name].ndim == 2 else values_by_unit[:, 0]
    return result
