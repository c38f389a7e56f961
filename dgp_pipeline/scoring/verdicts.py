"""Classify a row of a summary with a short verdict, such as "sound" or "biased"."""

import math

import pandas as pd

from dgp_pipeline.scoring.monte_carlo import compute_wilson_interval
from dgp_pipeline.scoring.registry import has_prediction_measures
from dgp_pipeline.scoring.thresholds import MIN_SEEDS

# These strings are public: they are the values of the summary's `verdict` column.
FAILS = "fails"
BIASED = "biased"
INTERVALS_TOO_NARROW = "intervals too narrow"
TOO_MANY_FALSE_POSITIVES = "too many false positives"
NO_BETTER_THAN_CONSTANT = "no better than a constant"
TOO_FEW_SEEDS = "too few seeds to say"
POWER_ONLY = "power only"
BETTER_THAN_CONSTANT = "better than a constant"
SOUND = "sound"
WORST_TO_BEST = (
    FAILS,
    BIASED,
    INTERVALS_TOO_NARROW,
    TOO_MANY_FALSE_POSITIVES,
    NO_BETTER_THAN_CONSTANT,
    TOO_FEW_SEEDS,
    POWER_ONLY,
    BETTER_THAN_CONSTANT,
    SOUND,
)

# The evidence that each verdict needs, in Monte Carlo errors. A defect needs the most, because a study has many rows.
DEFECT_Z = 3.0
SOUND_Z = 1.645
PREDICTION_Z = 2
EXPLANATION = (
    "Biased means that the bias exceeds both three Monte Carlo errors and a tenth of the empirical standard error. "
    "Intervals are too narrow if their coverage is, by three Monte Carlo errors, more than one percentage point below "
    "the level. Sound means that the seeds rule out both a bias of a third of the empirical standard error and a "
    "coverage five percentage points below the level."
)


def choose_verdict(row: pd.Series, level: float) -> str:
    if row["failed"]:
        return FAILS
    if row["seeds"] < MIN_SEEDS:
        return TOO_FEW_SEEDS
    if has_prediction_measures(row):
        return _choose_prediction_verdict(row)
    return _choose_effect_verdict(row, level)


def _choose_prediction_verdict(row: pd.Series) -> str:
    improvement = row["pehe_constant"] - row["pehe"]
    mcse = math.hypot(row["pehe_mcse"], row["pehe_constant_mcse"])
    if improvement > PREDICTION_Z * mcse:
        return BETTER_THAN_CONSTANT
    if improvement <= -PREDICTION_Z * mcse:
        return NO_BETTER_THAN_CONSTANT
    return TOO_FEW_SEEDS


def _choose_effect_verdict(row: pd.Series, level: float) -> str:
    """Apply EXPLANATION. A measure that the estimator does not provide is NaN, so every comparison with it is false."""
    absolute_bias = abs(row["bias"])
    rounding_error = 1e-9 * abs(row["truth"])
    if absolute_bias > max(DEFECT_Z * row["bias_mcse"], 0.1 * row["empirical_se"], rounding_error):
        return BIASED

    def is_below_level(rate: float) -> bool:
        _, upper_bound = compute_wilson_interval(rate, row["seeds"], DEFECT_Z)
        return upper_bound < level - 0.01

    true_negative_rate = 1 - row["power"] if row["truth"] == 0 else math.nan
    if is_below_level(row["coverage"]):
        return INTERVALS_TOO_NARROW
    if is_below_level(true_negative_rate):
        return TOO_MANY_FALSE_POSITIVES

    # Without intervals, a test that does not reject a true effect of 0 is equivalent to an interval that covers it.
    coverage = true_negative_rate if math.isnan(row["coverage"]) else row["coverage"]
    if math.isnan(absolute_bias) and math.isnan(coverage):
        return POWER_ONLY
    may_be_biased = absolute_bias + SOUND_Z * row["bias_mcse"] > row["empirical_se"] / 3 > 0
    coverage_lower_bound, _ = compute_wilson_interval(coverage, row["seeds"], SOUND_Z)
    may_undercover = coverage_lower_bound < level - 0.05
    return TOO_FEW_SEEDS if may_be_biased or may_undercover else SOUND
