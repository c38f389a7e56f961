"""The certificate detects faults that are specific to each design of the catalogue."""

import numpy as np
import pytest
from faults import evaluate_original, find_failed_checks, get_raw_stream, misstate_estimand, replace_equations

from dgp_pipeline.authoring import Bernoulli, Normal, Poisson, sigmoid
from dgp_pipeline.model.evaluation import get_definition
from dgp_pipeline.processes import CORE_DATASET_NAMES, get_built_in_datasets

pytestmark = pytest.mark.slow


def define_fault(description, dataset, expected_check, **equations):
    """Return a test case in which replacing `equations` in the process of `dataset` must fail `expected_check`."""
    return pytest.param(dataset, equations, expected_check, id=description)


FAULTS = [
    define_fault(
        "a mean that omits the first session",
        "ab_revenue",
        "conditional_means",
        mean_sessions1=lambda block: block.session_rates[1],
    ),
    define_fault(
        "conversion that ignores U",
        "ab_revenue",
        "estimand_conversion",
        conversion1=lambda block: 1 - np.exp(-block.order_rate1 * block.mean_sessions1),
    ),
    define_fault(
        "a pre-period that depends on treatment",
        "ab_revenue",
        "ignorability",
        y_pre=lambda block: evaluate_original(block, "y_pre") * (1 + 0.05 * block.d),
    ),
    define_fault(
        "orders that ignore sessions",
        "ab_revenue",
        "counts",
        orders0=lambda block: Poisson(block.order_rate0 * block.mean_sessions0),
    ),
    define_fault(
        "sessions from the wrong arm", "ab_revenue", "identities", sessions=lambda block: block.sessions0 + block.d
    ),
    define_fault(
        "swapped arms", "multi_arm", "identities", y=lambda block: np.choose(block.d, [block.y0, block.y2, block.y1])
    ),
    define_fault(
        "swapped outcomes",
        "multi_arm",
        "conditional_means",
        y1=lambda block: evaluate_original(block, "y2"),
        y2=lambda block: evaluate_original(block, "y1"),
    ),
    define_fault(
        "swapped probabilities", "multi_arm", "identities", m1=lambda block: get_definition(block, "d").shares[2]
    ),
    define_fault(
        "assignment that depends on the outcome noise",
        "multi_arm",
        "ignorability",
        outcome_noise=lambda block: 2 * get_raw_stream(block, "d").random(block.shape),
    ),
    define_fault("defiers", "iv_offer", "identities", d0=lambda block: 1 - block.latent_u < block.uptake0),
    define_fault(
        "a LATE that equals the ATE",
        "iv_offer",
        "estimand_late",
        gain0=lambda block: block.cate * block.uptake0,
        gain1=lambda block: block.cate * block.uptake1,
    ),
    define_fault(
        "an offer with a direct effect on the outcome",
        "iv_offer",
        "ignorability",
        y0=lambda block: evaluate_original(block, "y0") + 0.3 * (block.z - block.m_z),
    ),
    define_fault(
        "an offer that depends on the hidden preference",
        "iv_offer",
        "given_covariates",
        z=lambda block: Bernoulli(sigmoid(block.hidden_preference)),
    ),
    define_fault(
        "a bias of the wrong size",
        "obs_hidden",
        "estimand_ate_adjusted",
        bias=lambda block: 1.2 * evaluate_original(block, "bias"),
    ),
    define_fault(
        "an outcome without the confounder",
        "obs_hidden",
        "estimand_ate_adjusted",
        y0=lambda block: block.g0 + block.draw("y", Normal(0, 6)),
    ),
    define_fault("a propensity that depends on U", "obs_hidden", "given_covariates", m=lambda block: block.m_long),
    define_fault(
        "a propensity at U = 0",
        "obs_hidden",
        "conditional_means",
        m=lambda block: sigmoid(block.constant("alpha_d") + block.selection_score),
    ),
    define_fault(
        "treatment that varies within a cluster", "cluster_trial", "identities", d=lambda block: Bernoulli(0.5)
    ),
    define_fault(
        "an intra-cluster correlation of 0",
        "cluster_trial",
        "intra_cluster_correlation",
        outcome_noise=lambda block: block.draw("y", Normal(0, 6)),
    ),
    define_fault(
        "a cate that ignores cluster size",
        "cluster_trial",
        "estimand_cluster_ate",
        g1=lambda block: block.g0 + block.response_score,
    ),
    define_fault(
        "large clusters treated more often",
        "cluster_trial",
        "treatment_rate",
        d=lambda block: evaluate_original(block, "d") | (block.cluster_size == 96),
    ),
    define_fault(
        "an effect before adoption",
        "panel_rollout",
        "identities",
        cate=lambda block: evaluate_original(block, "cate") + 0.1 * (block.period == 2),
    ),
    define_fault(
        "adoption one period late",
        "panel_rollout",
        "identities",
        d=lambda block: (block.period > block.first_treated[:, None]) & (block.first_treated[:, None] > 0),
    ),
    define_fault(
        "trends that are not parallel",
        "panel_rollout",
        "trends",
        trend=lambda block: 0.5 + 0.1 * (block.first_treated == 3),
    ),
    define_fault(
        "a y0 that depends on treatment",
        "panel_rollout",
        "order_of_time",
        y0=lambda block: evaluate_original(block, "y0") + 3 * block.d,
    ),
    define_fault(
        "shocks without autocorrelation",
        "panel_rollout",
        "trends",
        shocks=lambda block: block.draw("shocks", Normal(), per_unit=8),
    ),
]
# The cells of the rollout's last cohort represent those of cohorts 3 and 5, which use the same code.
ESTIMAND_CASES = [
    (name, estimand.name)
    for name, dataset in get_built_in_datasets().items()
    if name not in CORE_DATASET_NAMES
    for estimand in dataset.process.estimands()
    if not estimand.name.startswith(("att_g3", "att_g5"))
]


@pytest.mark.parametrize(("dataset", "equations", "expected_check"), FAULTS)
def test_fault_fails_the_expected_check(dataset, equations, expected_check):
    assert expected_check in find_failed_checks(replace_equations(dataset, **equations))


@pytest.mark.parametrize(("dataset", "estimand"), ESTIMAND_CASES)
def test_estimand_misstated_by_5_percent_fails_only_its_check(dataset, estimand):
    assert find_failed_checks(misstate_estimand(dataset, estimand)) == {f"estimand_{estimand}"}
