"""The design with a binary instrument: an offer `z` of a treatment `d` that users choose for unobserved reasons."""

import functools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.assignment import (
    build_assignment_term,
    build_flag_assignment_checks,
    list_ignorability_variables,
)
from dgp_pipeline.checks.assumptions import Assumptions, ConditionalMean
from dgp_pipeline.checks.check import Check
from dgp_pipeline.checks.identities import (
    Identities,
    build_effect_identities,
    build_flag_probability_identity,
    build_identities_check,
)
from dgp_pipeline.designs.binary import ATE
from dgp_pipeline.designs.potential_outcomes import (
    build_binary_outcome,
    build_effect_column,
    build_propensity_column,
    create_column_readers,
    find_predictable_effect_column,
    list_conditional_means,
)
from dgp_pipeline.estimators.binary import REGRESSION_ADJUSTMENT
from dgp_pipeline.estimators.instrument import AIPW, ORACLE_IPW, WALD
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.estimands import Estimand, difference, weighted_difference
from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.plots.instrument import plot_effect_by_compliance_type, plot_first_stage
from dgp_pipeline.plots.panels import Plot, plot_balance, plot_outcome_by_arm, plot_overlap


def _compute_weighted_terms(block: Block, weight: Array) -> tuple[Array, Array, Array]:
    """Return the terms of `weighted_difference` for the average effect under `weight`."""
    return weight * block.y0, weight * block.y1, weight


def _compute_complier_terms(block: Block) -> tuple[Array, Array, Array]:
    return _compute_weighted_terms(block, block.d1 - block.d0)


def _compute_expected_terms(block: Block, d0_weight: Value, d1_weight: Value) -> tuple[Value, Value, Value]:
    """Return the terms for the weight d0_weight·d0 + d1_weight·d1, as means given X if the process defines those."""
    if not all(block.has(name) for name in ("uptake0", "uptake1", "gain0", "gain1")):
        return _compute_weighted_terms(block, d0_weight * block.d0 + d1_weight * block.d1)
    gain = d0_weight * block.gain0 + d1_weight * block.gain1
    uptake = d0_weight * block.uptake0 + d1_weight * block.uptake1
    return 0, gain, uptake


LATE = Estimand(
    "late",
    "The average effect on compliers, who take the treatment only if it is offered.",
    weighted_difference,
    terms=_compute_complier_terms,
    expected=lambda block: _compute_expected_terms(block, d0_weight=-1, d1_weight=1),
    sample=_compute_complier_terms,
)
# The ITT is the LATE's numerator, so it omits the third term, the share of compliers.
ITT = Estimand(
    "itt",
    "The average effect of the offer, taken up or not.",
    difference,
    terms=lambda block: _compute_complier_terms(block)[:2],
    expected=lambda block: LATE.compute_expected_terms(block)[:2],
    sample=lambda block: _compute_complier_terms(block)[:2],
)
ATT = Estimand(
    "att",
    "The average effect on those who take the treatment, E[y1 − y0 | d = 1].",
    weighted_difference,
    terms=lambda block: _compute_weighted_terms(block, block.d),
    expected=lambda block: _compute_expected_terms(block, d0_weight=1 - block.m_z, d1_weight=block.m_z),
    sample=lambda block: _compute_weighted_terms(block, block.d),
)


class Instrument(Design):
    """An offer `z` that is ignorable given the covariates, and a treatment `d` that is not.

    The process declares `z` as a `Bernoulli`, the treatments `d0` and `d1` that a user takes without and with an offer,
    and `y0` and `y1`. The design derives `d`, `y`, the offer's probability `m_z`, and `cate`. Its estimands are `late`,
    `itt`, `ate` and `att`.

    The process may also declare `m`, `g0` and `g1`. The true effects are more precise if it defines the shared values
    `uptake0` = E[d0 | X] and `gain0` = E[(y1 − y0)·d0 | X], and `uptake1` and `gain1` likewise for `d1`.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Instrument
    >>> design = Instrument()
    >>> list(design.get_required_columns())
    ['z', 'd0', 'd1', 'y0', 'y1']
    >>> [estimand.name for estimand in design.get_estimands()]
    ['late', 'itt', 'ate', 'att']
    """

    name = "instrument"

    def get_required_columns(self) -> Mapping[str, Role]:
        return {"z": Role.INSTRUMENT, **dict.fromkeys(["d0", "d1", "y0", "y1"], Role.ORACLE)}

    def get_optional_columns(self) -> Mapping[str, Role]:
        return dict.fromkeys(["m", "g0", "g1"], Role.ORACLE)

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        description = "1 if the user took the treatment: d1 if offered, else d0."
        return [
            column(Role.TREATMENT, "flag", description, name="d")(_select_treatment),
            build_binary_outcome(declared),
            build_propensity_column("m_z", "The probability of an offer, P(z = 1 | X).", "z"),
            build_effect_column("cate", 1, declared),
        ]

    def get_estimands(self) -> Sequence[Estimand]:
        return [LATE, ITT, ATE, ATT]

    def build_checks(self, population: Population) -> Iterable[Check]:
        identities: Identities = {
            **build_effect_identities(population, {1: "cate"}),
            "d0 ≤ d1 (no defiers)": lambda block: block.d0 <= block.d1,
            "d = d1 if z else d0": lambda block: block.d == _select_treatment(block),
            "y = y1 if d else y0": lambda block: block.y == np.where(block.d, block.y1, block.y0),
            **build_flag_probability_identity("z", "m_z"),
        }
        return [*build_flag_assignment_checks(population, "z", "m_z"), build_identities_check(identities)]

    def get_assumptions(self, population: Population) -> Assumptions:
        means = list_conditional_means(population, {1: "cate"})
        for mean, treatment in (("uptake0", "d0"), ("uptake1", "d1"), ("m", "d")):
            if population.reference_sample.has(mean):
                means.append(ConditionalMean(mean, treatment))
        # These include the potential outcomes, so they test the exclusion restriction too.
        binned_variables = [*list_ignorability_variables(population), "d0", "d1"]
        return Assumptions(
            means=means,
            ignorable=[build_assignment_term(population, "z", "m_z", binned_variables)],
            covariate_functions=[name for name in ("m_z", *self.get_optional_columns()) if name in population.columns],
            independent_values=create_column_readers("z", "d", "y0"),
        )

    def get_row_effect_column(self, population: Population) -> str | None:
        return find_predictable_effect_column(population)

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        return {"regression_adjustment": REGRESSION_ADJUSTMENT, "wald": WALD, "aipw": AIPW, "oracle_ipw": ORACLE_IPW}

    def get_plots(self, population: Population) -> Sequence[Plot]:
        return [
            plot_first_stage,
            plot_effect_by_compliance_type,
            plot_outcome_by_arm,
            functools.partial(plot_overlap, column="m_z"),
            plot_balance,
        ]


def _select_treatment(block: Block) -> Array:
    return np.where(block.z, block.d1, block.d0)
