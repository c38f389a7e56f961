"""Reference estimators for a treatment that depends on a hidden confounder."""

import functools
import math

import numpy as np

from dgp_pipeline.estimators.binary import compute_aipw, compute_ipw
from dgp_pipeline.estimators.inference import attach_standard_error, read_arm_mask
from dgp_pipeline.estimators.learners import build_spline_basis, predict_mean, predict_probability
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, OracleBound, ReferenceEstimator
from dgp_pipeline.model.numerics import Array


def fit_nuisances(data: FrameData) -> tuple[Array, Array, Array]:
    """Return each row's fitted propensity, and its fitted mean outcome without and with treatment."""
    treated = read_arm_mask(data)
    basis = build_spline_basis(data)
    propensity = predict_probability(basis, treated)
    return propensity, predict_mean(basis, data["y"], ~treated), predict_mean(basis, data["y"], treated)


def estimate_aipw(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Adjust for the observed confounders. Valid for `ate_adjusted`, and biased for `ate` and `att`."""
    return compute_aipw(data, estimand, *data.compute_once(fit_nuisances))


def estimate_sensitivity_bound(
    data: FrameData, estimand: str, *, cf_y: float, cf_d: float, rho: float
) -> EstimateWithStandardError:
    """Return the AIPW estimate, shifted by the omitted-variable bias of a confounder of the given strength."""
    treated = read_arm_mask(data)
    propensity, g0, g1 = fit_nuisances(data)
    residuals = data["y"] - np.where(treated, g1, g0)
    weights = np.where(treated, 1 / propensity, -1 / (1 - propensity))
    scores = g1 - g0 + weights * residuals

    # The means of these are the bound's σ², the residual variance, and ν², the second moment of the weights.
    sigma2_scores = residuals**2
    nu2_scores = 2 / (propensity * (1 - propensity)) - weights**2
    sigma2 = sigma2_scores.mean()
    nu2 = nu2_scores.mean()
    shift = rho * math.sqrt(cf_y * cf_d / (1 - cf_d) * sigma2 * nu2)
    shift_influence = shift / 2 * (sigma2_scores / sigma2 + nu2_scores / nu2)
    return attach_standard_error(scores.mean() + shift, scores + shift_influence)


def build_sensitivity_bound(cf_y: float, cf_d: float, rho: float) -> ReferenceEstimator:
    """Return an estimator that is valid for `ate` given the confounder's true strength, in DoubleML's units."""
    function = functools.partial(estimate_sensitivity_bound, cf_y=cf_y, cf_d=cf_d, rho=rho)
    return ReferenceEstimator("bound", function, ("ate",))


def estimate_oracle_ipw(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Weight by the true propensity given both the covariates and the hidden confounder."""
    return compute_ipw(data, estimand, data["m_long"])


AIPW = ReferenceEstimator("aipw", estimate_aipw, ("ate", "att", "ate_adjusted"))
ORACLE_IPW = OracleBound(ReferenceEstimator("oracle_ipw", estimate_oracle_ipw, ("ate", "att")))
