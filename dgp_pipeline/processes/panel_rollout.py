"""Staggered adoption over eight periods.

P(G | X) ∝ exp(s·w·b + c)
y0 = μ + 3A + (0.5 + trend_gap·premium + trend_violation·1{G > 0})·t + 3η_t        η is AR(1) with coefficient 0.5
y  = y0 + d·2·e·h·k_G·(1 + effect_growth·(t − G))

b and h are the purchase and response scores of `Users`, μ is its baseline outcome, and A is standard normal.
s is `selection_strength` and e is `effect_scale`. `COHORTS` has w, c and k for each first treated period G.
"""

import math
from typing import NamedTuple

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Check,
    Choice,
    Law,
    Normal,
    Params,
    Population,
    Role,
    Rollout,
    Scenario,
    Term,
    column,
    follows,
    param,
    shared,
    within_bins,
)
from dgp_pipeline.model.process import Block
from dgp_pipeline.processes.users import Users, define_effect_scale, define_selection_strength


class Cohort(NamedTuple):
    selection_weight: float  # w
    intercept: float  # c
    effect_multiplier: float  # k


PERIOD_COUNT = 8
# Keyed by G, the first treated period. G = 0 means never treated.
COHORTS = {0: Cohort(0, 0, 0), 3: Cohort(1, -0.4, 1.5), 5: Cohort(0.5, -0.2, 1), 7: Cohort(0.25, -0.1, 0.5)}
AR_COEFFICIENT = 0.5


class RolloutParams(Params):
    selection_strength: float = define_selection_strength()
    trend_gap: float = param(0.0, "The extra slope of y0 per period for premium users, who adopt earlier.", -5, 5)
    trend_violation: float = param(0.0, "The extra slope of y0 per period for all users who are ever treated.", -5, 5)
    effect_growth: float = param(
        0.5, "The growth of the effect per period after adoption, relative to its initial value.", -1, 2
    )
    effect_scale: float = define_effect_scale()


class PanelRollout(Users[RolloutParams]):
    """A rollout to three cohorts over eight periods, with effects that differ between cohorts and over time."""

    name = "panel_rollout"
    design = Rollout(PERIOD_COUNT, cohorts=[first_period for first_period in COHORTS if first_period])
    defaults = RolloutParams()
    default_rows = 40_000
    scenarios = (
        Scenario("rollout_no_effect", "No effect, and cohorts whose outcome levels differ.", {"effect_scale": 0}),
        Scenario("rollout_conditional_trends", "Trends are parallel only given the covariates.", {"trend_gap": 3}),
        Scenario(
            "rollout_broken_trends", "Trends are not parallel, even given the covariates.", {"trend_violation": 0.25}
        ),
    )

    @column(Role.COHORT, "count", "The first treated period: 3, 5 or 7, or 0 if never treated.", high=max(COHORTS))
    def first_treated(self) -> Law:
        weights = [
            np.exp(self.p.selection_strength * cohort.selection_weight * self.purchase_score + cohort.intercept)
            for cohort in COHORTS.values()
        ]
        total_weight = sum(weights)
        return Choice([weight / total_weight for weight in weights], tuple(COHORTS))

    @shared
    def trend(self) -> Array:
        """The slope of y0 per period."""
        premium_slope = self.p.trend_gap * self.premium_user
        adopter_slope = self.p.trend_violation * (self.first_treated > 0)
        return np.asarray(0.5 + premium_slope + adopter_slope)

    @shared
    def shocks(self) -> Array:
        """η, a stationary AR(1) series with variance 1 for each user."""
        eta = self.draw("shocks", Normal(), per_unit=PERIOD_COUNT)
        for t in range(1, PERIOD_COUNT):
            eta[:, t] = AR_COEFFICIENT * eta[:, t - 1] + math.sqrt(1 - AR_COEFFICIENT**2) * eta[:, t]
        return eta

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self) -> Array:
        level = self.baseline_outcome + self.draw("level", Normal(0, 3))
        return np.asarray(level[:, None] + self.trend[:, None] * self.period + 3 * self.shocks)

    @column(Role.ORACLE, "real", "The row's effect, which is 0 where d = 0.")
    def cate(self) -> Array:
        cohort_multiplier = sum(
            (self.first_treated == first_period) * cohort.effect_multiplier for first_period, cohort in COHORTS.items()
        )
        initial_effect = 2 * self.p.effect_scale * self.response_score * cohort_multiplier
        periods_since_adoption = self.period - self.first_treated[:, None]
        return np.asarray(self.d * initial_effect[:, None] * (1 + self.p.effect_growth * periods_since_adoption))

    @classmethod
    def checks(cls, population: Population[RolloutParams]) -> list[Check]:
        bin_columns = ["first_treated", "premium_user"]
        terms = follows(
            population,
            "y0 in period 1",
            lambda block: Normal(block.baseline_outcome + block.trend, 3 * math.sqrt(2)),
            bin_columns,
            lambda block: block.y0[:, 0],
        )
        for period in range(1, PERIOD_COUNT):
            terms += _build_change_terms(population, period, period + 1, bin_columns)
        terms += _build_change_terms(population, 1, PERIOD_COUNT, bin_columns)
        description = (
            "In every cohort, the initial value and the changes of y0 follow their distributions, "
            "so trends differ only by trend_gap and trend_violation."
        )
        return [within_bins(population, "oracle", "trends", description, terms)]


def _build_change_terms(
    population: Population[RolloutParams], start: int, end: int, bin_columns: list[str]
) -> list[Term]:
    """Return the terms that test the distribution of the change in y0 from period `start` to period `end`."""
    params = population.params
    change_std = 3 * math.sqrt(2 * (1 - AR_COEFFICIENT ** (end - start)))

    def build_distribution(block: Block) -> Law:
        # The slope is computed from the parameters, not read from `trend`, so that an error in `trend` fails the check.
        slope = 0.5 + params.trend_gap * block.premium_user + params.trend_violation * (block.first_treated > 0)
        return Normal(slope * (end - start), change_std)

    return follows(
        population,
        f"the change of y0 from period {start} to {end}",
        build_distribution,
        bin_columns,
        lambda block: block.y0[:, end - 1] - block.y0[:, start - 1],
    )
