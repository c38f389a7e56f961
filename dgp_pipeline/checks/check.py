"""Checks, their results, and suites of checks that share one false-alarm rate.

A check measures a statistic on each block, merges the statistics, and compares the total with its expected value.
Memory is therefore constant in the row count, and any worker can measure any range of rows.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from dgp_pipeline.errors import InputError
from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.tail_bounds import BERNOULLI, ROUNDING, compute_bernstein_bound

# The probability that any check fails on a correct seed. It is split evenly over checks, then over their comparisons.
FALSE_ALARM_RATE = 1e-6

Verdict = Literal["passed", "failed", "too few rows"]
type CheckKey = tuple[str, str]  # the table and the name of a check
CheckStatistics = dict[CheckKey, object]

# A list of checks mixes statistic types, so a bare `Check` accepts every one.
Statistic = TypeVar("Statistic", default=Any)
# A check is only run on blocks of the process that built it. Declaring the input covariant lets a function that is
# annotated with that process's class be used where a `Block` is expected; inferred variance would reject it.
Input_co = TypeVar("Input_co", covariant=True, default=Block)

# What a comparison tests: the names of columns and shared values, or a function that reads them from a block.
type Subject[B = Block] = Sequence[str] | Callable[[B], object]


def widen_input[B: Block, T](function: Callable[[B], T]) -> Callable[[Any], T]:
    """Return `function` unchanged, typed to accept a block whose process class is known only at run time."""
    return function


@dataclass(frozen=True)
class Comparisons:
    """The observed values of a check, each with its expected value and tolerance.

    Parameters
    ----------
    labels : sequence of str
        A description of each comparison.
    value : Array
        The observed value of each comparison. NaN fails, unless the tolerance is infinite.
    expected : Array or float
        The expected values.
    tolerance : Array or float
        The largest absolute differences that pass.
    decisive : Array or bool, default True
        Whether each comparison has enough rows to be informative. If none has, and none fails, the verdict is
        "too few rows".

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Comparisons
    >>> Comparisons(["mean of y"], np.array([0.02]), expected=0.0, tolerance=0.05).labels
    ['mean of y']
    """

    labels: Sequence[str]
    value: Array
    expected: Value
    tolerance: Value
    decisive: Array | bool = True


@dataclass(frozen=True)
class CheckResult:
    """A check's verdict, with the comparison that came closest to failing. The field names are stored keys."""

    table: str
    name: str
    verdict: Verdict
    value: float | None
    expected: float | None
    tolerance: float | None
    compared: str  # the label of that comparison
    comparisons: int  # how many comparisons the check made

    @property
    def failed(self) -> bool:
        return self.verdict == "failed"

    @property
    def tolerance_ratio(self) -> float:
        """The absolute deviation from the expected value, divided by the tolerance."""
        if self.value is None or self.expected is None or not self.tolerance:
            return 0.0
        return abs(self.value - self.expected) / self.tolerance

    @property
    def comparison_values(self) -> dict[str, float | None]:
        return {"value": self.value, "expected": self.expected, "tolerance": self.tolerance}

    @property
    def comparison_text(self) -> str:
        value, expected, tolerance = map(_format_number, self.comparison_values.values())
        return f"{self.compared}: {value}, expected {expected} ± {tolerance}"

    def __str__(self) -> str:
        return f"{self.table}/{self.name} ({self.comparison_text})"


def _format_number(number: float | None) -> str:
    return "n/a" if number is None else f"{number:.4g}"


@dataclass(frozen=True)
class Check(Generic[Statistic, Input_co]):
    """A test of one table, measured block by block.

    Parameters
    ----------
    table : str
        The table that the result is reported under.
    name : str
        The check's name, which is unique within the table.
    description : str
        One sentence that states what must hold.
    measure : callable
        Returns the statistic of one block.
    compare : callable
        Returns `Comparisons`, given the merged statistic of all blocks and the check's false-alarm rate.
    merge : callable, default operator.add
        Combines two statistics.
    subjects : mapping, optional
        For a comparison's label, the columns that it tests, or a function that reads them from a block. A failed
        certificate names their equations. The default is the columns that `measure` reads.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Check, compare_shares
    >>> check = Check(
    ...     "treatment",
    ...     "even_split",
    ...     "Half of the users are treated.",
    ...     measure=lambda block: np.array([block.d.size, block.d.sum()]),
    ...     compare=lambda total, alpha: compare_shares(["treated share"], total[1:], total[0], 0.5, alpha),
    ... )
    >>> check.evaluate_statistic(np.array([10_000, 6_000]), alpha=1e-6).verdict
    'failed'
    """

    table: str
    name: str
    description: str
    measure: Callable[[Input_co], Statistic]
    compare: Callable[[Statistic, float], Comparisons]
    merge: Callable[[Statistic, Statistic], Statistic] = operator.add
    subjects: Mapping[str, Subject[Input_co]] = field(default_factory=dict, kw_only=True, compare=False, repr=False)

    @property
    def key(self) -> CheckKey:
        return self.table, self.name

    def evaluate_statistic(self, total: Statistic, alpha: float) -> CheckResult:
        """Return the verdict on the merged statistic `total`, at the false-alarm rate `alpha`."""
        with np.errstate(all="ignore"):
            comparisons = self.compare(total, alpha)
            value = comparisons.value
            expected = np.full(len(value), comparisons.expected)
            tolerance = np.full(len(value), comparisons.tolerance)
            decisive = np.full(len(value), comparisons.decisive)
            deviation = np.abs(value - expected)
            failed = ~(deviation <= tolerance) & (tolerance != np.inf)  # negated, so that NaN fails
            tolerance_ratio = np.fmin(deviation / (tolerance + 1e-300), np.inf)  # fmin maps NaN to infinity

        verdict: Verdict
        if failed.any():
            verdict = "failed"
        elif decisive.any():
            verdict = "passed"
        else:
            verdict = "too few rows"
        candidates = failed if verdict == "failed" else decisive
        worst = int(np.argmax(np.where(candidates, tolerance_ratio, -1)))
        return CheckResult(
            table=self.table,
            name=self.name,
            verdict=verdict,
            value=_to_finite_float(value[worst]),
            expected=_to_finite_float(expected[worst]),
            tolerance=_to_finite_float(tolerance[worst]),
            compared=comparisons.labels[worst],
            comparisons=len(value),
        )


def _to_finite_float(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


class CheckSuite:
    """Checks that share one false-alarm rate."""

    def __init__(self, checks: Sequence[Check[Statistic, object]]) -> None:
        self.checks: dict[CheckKey, Check[Any, object]] = {}
        for check in checks:
            if check.key in self.checks:
                raise InputError(f"there are two checks named {check.table}/{check.name}; rename the process's check")
            self.checks[check.key] = check

    def merge_statistics(self, total: CheckStatistics, addition: CheckStatistics) -> None:
        """Merge `addition` into `total`, in place."""
        for key, statistic in addition.items():
            total[key] = self.checks[key].merge(total[key], statistic) if key in total else statistic

    def evaluate_statistics(self, total: CheckStatistics, rate: float = FALSE_ALARM_RATE) -> list[CheckResult]:
        """Return the result of each check that has a statistic in `total`, at the overall false-alarm rate `rate`."""
        return [
            check.evaluate_statistic(total[key], rate / len(self.checks))
            for key, check in self.checks.items()
            if key in total
        ]


def compare_shares(
    labels: Sequence[str], hits: Array, rows: Value, expected: Value, alpha: float, margin: Value = 0.0
) -> Comparisons:
    """Compare binomial counts with their expected probabilities.

    Parameters
    ----------
    labels : sequence of str
        A description of each count.
    hits : Array
        The numbers of successes.
    rows : Array or float
        The numbers of independent trials.
    expected : Array or float
        The probabilities of success.
    alpha : float
        The false-alarm rate, which is split evenly over the labels.
    margin : Array or float, default 0
        The largest numerical error of `expected`. It is added to the tolerance.

    Returns
    -------
    Comparisons
        The observed shares, with tolerances from Bernstein's inequality.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import compare_shares
    >>> comparisons = compare_shares(["treated share"], np.array([5_040]), 10_000, 0.5, alpha=1e-6)
    >>> print(comparisons.value, round(comparisons.tolerance, 3))
    [0.504] 0.027
    """
    # Of the probabilities within the margin, the one nearest to 0.5 has the largest variance.
    probability = np.clip(0.5, expected - margin, expected + margin)
    variance = rows * probability * (1 - probability)
    tolerance = compute_bernstein_bound(variance, BERNOULLI.scale, alpha / len(labels)) / rows + margin
    return Comparisons(labels, hits / rows, expected, tolerance, decisive=tolerance < 0.5)


def rules[B: Block = Block](
    table: str, name: str, description: str, holds: Mapping[str, Callable[[B], Array]]
) -> Check:
    """Build a check that each of several statements holds on every row.

    Parameters
    ----------
    table, name, description : str
        As for `Check`.
    holds : mapping of str to callable
        For each statement, a function of a block that is True on the rows where the statement holds.

    Returns
    -------
    Check
        A check that fails if any row violates any statement.

    Examples
    --------
    >>> from dgp_pipeline.authoring import rules
    >>> holds = {"y1 ≥ y0": lambda block: block.y1 >= block.y0}
    >>> rules("oracle", "monotonicity", "The effect is never negative.", holds).key
    ('oracle', 'monotonicity')
    """
    labels = [f"rows that violate {statement}" for statement in holds]

    def count_violations(block: B) -> Array:
        return np.array([np.count_nonzero(~rule(block)) for rule in holds.values()])

    def compare_counts(violation_counts: Array, alpha: float) -> Comparisons:
        return Comparisons(labels, violation_counts, expected=0.0, tolerance=0.0)

    subjects = dict(zip(labels, holds.values(), strict=True))
    return Check(table, name, description, count_violations, compare_counts, subjects=subjects)


def close(a: Array, b: Value) -> Array:
    """Test elementwise whether values are equal up to rounding error, or are both null.

    Parameters
    ----------
    a : Array
        The actual values.
    b : Array or float
        The expected values. The tolerance is `ROUNDING` · (1 + |b|).

    Returns
    -------
    Array of bool
        True where the values match.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import close
    >>> close(np.array([0.1 + 0.2, np.nan, 1.0]), np.array([0.3, np.nan, 1.1])).tolist()
    [True, True, False]
    """
    within_rounding = np.abs(a - b) <= ROUNDING * (1 + np.abs(b))
    both_null = np.isnan(a) & np.isnan(b)
    return np.asarray(within_rounding | both_null)
