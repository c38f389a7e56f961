"""Reference estimators for several arms. Each function compares one arm with arm 0."""

import functools
from collections.abc import Callable

from dgp_pipeline.errors import create_unknown_name_error
from dgp_pipeline.estimators.inference import attach_standard_error, compare_means
from dgp_pipeline.estimators.learners import build_spline_basis, predict_mean, predict_probability
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, ReferenceEstimator
from dgp_pipeline.model.estimand_tables import build_arm_table
from dgp_pipeline.model.numerics import Array

type ArmEstimator = Callable[[FrameData, int], EstimateWithStandardError]


def estimate_difference_in_means(data: FrameData, arm: int) -> EstimateWithStandardError:
    """Compare the unadjusted means, which is biased unless the arms are randomized."""
    assigned_arms = data["d"]
    compared = (assigned_arms == 0) | (assigned_arms == arm)
    return compare_means(data["y"][compared], assigned_arms[compared] > 0)


def fit_nuisances(data: FrameData, arm: int) -> tuple[Array, Array]:
    """Return each row's fitted probability of `arm`, and its fitted mean outcome in `arm`."""
    basis = data.compute_once(build_spline_basis)
    in_arm = data["d"] == arm
    return predict_probability(basis, in_arm), predict_mean(basis, data["y"], in_arm)


def estimate_aipw(data: FrameData, arm: int) -> EstimateWithStandardError:
    """Return the doubly robust estimate, with spline models. Valid if the arm is ignorable given X."""
    control_scores = _compute_scores(data, 0, *data.compute_once(fit_nuisances, 0))
    scores = _compute_scores(data, arm, *data.compute_once(fit_nuisances, arm)) - control_scores
    return attach_standard_error(scores.mean(), scores)


def estimate_oracle_aipw(data: FrameData, arm: int) -> EstimateWithStandardError:
    """Return the doubly robust estimate, with the true propensities (m) and conditional means (g)."""
    control_scores = _compute_scores(data, 0, data["m0"], data["g0"])
    scores = _compute_scores(data, arm, data[f"m{arm}"], data[f"g{arm}"]) - control_scores
    return attach_standard_error(scores.mean(), scores)


def _compute_scores(data: FrameData, arm: int, propensity: Array, conditional_mean: Array) -> Array:
    """Return each row's doubly robust score for the mean outcome in `arm`."""
    weighted_residuals: Array = (data["d"] == arm) * (data["y"] - conditional_mean) / propensity
    return conditional_mean + weighted_residuals


def build_arm_estimator(name: str, function: ArmEstimator, arm_count: int) -> ReferenceEstimator:
    """Return an estimator of `ate_1`, `ate_2`, … that calls `function` with the estimand's arm."""
    estimate_effect = functools.partial(_estimate_arm_effect, function, arm_count)
    return ReferenceEstimator(name, estimate_effect, ("ate_*",), default_estimand="ate_1")


def _estimate_arm_effect(
    function: ArmEstimator, arm_count: int, data: FrameData, estimand: str
) -> EstimateWithStandardError:
    # A small frame may lack some of the design's arms, and a frame of another process may have more.
    arms = build_arm_table(max(arm_count, int(data["d"].max()) + 1))
    if estimand not in arms:
        raise create_unknown_name_error("estimand", estimand, arms)
    return function(data, arms[estimand])
