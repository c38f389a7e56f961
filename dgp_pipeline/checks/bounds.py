"""The certificate's check that every value is finite and within its column's declared bounds."""

from collections.abc import Callable

import numpy as np

from dgp_pipeline.checks.check import Check, rules
from dgp_pipeline.model.columns import Column, Role
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block

MAX_FLOAT = np.finfo(float).max


def build_bounds_check(population: Population, table: str) -> Check:
    statements = {
        f"the bounds of {column.name} (finite, {column.bounds or 'real'})": _build_bounds_rule(column)
        for column in population.columns.values()
        if column.role is not Role.ID
    }
    return rules(table, "bounds", "Every value is finite, and within its column's bounds.", statements)


def _build_bounds_rule(column: Column) -> Callable[[Block], Array]:
    # A missing bound is the largest finite number, so that infinities and NaN are out of bounds.
    low = -MAX_FLOAT if column.low is None else column.low
    high = MAX_FLOAT if column.high is None else column.high
    if column.categories:
        low, high = 0, len(column.categories) - 1

    def is_within_bounds(block: Block) -> Array:
        values = block[column.name]
        is_valid = (low <= values) & (values <= high)
        if column.nullable:
            is_valid |= np.isnan(values)
        return np.asarray(is_valid)

    return is_within_bounds
