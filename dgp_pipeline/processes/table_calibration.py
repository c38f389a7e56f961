"""Solvers for the probabilities that give semi_synthetic's parameters exactly, as means over the table's rows."""

import math

import numpy as np

from dgp_pipeline.authoring import Array, InputError, sigmoid, solve_intercept

BASELINE_SLOPE_BRACKETS = (2, 6, 20)  # upper ends of the search interval, tried in order
MAX_EFFECT_SLOPE = 10


def solve_probabilities(scores: Array, rate: float) -> Array:
    """Return σ(α + scores), with the α for which its mean is `rate`."""
    # solve_intercept needs two replicates to compute a standard error, although the table has no sampling error.
    intercept, _ = solve_intercept(np.array([scores, scores]), rate)
    return sigmoid(intercept.value + scores)


def solve_untreated_probabilities(baseline_surface: Array, base_rate: float, r_squared: float) -> Array:
    """Return P(y0 = 1) for each row, with mean `base_rate` and explaining the share `r_squared` of y0's variance."""
    from scipy.optimize import brentq

    outcome_std = math.sqrt(base_rate * (1 - base_rate))

    def compute_r_squared(slope: float) -> float:
        return float(solve_probabilities(slope * baseline_surface, base_rate).var() / outcome_std**2)

    for max_slope in BASELINE_SLOPE_BRACKETS:
        max_r_squared = compute_r_squared(max_slope)
        if max_r_squared >= r_squared:
            break
    else:
        raise InputError(f"r_squared must be at most {max_r_squared:.3f} for this binary outcome; got {r_squared:g}")

    slope = 0.0
    if r_squared > 1e-12:
        slope = brentq(lambda slope: compute_r_squared(slope) - r_squared, 0, max_slope)
    return solve_probabilities(slope * baseline_surface, base_rate)


def solve_treated_probabilities(
    untreated: Array, effect_surface: Array, base_rate: float, effect: float, heterogeneity: float
) -> Array:
    """Return P(y1 = 1) for each row, which is `untreated + slope * effect_surface + shift` clipped to [0, 1].

    The shift gives the mean `effect`, and the slope its `heterogeneity`, both in standard deviations of y0.
    """
    from scipy.optimize import brentq

    outcome_std = math.sqrt(base_rate * (1 - base_rate))
    ate = effect * outcome_std
    if not -base_rate < ate < 1 - base_rate:
        raise InputError(
            f"effect must be in ({-base_rate / outcome_std:.3g}, {(1 - base_rate) / outcome_std:.3g}) "
            f"for a binary outcome with base_rate={base_rate:g}; got {effect:g}"
        )
    if not (effect or heterogeneity):
        return untreated

    def compute_probabilities(slope: float) -> Array:
        unshifted = untreated + slope * effect_surface
        max_shift = 1 + slope * np.abs(effect_surface).max()
        shift = brentq(
            lambda shift: (unshifted + shift).clip(0, 1).mean() - base_rate - ate, -max_shift, max_shift, xtol=1e-14
        )
        return np.asarray((unshifted + shift).clip(0, 1))

    def compute_heterogeneity(slope: float) -> float:
        return float((compute_probabilities(slope) - untreated).std() / outcome_std)

    min_heterogeneity = compute_heterogeneity(0)  # positive if clipping alone makes the effect vary
    max_heterogeneity = compute_heterogeneity(MAX_EFFECT_SLOPE)
    if not min_heterogeneity - 1e-9 <= heterogeneity <= max_heterogeneity:
        raise InputError(
            f"heterogeneity must be in [{min_heterogeneity:.3g}, {max_heterogeneity:.3g}] for this binary outcome, "
            f"so that its probabilities stay in [0, 1]; got {heterogeneity:g}"
        )
    slope = 0.0
    if heterogeneity > min_heterogeneity:
        slope = brentq(lambda slope: compute_heterogeneity(slope) - heterogeneity, 0, MAX_EFFECT_SLOPE)
    return compute_probabilities(slope)
