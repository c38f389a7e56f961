"""The check of identities: exact relations between columns that must hold on every row."""

from collections.abc import Callable, Mapping

from dgp_pipeline.checks.assignment import get_arm_probability, get_flag_probability
from dgp_pipeline.checks.check import Check, close, rules
from dgp_pipeline.model.columns import ORACLE
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block

type Identity = Callable[[Block], Array]  # returns the mask of rows on which the identity holds
type Identities = dict[str, Identity]  # by the statement that a failure reports


def build_identities_check(identities: Identities) -> Check:
    description = (
        "On every row, the oracle columns agree with each other, with the observed outcome and with the distribution "
        "of treatment."
    )
    return rules(ORACLE, "identities", description, identities)


def build_effect_identities(population: Population, effect_columns: Mapping[int, str]) -> Identities:
    """Build "effect = g{arm} − g0" for each arm in `effect_columns`, where the process declares both means."""

    def build_identity(effect_column: str, mean_column: str) -> Identity:
        return lambda block: close(block[effect_column], block[mean_column] - block.g0)

    return {
        f"{effect_column} = g{arm} − g0": build_identity(effect_column, f"g{arm}")
        for arm, effect_column in effect_columns.items()
        if {"g0", f"g{arm}"} <= population.columns.keys()
    }


def build_flag_probability_identity(flag_column: str, probability_column: str) -> Identities:
    """Build the identity that `probability_column` holds the probability with which `flag_column` is drawn."""

    def compare_probabilities(block: Block) -> Array:
        return close(block[probability_column], get_flag_probability(block, flag_column))

    return {f"{probability_column} = the probability of {flag_column}": compare_probabilities}


def build_arm_probability_identity(arm: int) -> Identities:
    """Build the identity that the column m{arm} holds the probability with which `d` is drawn as `arm`."""

    def compare_probabilities(block: Block) -> Array:
        return close(block[f"m{arm}"], get_arm_probability(block, arm))

    return {f"m{arm} = the probability of d = {arm}": compare_probabilities}
