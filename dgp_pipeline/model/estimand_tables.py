"""Lookup tables from the names of numbered estimands, such as `ate_2` and `att_g3_t5`, to their definitions.

A design declares its estimands from a table, and its reference estimators look a name up in the same table.
"""

from collections.abc import Iterable
from typing import NamedTuple


class Cell(NamedTuple):
    """The rows of one cohort in one period in which it is treated. Periods are numbered from 1."""

    cohort: int  # the first treated period
    period: int

    @property
    def event_time(self) -> int:
        """The number of periods since adoption."""
        return self.period - self.cohort


class CellAverage(NamedTuple):
    """A rollout's estimand: the average effect over the rows of `cells`."""

    description: str
    cells: list[Cell]


def build_arm_table(arm_count: int) -> dict[str, int]:
    """Return the arm that each estimand of a multi-arm design compares with arm 0, by the estimand's name."""
    return {f"ate_{arm}": arm for arm in range(1, arm_count)}


def build_cell_table(cohorts: Iterable[int], period_count: int) -> dict[str, CellAverage]:
    """Return a rollout's estimands by name: the overall ATT, one for each event time, and one for each cell."""
    cells = [Cell(cohort, period) for cohort in cohorts for period in range(cohort, period_count + 1)]
    table = {"att": CellAverage("The average effect over all treated rows.", cells)}
    for event_time in sorted({cell.event_time for cell in cells}):
        table[f"att_event_{event_time}"] = CellAverage(
            f"The average effect {event_time} periods after adoption.",
            [cell for cell in cells if cell.event_time == event_time],
        )
    for cell in cells:
        table[f"att_g{cell.cohort}_t{cell.period}"] = CellAverage(
            f"The average effect in period {cell.period} on those first treated in period {cell.cohort}.", [cell]
        )
    return table
