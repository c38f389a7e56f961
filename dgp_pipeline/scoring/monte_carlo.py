"""Statistics over seeds, each with its Monte Carlo standard error (Morris, White and Crowther, 2019)."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dgp_pipeline.model.numerics import Array

Z_95 = 1.96  # the half-width of a 95% normal interval, in standard errors


class MonteCarloEstimate(NamedTuple):
    """A statistic and its Monte Carlo standard error. Either is NaN if there are too few seeds to compute it."""

    value: float
    mcse: float


def flatten_estimates(estimates: Mapping[str, MonteCarloEstimate]) -> dict[str, float]:
    """Return the columns `name` and `{name}_mcse` for each estimate."""
    columns = {}
    for name, estimate in estimates.items():
        columns[name] = estimate.value
        columns[f"{name}_mcse"] = estimate.mcse
    return columns


def estimate_mean(values: Array) -> MonteCarloEstimate:
    count = len(values)
    mean = values.mean() if count else math.nan
    mcse = values.std(ddof=1) / math.sqrt(count) if count > 1 else math.nan
    return MonteCarloEstimate(mean, mcse)


def estimate_root_mean_square(values: Array) -> MonteCarloEstimate:
    """Estimate the root mean square, with its error by the delta method."""
    mean_square, mcse = estimate_mean(values**2)
    root = math.sqrt(mean_square)
    return MonteCarloEstimate(root, mcse / (2 * root) if mean_square else mcse)


def estimate_proportion(indicators: Array) -> MonteCarloEstimate:
    """Estimate the mean of values that are 0 or 1."""
    count = len(indicators)
    if count < 2:
        return estimate_mean(indicators)
    proportion = indicators.mean()
    # A finite sample cannot show that a proportion is exactly 0 or 1, so the error assumes one of each outcome.
    clipped = np.clip(proportion, 1 / count, 1 - 1 / count)
    return MonteCarloEstimate(proportion, math.sqrt(clipped * (1 - clipped) / count))


def estimate_standard_deviation(values: Array) -> MonteCarloEstimate:
    if len(values) < 3:
        return MonteCarloEstimate(values.std(ddof=1) if len(values) == 2 else math.nan, math.nan)
    variance, leave_one_out_variances = _compute_variances(values)
    return MonteCarloEstimate(math.sqrt(variance), _compute_jackknife_error(np.sqrt(leave_one_out_variances)))


def estimate_variance_ratio(numerator_values: Array, denominator_values: Array) -> MonteCarloEstimate:
    """Estimate the ratio of the variances of two samples that are paired by seed."""
    if len(denominator_values) < 3:
        return MonteCarloEstimate(math.nan, math.nan)
    numerator, leave_one_out_numerators = _compute_variances(numerator_values)
    denominator, leave_one_out_denominators = _compute_variances(denominator_values)
    mcse = _compute_jackknife_error(leave_one_out_numerators / leave_one_out_denominators)
    return MonteCarloEstimate(numerator / denominator, mcse)


def _compute_variances(values: Array) -> tuple[float, Array]:
    """Return the sample variance, and the sample variance with each value left out in turn."""
    count = len(values)
    squares = (values - values.mean()) ** 2
    sum_of_squares = squares.sum()
    leave_one_out_sums = np.maximum(sum_of_squares - squares * count / (count - 1), 0)
    return sum_of_squares / (count - 1), leave_one_out_sums / (count - 2)


def _compute_jackknife_error(leave_one_out_statistics: Array) -> float:
    """Return a distribution-free error. On skewed values, the normal-theory formula is several times too small."""
    return float(leave_one_out_statistics.std() * math.sqrt(len(leave_one_out_statistics) - 1))


def compute_wilson_interval(proportion: float, count: int, z: float) -> tuple[float, float]:
    """Return the Wilson score interval, which unlike the normal interval is valid near 0 and 1."""
    center = proportion + z * z / (2 * count)
    half_width = z * math.sqrt(proportion * (1 - proportion) / count + z * z / (4 * count * count))
    scale = 1 + z * z / count
    return (center - half_width) / scale, (center + half_width) / scale
