"""Reference estimators for a binary treatment."""

from dataclasses import dataclass

import numpy as np

from dgp_pipeline.estimators.inference import attach_standard_error, compare_means, read_arm_mask
from dgp_pipeline.estimators.learners import invert_gram_matrix
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, OracleBound, ReferenceEstimator
from dgp_pipeline.model.numerics import Array


def estimate_difference_in_means(data: FrameData, estimand: str) -> EstimateWithStandardError:
    treated = read_arm_mask(data)
    return compare_means(data["y"], treated)


def estimate_cuped(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Return the difference in means of the outcome, adjusted for the pre-period covariate."""
    treated = read_arm_mask(data)
    pre_period = data[data.attrs.get("pre_period") or "y_pre"]
    return compare_means(adjust_for_pre_period(data["y"], pre_period), treated)


def adjust_for_pre_period(outcome: Array, pre_period: Array) -> Array:
    """Return outcome − θ·(pre_period − its mean), where θ is the slope of `outcome` on `pre_period` over both arms."""
    centered = _subtract_mean(pre_period)
    slope = (centered * outcome).sum() / (centered * centered).sum()
    return np.asarray(outcome - slope * centered)


def _subtract_mean(values: Array) -> Array:
    """Center `values`. A null becomes 0, so its row is kept and gets no adjustment."""
    mean = values.mean()
    if np.isnan(mean):
        return np.asarray(np.nan_to_num(values - np.nanmean(values)))
    return np.asarray(values - mean)


def estimate_regression_adjustment(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Return Lin's estimate, from least squares in each arm, with a sandwich standard error."""
    regressors, treated_fit, control_fit = data.compute_once(_fit_arm_regressions)
    target_weights = _compute_target_weights(estimand, data["d"] == 1)
    effects = treated_fit.predictions - control_fit.predictions
    estimate = (target_weights * effects).mean()

    target_sums = regressors @ target_weights
    treated_influence, control_influence = (
        (target_sums @ fit.inverse_gram @ regressors) * fit.residuals for fit in (treated_fit, control_fit)
    )
    covariate_influence = target_weights * (effects - estimate)
    return attach_standard_error(estimate, treated_influence - control_influence + covariate_influence)


@dataclass(frozen=True)
class _ArmRegression:
    inverse_gram: Array
    predictions: Array  # for the rows of both arms
    residuals: Array  # corrected for degrees of freedom, and 0 in the other arm


def _fit_arm_regressions(data: FrameData) -> tuple[Array, _ArmRegression, _ArmRegression]:
    """Return the regressors (intercept, confounders and pre-period), and the treated and control arms' fits."""
    covariates = list(data.attrs["confounders"])
    if data.attrs["pre_period"]:
        covariates.append(data.attrs["pre_period"])
    treated = read_arm_mask(data, min_row_count=len(covariates) + 2)
    outcome = data["y"]
    regressors = np.array([np.ones(len(outcome)), *(_subtract_mean(data[name]) for name in covariates)])

    def fit_arm(in_arm: Array, gram: Array) -> _ArmRegression:
        inverse_gram = invert_gram_matrix(gram)
        predictions = regressors @ (in_arm * outcome) @ inverse_gram @ regressors
        correction = np.sqrt(in_arm.sum() / (in_arm.sum() - len(regressors)))
        return _ArmRegression(inverse_gram, predictions, correction * in_arm * (outcome - predictions))

    treated_regressors = regressors.compress(treated, axis=1)
    treated_gram = treated_regressors @ treated_regressors.T
    control_gram = regressors @ regressors.T - treated_gram
    return regressors, fit_arm(treated, treated_gram), fit_arm(~treated, control_gram)


def _compute_target_weights(estimand: str, treated: Array) -> Array:
    """Return weights of mean 1 that select the estimand's population: the treated rows for `att`, else all rows."""
    return treated / treated.mean() if estimand == "att" else np.ones(len(treated))


def _compute_inverse_weights(estimand: str, treated: Array, propensity: Array) -> tuple[Array, Array]:
    """Return the weights that match the treated arm, and the control arm, to the estimand's population."""
    target_density = propensity / treated.mean() if estimand == "att" else 1.0
    return treated * target_density / propensity, ~treated * target_density / (1 - propensity)


def compute_ipw(data: FrameData, estimand: str, propensity: Array) -> EstimateWithStandardError:
    """Return the normalized (Hájek) inverse-propensity-weighted estimate."""
    treated = read_arm_mask(data)
    outcome = data["y"]
    treated_weights, control_weights = (
        weights / weights.mean() for weights in _compute_inverse_weights(estimand, treated, propensity)
    )
    treated_mean = (treated_weights * outcome).mean()
    control_mean = (control_weights * outcome).mean()
    influence = treated_weights * (outcome - treated_mean) - control_weights * (outcome - control_mean)
    return attach_standard_error(treated_mean - control_mean, influence)


def compute_aipw(data: FrameData, estimand: str, propensity: Array, g0: Array, g1: Array) -> EstimateWithStandardError:
    """Return the doubly robust estimate. `g0` and `g1` are the conditional means without and with treatment."""
    treated = read_arm_mask(data)
    outcome = data["y"]
    treated_weights, control_weights = _compute_inverse_weights(estimand, treated, propensity)
    target_weights = _compute_target_weights(estimand, treated)
    scores = target_weights * (g1 - g0) + treated_weights * (outcome - g1) - control_weights * (outcome - g0)
    estimate = scores.mean()
    return attach_standard_error(estimate, scores - target_weights * estimate)


def estimate_oracle_ipw(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Weight by the true propensity."""
    return compute_ipw(data, estimand, data["m"])


def estimate_oracle_aipw(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Use the true propensity and conditional means, which attains the efficiency bound given the confounders."""
    return compute_aipw(data, estimand, data["m"], data["g0"], data["g1"])


DIFFERENCE_IN_MEANS = ReferenceEstimator("difference_in_means", estimate_difference_in_means, ("ate", "att"))
CUPED = ReferenceEstimator("cuped", estimate_cuped, ("ate", "att"))
REGRESSION_ADJUSTMENT = ReferenceEstimator(
    "regression_adjustment", estimate_regression_adjustment, ("ate", "att", "ate_adjusted", "late")
)
ORACLE_IPW = OracleBound(ReferenceEstimator("oracle_ipw", estimate_oracle_ipw, ("ate", "att")))
ORACLE_AIPW = OracleBound(ReferenceEstimator("oracle_aipw", estimate_oracle_aipw, ("ate", "att")))
