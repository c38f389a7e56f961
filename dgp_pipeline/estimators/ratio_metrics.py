"""Reference estimators for an A/B test of revenue `y`, with counts of `sessions` and `orders`."""

import numpy as np

from dgp_pipeline.estimators.binary import adjust_for_pre_period, estimate_cuped
from dgp_pipeline.estimators.inference import compare_means, read_arm_mask
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, ReferenceEstimator
from dgp_pipeline.model.numerics import Array


def estimate_cuped_without_new_users(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Drop the users whose `y_pre` is null. This is biased, because the remaining users have a different effect."""
    return estimate_cuped(FrameData(data.frame.dropna(subset="y_pre")), estimand)


def estimate_mean_of_ratios(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Compare the users' mean y / sessions. This is biased, because it weights users equally and not by sessions."""
    treated = read_arm_mask(data)
    return compare_means(data["y"] / data["sessions"], treated)


def estimate_delta_method(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Compare the linearized metric, adjusted for the same metric in the pre-period if the frame has it. Valid."""
    estimate_metric = {"ratio": _estimate_ratio, "lift": _estimate_lift, "conversion": _estimate_conversion}[estimand]
    return estimate_metric(data, read_arm_mask(data))


def _estimate_ratio(data: FrameData, treated: Array) -> EstimateWithStandardError:
    metric = _compute_linearized_ratio(data["y"], data["sessions"], [treated, ~treated])
    if "y_pre" in data.frame and "sessions_pre" in data.frame:
        has_pre_period = ~np.isnan(data["y_pre"])
        pre_period_metric = _compute_linearized_ratio(data["y_pre"], data["sessions_pre"], [has_pre_period])
        metric = adjust_for_pre_period(metric, pre_period_metric)
    return compare_means(metric, treated)


def _estimate_lift(data: FrameData, treated: Array) -> EstimateWithStandardError:
    revenue = data["y"]
    if "y_pre" in data.frame:
        revenue = adjust_for_pre_period(revenue, data["y_pre"])
    treated_mean = revenue[treated].mean()
    control_mean = revenue[~treated].mean()
    ratio = treated_mean / control_mean
    _, relative_error = compare_means(revenue / np.where(treated, treated_mean, control_mean), treated)
    return float(ratio - 1), relative_error * abs(ratio)


def _estimate_conversion(data: FrameData, treated: Array) -> EstimateWithStandardError:
    converted: Array = (data["orders"] > 0).astype(float)
    if "orders_pre" in data.frame:
        converted = adjust_for_pre_period(converted, data["orders_pre"])
    return compare_means(converted, treated)


def _compute_linearized_ratio(numerator: Array, denominator: Array, group_masks: list[Array]) -> Array:
    """Return values whose mean in each group equals its ratio of means, to first order. Other rows get NaN."""
    values = np.full(len(numerator), np.nan)
    for mask in group_masks:
        denominator_mean = denominator[mask].mean()
        ratio = numerator[mask].mean() / denominator_mean
        values[mask] = ratio + (numerator[mask] - ratio * denominator[mask]) / denominator_mean
    return values


CUPED_WITHOUT_NEW_USERS = ReferenceEstimator("cuped_without_new_users", estimate_cuped_without_new_users, ("ate",))
MEAN_OF_RATIOS = ReferenceEstimator("mean_of_ratios", estimate_mean_of_ratios, ("ratio",))
DELTA_METHOD = ReferenceEstimator("delta_method", estimate_delta_method, ("ratio", "lift", "conversion"))
