"""The design of an A/B test with ratio metrics: each user has revenue `y`, and counts of `sessions` and `orders`."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.assignment import build_assignment_term
from dgp_pipeline.checks.assumptions import Assumptions, ConditionalMean
from dgp_pipeline.checks.identities import Identities
from dgp_pipeline.designs.binary import ATE, LIFT, BinaryTreatment
from dgp_pipeline.designs.potential_outcomes import build_observed_outcome
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.estimators.ratio_metrics import CUPED_WITHOUT_NEW_USERS, DELTA_METHOD, MEAN_OF_RATIOS
from dgp_pipeline.model.columns import Column, Role
from dgp_pipeline.model.estimands import Estimand, difference
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.plots.panels import Plot, plot_overlap
from dgp_pipeline.plots.ratio_metrics import plot_revenue_per_session

POTENTIAL_COUNT_COLUMNS = ("sessions0", "sessions1", "orders0", "orders1")


def _get_expected_sessions(block: Block, arm: int) -> Array:
    """Return the mean session count given X if the process defines it, else the drawn count."""
    if block.has(f"mean_sessions{arm}"):
        return block[f"mean_sessions{arm}"]
    return block[f"sessions{arm}"]


def _get_expected_conversion(block: Block, arm: int) -> Array:
    """Return the probability of an order given X if the process defines it, else whether an order was drawn."""
    if block.has(f"conversion{arm}"):
        return block[f"conversion{arm}"]
    return block[f"orders{arm}"] > 0


RATIO = Estimand(
    "ratio",
    "The change in revenue per session, E[y] / E[sessions].",
    lambda y0, y1, sessions0, sessions1: y1 / sessions1 - y0 / sessions0,
    terms=lambda block: (block.y0, block.y1, block.sessions0, block.sessions1),
    expected=lambda block: (
        *LIFT.compute_expected_terms(block),
        _get_expected_sessions(block, 0),
        _get_expected_sessions(block, 1),
    ),
)
CONVERSION = Estimand(
    "conversion",
    "The change in the share of users who order, P(orders > 0).",
    difference,
    terms=lambda block: (block.orders0 > 0, block.orders1 > 0),
    expected=lambda block: (_get_expected_conversion(block, 0), _get_expected_conversion(block, 1)),
)


class RatioMetrics(BinaryTreatment):
    """An A/B test of revenue `y`, with each user's counts of `sessions` and `orders`.

    Besides the columns of `BinaryTreatment`, the process declares `sessions0`, `sessions1`, `orders0` and `orders1`,
    and the design derives `sessions` and `orders`. Its estimands are `ate`, `lift`, `ratio` and `conversion`.

    The process may define the means given X as the shared values `mean_sessions0`, `mean_sessions1`, `conversion0` and
    `conversion1`. They make the true effects more precise, and the certificate tests them too.

    Examples
    --------
    >>> from dgp_pipeline.authoring import RatioMetrics
    >>> design = RatioMetrics()
    >>> list(design.get_required_columns())
    ['d', 'y0', 'y1', 'sessions0', 'sessions1', 'orders0', 'orders1']
    >>> [estimand.name for estimand in design.get_estimands()]
    ['ate', 'lift', 'ratio', 'conversion']
    """

    name = "ratio metrics"

    def get_required_columns(self) -> Mapping[str, Role]:
        return {**super().get_required_columns(), **dict.fromkeys(POTENTIAL_COUNT_COLUMNS, Role.ORACLE)}

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        yield from super().build_derived_columns(declared)
        for name in ("sessions", "orders"):
            potential_counts = [declared[f"{name}0"], declared[f"{name}1"]]
            yield build_observed_outcome(name, f"The user's {name} in the assigned arm.", potential_counts)

    def get_estimands(self) -> Sequence[Estimand]:
        return [ATE, LIFT, RATIO, CONVERSION]

    def build_identities(self, population: Population) -> Identities:
        return super().build_identities(population) | {
            "sessions = sessions1 if d else sessions0": lambda block: (
                block.sessions == np.where(block.d, block.sessions1, block.sessions0)
            ),
            "orders = orders1 if d else orders0": lambda block: (
                block.orders == np.where(block.d, block.orders1, block.orders0)
            ),
            "y0 = 0 if and only if orders0 = 0": lambda block: (block.y0 == 0) == (block.orders0 == 0),
            "y1 = 0 if and only if orders1 = 0": lambda block: (block.y1 == 0) == (block.orders1 == 0),
        }

    def get_assumptions(self, population: Population) -> Assumptions:
        assumptions = super().get_assumptions(population)
        session_means = [
            ConditionalMean(f"mean_sessions{arm}", f"sessions{arm}")
            for arm in (0, 1)
            if population.reference_sample.has(f"mean_sessions{arm}")
        ]
        count_term = build_assignment_term(population, "d", "m", POTENTIAL_COUNT_COLUMNS)
        return dataclasses.replace(
            assumptions, means=[*assumptions.means, *session_means], ignorable=[*assumptions.ignorable, count_term]
        )

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        estimators = super().get_reference_estimators(population)
        del estimators["oracle_ipw"]
        if "y_pre" in population.columns:
            estimators["cuped_without_new_users"] = CUPED_WITHOUT_NEW_USERS
        estimators["mean_of_ratios"] = MEAN_OF_RATIOS
        estimators["delta_method"] = DELTA_METHOD
        return estimators

    def get_plots(self, population: Population) -> Sequence[Plot]:
        return [plot_revenue_per_session if plot is plot_overlap else plot for plot in super().get_plots(population)]
