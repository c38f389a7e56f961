"""In each design of the catalogue, the valid reference estimator recovers the true effect and a naive one does not."""

import pytest

from dgp_pipeline import reference_estimators, study

pytestmark = pytest.mark.slow


def run_study(estimator, datasets, estimand):
    """Return the summary, with one row for each of `datasets`."""
    return study(estimator, datasets, {"n": [8192]}, range(300), estimand, workers=2).summary


@pytest.mark.parametrize(
    ("dataset", "null_dataset", "estimand", "estimator_name"),
    [
        ("ab_revenue", "revenue_no_effect", "ratio", "delta_method"),
        ("ab_revenue", "revenue_no_effect", "lift", "delta_method"),
        ("ab_revenue", "revenue_no_effect", "conversion", "delta_method"),
        ("multi_arm", "arms_no_effect", "ate_1", "aipw"),
        ("iv_offer", "iv_no_effect", "late", "aipw"),
        ("obs_hidden", "hidden_no_effect", "ate", "sensitivity_bound"),
        ("cluster_trial", "cluster_no_effect", "ate", "cluster_robust"),
        ("panel_rollout", "rollout_no_effect", "att", "callaway_santanna"),
        ("rollout_conditional_trends", "rollout_no_effect", "att", "callaway_santanna_adjusted"),
    ],
)
def test_valid_estimator_is_unbiased_with_nominal_coverage(dataset, null_dataset, estimand, estimator_name):
    summary = run_study(reference_estimators(dataset, estimand)[estimator_name], [dataset, null_dataset], estimand)
    assert (summary.bias.abs() < 3.5 * summary.bias_mcse).all()
    assert list(summary.coverage) == pytest.approx([0.95, 0.95], abs=0.04)
    false_positive_rate = summary.power.iloc[1]
    assert false_positive_rate == pytest.approx(0.05, abs=0.04)


@pytest.mark.parametrize(
    ("dataset", "estimand", "estimator_name"),
    [
        ("ab_revenue", "ratio", "mean_of_ratios"),
        ("multi_arm", "ate_1", "difference_in_means"),
        ("iv_offer", "late", "wald"),
        ("obs_hidden", "ate", "aipw"),
        ("cluster_trial", "ate", "cluster_means"),
        ("panel_rollout", "att", "two_way_fixed_effects"),
        ("rollout_conditional_trends", "att", "callaway_santanna"),
    ],
)
def test_naive_estimator_is_biased(dataset, estimand, estimator_name):
    summary = run_study(reference_estimators(dataset, estimand)[estimator_name], [dataset], estimand)
    assert list(summary.verdict) == ["biased"]


def test_lift_among_buyers_is_biased():
    delta_method = reference_estimators("ab_revenue", "lift")["delta_method"]

    def estimate_among_buyers(frame):
        return delta_method(frame[frame.orders > 0])  # selects on an outcome that treatment changes

    assert list(run_study(estimate_among_buyers, ["ab_revenue"], "lift").verdict) == ["biased"]


def test_change_in_orders_per_user_is_biased_for_conversion():
    def estimate_change_in_orders(frame):
        order_means = frame.groupby("d").orders.mean()
        return order_means[1] - order_means[0]

    assert list(run_study(estimate_change_in_orders, ["ab_revenue"], "conversion").verdict) == ["biased"]
