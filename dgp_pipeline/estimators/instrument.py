"""Reference estimators for a binary instrument: an offer `z` of the treatment `d`.

A score is a per-row value whose mean is an estimate, and whose spread gives its standard error.
"""

import numpy as np

from dgp_pipeline.estimators.inference import attach_standard_error, read_arm_mask
from dgp_pipeline.estimators.learners import build_spline_basis, predict_mean, predict_probability
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, OracleBound, ReferenceEstimator
from dgp_pipeline.model.numerics import Array, Value

type MeansByOffer = tuple[Array, Array]  # a column's conditional means at z = 0 and at z = 1


def estimate_wald(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Return the Wald ratio without covariates, which is biased unless the offers are randomized."""
    return _compute_weighted_wald(data, estimand, data["z"].mean())


def estimate_oracle_ipw(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Return the Wald ratio, weighted by the true probability of an offer."""
    return _compute_weighted_wald(data, estimand, data["m_z"])


def _compute_weighted_wald(data: FrameData, estimand: str, offer_probability: Value) -> EstimateWithStandardError:
    offered = read_arm_mask(data, "z")
    offered_weights = offered / offer_probability
    control_weights = ~offered / (1 - offer_probability)

    def compute_scores(values: Array) -> Array:
        offered_mean = (offered_weights * values).sum() / offered_weights.sum()
        control_mean = (control_weights * values).sum() / control_weights.sum()
        effect = offered_mean - control_mean
        return np.asarray(
            effect + offered_weights * (values - offered_mean) - control_weights * (values - control_mean)
        )

    return _combine_scores(estimand, compute_scores(data["y"]), compute_scores(data["d"]))


def fit_nuisances(data: FrameData) -> tuple[Array, MeansByOffer, MeansByOffer]:
    """Return each row's fitted probability of an offer, its fitted means of `y`, and its fitted means of `d`."""
    offered = read_arm_mask(data, "z")
    basis = build_spline_basis(data)
    offer_probability = predict_probability(basis, offered)
    outcome_means = predict_mean(basis, data["y"], ~offered), predict_mean(basis, data["y"], offered)
    uptake_means = predict_probability(basis, data["d"], ~offered), predict_probability(basis, data["d"], offered)
    return offer_probability, outcome_means, uptake_means


def estimate_aipw(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Return the ratio of doubly robust scores, with spline models. Valid if the offer is ignorable given X."""
    offered = read_arm_mask(data, "z")
    offer_probability, outcome_means, uptake_means = data.compute_once(fit_nuisances)

    def compute_scores(values: Array, means: MeansByOffer) -> Array:
        control_mean, offered_mean = means
        weighted_residuals = np.where(
            offered, (values - offered_mean) / offer_probability, (control_mean - values) / (1 - offer_probability)
        )
        return np.asarray(offered_mean - control_mean + weighted_residuals)

    return _combine_scores(estimand, compute_scores(data["y"], outcome_means), compute_scores(data["d"], uptake_means))


def _combine_scores(estimand: str, outcome_scores: Array, uptake_scores: Array) -> EstimateWithStandardError:
    """Return the ITT or the LATE, from each row's scores for the offer's effects on `y` and on `d`."""
    itt = outcome_scores.mean()
    if estimand == "itt":
        return attach_standard_error(itt, outcome_scores)
    complier_share = uptake_scores.mean()
    late = itt / complier_share
    return attach_standard_error(late, (outcome_scores - late * uptake_scores) / complier_share)


WALD = ReferenceEstimator("wald", estimate_wald, ("late", "itt"))
AIPW = ReferenceEstimator("aipw", estimate_aipw, ("late", "itt"))
ORACLE_IPW = OracleBound(ReferenceEstimator("oracle_ipw", estimate_oracle_ipw, ("late", "itt")))
