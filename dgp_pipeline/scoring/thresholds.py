"""Parse rules such as "coverage>=0.93", and judge a summary by them with an allowance for Monte Carlo error."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import pandas as pd
from scipy import special

from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.scoring.monte_carlo import Z_95, compute_wilson_interval
from dgp_pipeline.scoring.registry import MEASURES, has_prediction_measures

type Outcome = Literal["pass", "fail", "undecided"]

MIN_SEEDS = 10  # with fewer seeds, the Monte Carlo error is itself unreliable
Z_80_POWER = 0.84  # the normal quantile at 0.8
_RULE_PATTERN = re.compile(
    r"""
    (?: abs\( (?P<in_abs>\w+) \) | \| (?P<in_bars>\w+) \| | (?P<signed>\w+) )
    (?P<operator> >= | <= | > | < )
    (?P<limit> [-+]? (?: [0-9]+ \.? [0-9]* | \. [0-9]+ ) (?: e [-+]? [0-9]+ )? )
    (?P<percent> %? )
    """,
    re.VERBOSE,
)


class RequirementError(AssertionError):
    """A rule failed, or there were too few seeds to decide it."""


@dataclass(frozen=True)
class Verdict:
    """The outcome of one rule on one row of a summary, and its explanation."""

    outcome: Outcome
    text: str

    def __str__(self) -> str:
        return f"{self.outcome}: {self.text}"


@dataclass(frozen=True)
class Rule:
    """A lower or upper limit on a measure or on its absolute value."""

    text: str
    measure: str
    is_absolute: bool
    is_lower_limit: bool
    limit: float

    def compute_margins(self, low: float, high: float) -> tuple[float, float]:
        """Return the smallest and largest margin by which a value in [low, high] meets the limit, negative if not."""
        if self.is_lower_limit:
            return low - self.limit, high - self.limit
        return self.limit - high, self.limit - low


def parse_rule(text: str) -> Rule:
    normalized_text = re.sub(r"\s", "", str(text).lower()).replace("≥", ">=").replace("≤", "<=")
    match = _RULE_PATTERN.fullmatch(normalized_text)
    if not match:
        raise InputError(f"cannot parse the rule {text!r}; expected a form such as coverage>=0.93 or abs(bias)<=0.01")
    measure = match["in_abs"] or match["in_bars"] or match["signed"]
    operator = match["operator"]
    limit = float(match["limit"])
    if match["percent"]:
        limit /= 100

    allowed_measures = [name for name, entry in MEASURES.items() if entry.is_allowed_in_rules]
    if measure == "failed":
        if (operator, limit) not in (("<=", 0), ("<", 1)):
            raise InputError(f"the only rule on failed is failed<=0, because a failed fit fails any rule; got {text!r}")
    elif measure not in allowed_measures:
        raise create_unknown_name_error("measure", measure, [*allowed_measures, "failed"])
    elif MEASURES[measure].is_proportion and not 0 <= limit <= 1:
        raise InputError(f"the threshold for {measure} must be in [0, 1]; got {limit:g} in the rule {text!r}")
    return Rule(text, measure, is_absolute=not match["signed"], is_lower_limit=operator.startswith(">"), limit=limit)


def apply_rules(summary: pd.DataFrame, keys: Sequence[str], rules: Sequence[Rule]) -> list[Verdict]:
    """Return a verdict for each row and rule. A row with a failed fit gets a single "fail" instead."""
    # Bonferroni correction: without it, some row of a large summary would fail through Monte Carlo error alone.
    comparison_count = max(len(summary) * len(rules), 1)
    failure_z = float(special.ndtri(1 - 0.025 / comparison_count))
    verdicts = []
    for _, row in summary.iterrows():
        row_label = ", ".join([row["estimator"], *(f"{key}={row[key]}" for key in keys)])
        if row["failed"]:
            reason = f"{row['failed']} of {row['seeds']} fits failed, first on {row['first_error']}"
            verdicts.append(Verdict("fail", f"{row_label}: {reason}"))
            continue
        for rule in rules:
            outcome, reason = _apply_rule(row, rule, failure_z)
            verdicts.append(Verdict(outcome, f"{rule.text} for {row_label}: {reason}"))
    return verdicts


def _apply_rule(row: pd.Series, rule: Rule, failure_z: float) -> tuple[Outcome, str]:
    """Pass if the measure's whole 95% interval meets the limit, and fail if none of its `failure_z` interval does."""
    if rule.measure == "failed":
        return "pass", "no fit failed"
    value = row.get(rule.measure, math.nan)
    mcse = row.get(f"{rule.measure}_mcse", math.nan)
    seed_count = row["seeds"]
    if math.isnan(value) and seed_count > 2:  # with one or two seeds, some measures are undefined for any estimator
        return "fail", f"{rule.measure} cannot be computed from the estimator's results"

    evidence = f"{value:.4g} ± {mcse:.2g} over {seed_count:,} seeds"
    if rule.is_absolute:
        value = abs(value)
    # The coverage of predictions is a mean of proportions of rows, so it is not binomial in the seeds.
    is_binomial = MEASURES[rule.measure].is_proportion and not has_prediction_measures(row)

    def compute_interval(z: float) -> tuple[float, float]:
        if is_binomial:
            return compute_wilson_interval(value, seed_count, z)
        return value - z * mcse, value + z * mcse

    if is_binomial or seed_count >= MIN_SEEDS:
        smallest_margin, _ = rule.compute_margins(*compute_interval(Z_95))
        if smallest_margin >= 0:
            return "pass", evidence
        _, largest_margin = rule.compute_margins(*compute_interval(failure_z))
        if largest_margin < 0 or math.isinf(value):
            return "fail", evidence

    distance = abs(value - rule.limit)
    if not distance > 0 or math.isnan(mcse):
        return "undecided", f"{evidence}; more seeds are needed to decide"
    variance = mcse**2 * seed_count
    if is_binomial:
        variance = max(variance, rule.limit * (1 - rule.limit))
    required_count = _estimate_required_seed_count(variance, distance, seed_count)
    return "undecided", f"{evidence}; about {required_count:,.0f} seeds are needed to decide"


def _estimate_required_seed_count(variance: float, distance: float, seed_count: int) -> float:
    """Return, to two significant digits, the seeds that decide a rule with probability 0.8.

    `variance` is that of one seed's value, and `distance` is from the measure to the limit.
    """
    required_count = max(variance * ((Z_95 + Z_80_POWER) / distance) ** 2, 1.5 * seed_count, MIN_SEEDS)
    return float(f"{required_count:.2g}")
