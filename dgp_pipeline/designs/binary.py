"""The design with one binary treatment, which is ignorable given the covariates."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.assignment import (
    build_assignment_term,
    build_flag_assignment_checks,
    list_ignorability_variables,
)
from dgp_pipeline.checks.assumptions import Assumptions
from dgp_pipeline.checks.check import Check
from dgp_pipeline.checks.identities import (
    Identities,
    build_effect_identities,
    build_flag_probability_identity,
    build_identities_check,
)
from dgp_pipeline.designs.potential_outcomes import (
    build_binary_outcome,
    build_effect_column,
    build_propensity_column,
    create_column_readers,
    find_predictable_effect_column,
    list_conditional_means,
)
from dgp_pipeline.estimators.binary import CUPED, DIFFERENCE_IN_MEANS, ORACLE_AIPW, ORACLE_IPW, REGRESSION_ADJUSTMENT
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.model.columns import Column, Role
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.estimands import Estimand, difference, weighted_difference
from dgp_pipeline.model.evaluation import get_definition
from dgp_pipeline.model.population import Population
from dgp_pipeline.plots.panels import (
    Plot,
    plot_balance,
    plot_effects,
    plot_outcome_by_arm,
    plot_overlap,
    plot_pre_period,
)

# Each tuple holds the per-row values whose means are the formula's arguments: (control, treated), and any weight.
# `terms` has potential outcomes. `expected` has their conditional means, and a difference needs only (0, effect).
ATE = Estimand(
    "ate",
    "The average treatment effect, E[y1 − y0].",
    difference,
    terms=lambda block: (block.y0, block.y1),
    expected=lambda block: (0, block.cate),
)
LIFT = Estimand(
    "lift",
    "The relative effect, E[y1] / E[y0] − 1.",
    lambda control_mean, treated_mean: treated_mean / control_mean - 1,
    terms=lambda block: (block.y0, block.y1),
    expected=lambda block: (block.g0, block.g1) if block.has("g0") and block.has("g1") else (block.y0, block.y1),
)


def build_att(propensity: str) -> Estimand:
    """Build the ATT. Weighting by the column `propensity` gives the same mean as weighting by d, with less variance."""
    return Estimand(
        "att",
        "The average effect on the treated, E[y1 − y0 | d = 1].",
        weighted_difference,
        terms=lambda block: (block[propensity] * block.y0, block[propensity] * block.y1, block[propensity]),
        expected=lambda block: (0, block[propensity] * block.cate, block[propensity]),
        sample=lambda block: (0, block.d * block.cate, block.d),
    )


class BinaryTreatment(Design):
    """One binary treatment of independent users, ignorable given the covariates. This is the default design.

    The process declares `d` as a `Bernoulli`, the potential outcomes `y0` and `y1`, and optionally their conditional
    means `g0` and `g1`. The design derives the outcome `y`, the propensity `m` and the effect `cate`. Its estimands
    are `ate` and `att`.

    Examples
    --------
    >>> from dgp_pipeline.authoring import BinaryTreatment
    >>> design = BinaryTreatment()
    >>> list(design.get_required_columns())
    ['d', 'y0', 'y1']
    >>> [estimand.name for estimand in design.get_estimands()]
    ['ate', 'att']
    """

    name = "binary treatment"
    # The column with the probability from which d is drawn. It is not `m` in a design with a hidden confounder.
    propensity_column = "m"

    def get_required_columns(self) -> Mapping[str, Role]:
        return {"d": Role.TREATMENT, "y0": Role.ORACLE, "y1": Role.ORACLE}

    def get_optional_columns(self) -> Mapping[str, Role]:
        return {"g0": Role.ORACLE, "g1": Role.ORACLE}

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        return [
            build_binary_outcome(declared),
            build_propensity_column("m", "The propensity, P(d = 1 | X).", "d"),
            build_effect_column("cate", 1, declared),
        ]

    def get_estimands(self) -> Sequence[Estimand]:
        return [ATE, build_att(self.propensity_column)]

    def build_identities(self, population: Population) -> Identities:
        """Build the relations between columns that must hold on every row. A subclass adds to them."""
        identities = build_effect_identities(population, {1: "cate"})
        identities["y = y1 if d else y0"] = lambda block: block.y == np.where(block.d == 1, block.y1, block.y0)
        if isinstance(get_definition(population.reference_sample, "d"), Law):
            identities |= build_flag_probability_identity("d", self.propensity_column)
        return identities

    def build_checks(self, population: Population) -> Iterable[Check]:
        return [
            *build_flag_assignment_checks(population, "d", "m"),
            build_identities_check(self.build_identities(population)),
        ]

    def get_assumptions(self, population: Population) -> Assumptions:
        binned_variables = [*list_ignorability_variables(population), self.propensity_column]
        return Assumptions(
            means=list_conditional_means(population, {1: "cate"}),
            ignorable=[build_assignment_term(population, "d", self.propensity_column, binned_variables)],
            covariate_functions=[name for name in ("m", "g0", "g1") if name in population.columns],
            independent_values=create_column_readers("d", "y0"),
        )

    def get_row_effect_column(self, population: Population) -> str | None:
        return find_predictable_effect_column(population)

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        estimators: dict[str, Estimator] = {"difference_in_means": DIFFERENCE_IN_MEANS}
        if population.named(Role.PRE_PERIOD):
            estimators["cuped"] = CUPED
        estimators["regression_adjustment"] = REGRESSION_ADJUSTMENT
        estimators["oracle_ipw"] = ORACLE_IPW
        if {"g0", "g1"} <= population.columns.keys():
            estimators["oracle_aipw"] = ORACLE_AIPW
        return estimators

    def get_plots(self, population: Population) -> Sequence[Plot]:
        plots: list[Plot] = [plot_outcome_by_arm, plot_overlap, plot_balance, plot_effects]
        if population.named(Role.PRE_PERIOD):
            plots.append(plot_pre_period)
        return plots
