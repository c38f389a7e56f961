"""Solvers for calibrated constants."""

import numpy as np

from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.numerics import Array, sigmoid

MAX_ITERATIONS = 100
STEP_TOLERANCE = 1e-9  # Newton's method converges quadratically, so the next step would be about 1e-18


def solve_intercept(scores: Array, rate: float) -> tuple[Estimate, Estimate]:
    """Solve E[sigmoid(intercept + score)] = `rate` for the intercept.

    Parameters
    ----------
    scores : ndarray
        The log-odds without the intercept, with one row for each lattice, as `Population.sample` returns.
    rate : float
        The target mean probability, in (0, 1).

    Returns
    -------
    intercept : Estimate
        The solution, with its numerical error.
    rate : Estimate
        The target rate, with the numerical error of the rate that the intercept gives.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import solve_intercept
    >>> scores = np.tile([-1.0, 0.0, 1.0], (16, 1))
    >>> intercept, rate = solve_intercept(scores, 0.2)
    >>> round(intercept.value, 2), rate.value
    (-1.58, 0.2)
    """
    target_log_odds = float(np.log(rate / (1 - rate)))
    low = target_log_odds - scores.max()
    high = target_log_odds - scores.min()
    intercept = target_log_odds - scores.mean()
    # Newton's method, with bisection whenever a step would leave the bracket (low, high).
    for _ in range(MAX_ITERATIONS):
        probabilities = sigmoid(intercept + scores)
        residual = probabilities.mean() - rate
        slope = (probabilities * (1 - probabilities)).mean()
        if residual > 0:
            high = intercept
        else:
            low = intercept
        step = residual / slope
        intercept -= step
        if abs(step) < STEP_TOLERANCE:
            break
        if not low < intercept < high:
            intercept = (low + high) / 2
    replicate_rates = probabilities.mean(axis=1)
    return Estimate.from_replicates(replicate_rates / slope, intercept), Estimate.from_replicates(replicate_rates, rate)
