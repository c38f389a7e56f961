"""The design of a staggered rollout: a panel in which each user is treated from the period `first_treated` on."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.assignment import build_categorical_assignment_check
from dgp_pipeline.checks.assumptions import Assumptions
from dgp_pipeline.checks.check import Check, close
from dgp_pipeline.checks.identities import Identities, build_identities_check
from dgp_pipeline.designs.potential_outcomes import create_column_readers
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.estimators.rollout import CALLAWAY_SANTANNA, CALLAWAY_SANTANNA_ADJUSTED, TWO_WAY_FIXED_EFFECTS
from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.estimand_tables import Cell, CellAverage, build_cell_table
from dgp_pipeline.model.estimands import Estimand, weighted_difference
from dgp_pipeline.model.evaluation import get_definition, get_state
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.plots.panels import Plot
from dgp_pipeline.plots.rollout import plot_cohort_means, plot_event_study


def _build_estimand(name: str, average: CellAverage) -> Estimand:
    def sum_cells(block: Block, column_name: str | None) -> Array:
        first, *others = (_select_cell(block, cell, column_name) for cell in average.cells)
        return sum(others, start=first)

    def count_rows(block: Block) -> Array:
        return sum_cells(block, None)

    return Estimand(
        name,
        average.description,
        weighted_difference,
        terms=lambda block: (sum_cells(block, "y0"), sum_cells(block, "y"), count_rows(block)),
        expected=lambda block: (0, sum_cells(block, "cate"), count_rows(block)),
    )


def _select_cell(block: Block, cell: Cell, column_name: str | None) -> Array:
    """Return each user's value in `cell` (1 if `column_name` is None), or 0 for a user of another cohort."""
    cache = get_state(block).cache  # each cell is part of three estimands
    key = ("cell", column_name, cell)
    if key not in cache:
        in_cohort = block.first_treated == cell.cohort
        cache[key] = in_cohort * (1.0 if column_name is None else block[column_name][:, cell.period - 1])
    values: Array = cache[key]
    return values


class Rollout(Design):
    """Staggered adoption: each user is observed in every period, and is treated from the period `first_treated` on.

    The process declares `first_treated`, which is 0 for a user who is never treated. It also declares `y0` and the
    effect `cate`, as arrays with a row for each user and a column for each period. The design derives `period`, `d` and
    `y`. Its estimands are `att`, `att_event_K` for K periods after adoption, and `att_gG_tT` for cohort G in period T.

    Parameters
    ----------
    periods : int
        The number of periods, which are numbered from 1.
    cohorts : sequence of int
        The periods in which treatment can start.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Rollout
    >>> design = Rollout(periods=3, cohorts=(2, 3))
    >>> [estimand.name for estimand in design.get_estimands()]
    ['att', 'att_event_0', 'att_event_1', 'att_g2_t2', 'att_g2_t3', 'att_g3_t3']
    """

    name = "staggered rollout"
    row_description = "user and period"

    def __init__(self, periods: int, cohorts: Sequence[int]) -> None:
        self.rows_per_unit = periods
        self.cohorts = tuple(cohorts)

    def get_required_columns(self) -> Mapping[str, Role]:
        return {"first_treated": Role.COHORT, "y0": Role.ORACLE, "cate": Role.ORACLE}

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        period_count = self.rows_per_unit

        def compute_periods(block: Block) -> Array:
            return np.tile(np.arange(1, period_count + 1, dtype=np.int32), (get_state(block).source.size, 1))

        declare_period = column(Role.PERIOD, "count", "The period, numbered from 1.", high=period_count, name="period")
        return [
            declare_period(compute_periods),
            column(Role.TREATMENT, "flag", "1 from the period first_treated on.", name="d")(_compute_treatment),
            column(Role.OUTCOME, "real", "The outcome, y0 + cate.", name="y")(lambda block: block.y0 + block.cate),
        ]

    def get_estimands(self) -> Sequence[Estimand]:
        table = build_cell_table(self.cohorts, self.rows_per_unit)
        return [_build_estimand(name, average) for name, average in table.items()]

    def build_checks(self, population: Population) -> Iterable[Check]:
        if isinstance(get_definition(population.reference_sample, "first_treated"), Law):
            description = "Each cohort's share equals its probability, within bins of each confounder."
            yield build_categorical_assignment_check(population, "first_treated", description)
        identities: Identities = {
            "first_treated is 0 or one of the cohorts": lambda block: np.isin(block.first_treated, (0, *self.cohorts)),
            "d = 1 from first_treated on": lambda block: block.d == _compute_treatment(block),
            "cate = 0 where d = 0": lambda block: (block.d == 1) | (block.cate == 0),
            "y = y0 + cate": lambda block: close(block.y, block.y0 + block.cate),
        }
        yield build_identities_check(identities)

    def get_assumptions(self, population: Population) -> Assumptions:
        # Parallel trends are not assumed: they depend on a process's parameters, so the process checks them.
        return Assumptions(
            means=[],
            ignorable=[],
            covariate_functions=[],
            independent_values=create_column_readers("first_treated", "y0"),
        )

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        return {
            "two_way_fixed_effects": TWO_WAY_FIXED_EFFECTS,
            "callaway_santanna": CALLAWAY_SANTANNA,
            "callaway_santanna_adjusted": CALLAWAY_SANTANNA_ADJUSTED,
        }

    def get_plots(self, population: Population) -> Sequence[Plot]:
        return [plot_cohort_means, plot_event_study]


def _compute_treatment(block: Block) -> Array:
    first_treated = block.first_treated[:, None]
    return np.asarray((first_treated > 0) & (block.period >= first_treated))
