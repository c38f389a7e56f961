"""Checks that treatment is assigned with the probabilities that the process states."""

from collections.abc import Sequence

import numpy as np

from dgp_pipeline.checks.binning import Term, within_bins
from dgp_pipeline.checks.check import Check, Comparisons, compare_shares
from dgp_pipeline.checks.covariates import build_distribution_terms
from dgp_pipeline.model.columns import Role
from dgp_pipeline.model.distributions import Bernoulli, Categorical
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.evaluation import get_definition
from dgp_pipeline.model.lineage import get_lineage
from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.tail_bounds import BERNOULLI

TABLE = "treatment"
TREATMENT_RATE = "treatment_rate"  # the name of a check, and of the calibrated constant that is its expected value


def get_flag_probability(block: Block, flag_column: str) -> Value:
    """Return the probability with which `flag_column` is drawn as 1."""
    definition = get_definition(block, flag_column)
    if not isinstance(definition, Bernoulli):
        raise ValueError(
            f"{flag_column} must return a Bernoulli distribution, such as Bernoulli(0.5), so that its probability is "
            f"known; got {type(definition).__name__}"
        )
    return definition.mean


def get_arm_probability(block: Block, arm: int) -> Value:
    """Return the probability with which the column `d` is drawn as `arm`."""
    definition = get_definition(block, "d")
    if not isinstance(definition, Categorical):
        raise ValueError(
            "d must return a Categorical distribution, so that each arm's probability is known; "
            f"got {type(definition).__name__}"
        )
    return definition.shares[arm]


def list_ignorability_variables(population: Population, arm_count: int = 2) -> list[str]:
    """Return the values that assignment must be independent of, given its probability, as entries of `Term.within`."""
    outcomes = [f"y{arm}" for arm in range(arm_count)]
    residuals = [f"y{arm} − g{arm}" for arm in range(arm_count) if f"g{arm}" in population.columns]
    effects = [f"{outcome} − y0" for outcome in outcomes[1:]]
    latents = get_lineage(population).latents
    return [*outcomes, *residuals, *effects, *latents, *population.named(Role.PRE_PERIOD)]


def build_assignment_term(
    population: Population, flag_column: str, probability_column: str, within: Sequence[str]
) -> Term:
    """Build the term for "the mean of `flag_column` is `probability_column`, in bins of each value in `within`"."""
    aggregate = population.design.aggregate_by_assignment_unit
    constant_probability = _find_constant_value(population, probability_column)

    def read_flags_and_probabilities(block: Block) -> tuple[Array, Value]:
        flags = aggregate(block[flag_column])
        probabilities = block[probability_column]  # read even if constant, so that a failure names this equation
        if constant_probability is not None:
            return flags, constant_probability  # faster, because a scalar needs no sum for each bin
        return flags, aggregate(probabilities)

    return Term(f"mean of {flag_column} against {probability_column}", read_flags_and_probabilities, BERNOULLI, within)


def build_flag_assignment_checks(population: Population, flag_column: str, probability_column: str) -> list[Check]:
    """Build the checks of a binary assignment: its overall rate, and its rate within bins of each confounder."""
    rate_check = _build_rate_check(population, flag_column, probability_column)
    if _find_constant_value(population, probability_column) is None:
        name = "propensity"
        description = f"{flag_column} follows its propensity, within bins of each confounder."
    else:
        name = "balance"
        description = f"The share with {flag_column} = 1 is the same within bins of each confounder."
    confounders = population.named(Role.CONFOUNDER)
    term = build_assignment_term(population, flag_column, probability_column, confounders)
    return [rate_check, within_bins(population, TABLE, name, description, [term])]


def build_categorical_assignment_check(population: Population, column: str, description: str) -> Check:
    """Build the check that an arm or cohort `column` follows its distribution within bins of each confounder."""
    terms = build_distribution_terms(population, column, population.named(Role.CONFOUNDER))
    return within_bins(population, TABLE, "propensity", description, terms)


def _build_rate_check(population: Population, flag_column: str, probability_column: str) -> Check:
    aggregate = population.design.aggregate_by_assignment_unit
    rate = _compute_population_rate(population, flag_column, probability_column)
    label = "treated share" if flag_column == "d" else f"share with {flag_column} = 1"

    def count_flags(block: Block) -> Array:
        flags = aggregate(block[flag_column])
        return np.array([flags.size, flags.sum()])

    def compare_rate(counts: Array, alpha: float) -> Comparisons:
        unit_count, flagged_count = counts
        return compare_shares([label], np.array([flagged_count]), unit_count, rate.value, alpha, rate.margin)

    description = f"The share with {flag_column} = 1 equals the population's rate."
    return Check(TABLE, TREATMENT_RATE, description, count_flags, compare_rate)


def _compute_population_rate(population: Population, flag_column: str, probability_column: str) -> Estimate:
    """Return the mean of `probability_column`. It is integrated only if it is neither constant nor calibrated."""
    constant_probability = _find_constant_value(population, probability_column)
    if constant_probability is not None:
        return Estimate(constant_probability, 0.0)
    if flag_column == "d" and TREATMENT_RATE in population.constants:
        return population.constants[TREATMENT_RATE]
    (replicate_means,) = population.means(lambda block: [block[probability_column]])
    return Estimate.from_replicates(replicate_means)


def _find_constant_value(population: Population, column: str) -> float | None:
    """Return the value of `column` if it is the same throughout the reference sample, else None."""
    values = population.reference_sample[column]
    return float(values.flat[0]) if values.min() == values.max() else None
