"""Columns and assumptions of the designs that have a potential outcome for each arm.

Arm k has the potential outcome `yk` and, optionally, its conditional mean `gk` = E[yk | X]. Arm 0 is the control.
"""

import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.assignment import get_flag_probability
from dgp_pipeline.checks.assumptions import ConditionalMean
from dgp_pipeline.checks.structural import find_unobserved_dependencies
from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block


def build_observed_outcome(name: str, description: str, potential_outcomes: Sequence[Column]) -> Column:
    """Build the column that holds each user's potential outcome in the assigned arm, with bounds that span all arms."""
    names = [outcome.name for outcome in potential_outcomes]
    kinds = {outcome.kind for outcome in potential_outcomes}
    lows = [outcome.low for outcome in potential_outcomes if outcome.low is not None]
    highs = [outcome.high for outcome in potential_outcomes if outcome.high is not None]
    declare_column = column(
        Role.OUTCOME,
        kinds.pop() if len(kinds) == 1 else "real",
        description,
        low=min(lows) if len(lows) == len(names) else None,
        high=max(highs) if len(highs) == len(names) else None,
        name=name,
    )
    return declare_column(lambda block: select_by_arm(block, names))


def build_binary_outcome(declared: Mapping[str, Column]) -> Column:
    """Build the observed outcome `y` of a design with two arms."""
    return build_observed_outcome("y", "The outcome: y1 if treated, else y0.", [declared["y0"], declared["y1"]])


def select_by_arm(block: Block, names: Sequence[str]) -> Array:
    """Return, for each row, the value of the column `names[d]`."""
    values = block[names[0]]
    for arm, name in enumerate(names[1:], start=1):
        values = np.where(block.d == arm, block[name], values)
    return values


def build_propensity_column(name: str, description: str, flag_column: str) -> Column:
    """Build the oracle column that holds the probability with which `flag_column` is drawn."""
    declare_column = column(Role.ORACLE, "real", description, low=0, high=1, name=name)
    return declare_column(lambda block: get_flag_probability(block, flag_column))


def build_effect_column(name: str, arm: int, declared: Mapping[str, Column]) -> Column:
    """Build the effect of `arm`: the difference of conditional means if both are declared, else of outcomes."""
    if {"g0", f"g{arm}"} <= declared.keys():
        description = f"The conditional average treatment effect, g{arm} − g0."
        return column(Role.ORACLE, "real", description, name=name)(lambda block: block[f"g{arm}"] - block.g0)
    description = f"The individual treatment effect, y{arm} − y0."
    return column(Role.ORACLE, "real", description, name=name)(lambda block: block[f"y{arm}"].astype(float) - block.y0)


def list_conditional_means(population: Population, effect_columns: Mapping[int, str]) -> list[ConditionalMean]:
    """Return the assumptions that each declared `gk` is the mean of `yk`, and each arm's effect that of `yk − y0`."""
    arms = [0, *effect_columns]
    outcome_means = [ConditionalMean(f"g{arm}", f"y{arm}") for arm in arms if f"g{arm}" in population.columns]
    effect_means = [ConditionalMean(name, f"y{arm}", "y0") for arm, name in effect_columns.items()]
    return outcome_means + effect_means


def find_predictable_effect_column(population: Population) -> str | None:
    """Return "cate" if it is a function of the covariates, else None. Without g0 and g1 it may contain noise."""
    return None if find_unobserved_dependencies(population, ["cate"]) else "cate"


def create_column_readers(*names: str) -> dict[str, Callable[[Block], Array]]:
    """Return, by name, a function that reads each column from a block."""
    return {name: operator.itemgetter(name) for name in names}
