"""The statistical performance of the reference estimators for a binary treatment."""

import numpy as np
import pytest
from helpers import CUPED, OBS

from dgp_pipeline import evaluate, generate, reference_estimators


def assert_unbiased_with_nominal_coverage(summary):
    assert (summary.failed == 0).all()
    assert (summary.bias.abs() < 3.5 * summary.bias_mcse).all()
    assert ((summary.coverage - 0.95).abs() < 3.5 * np.sqrt(0.95 * 0.05 / summary.seeds)).all()


@pytest.fixture(scope="module")
def experiment_summary():
    return evaluate(reference_estimators(CUPED), CUPED, range(400), n=2000)


def test_every_estimator_is_valid_in_a_randomized_experiment(experiment_summary):
    assert_unbiased_with_nominal_coverage(experiment_summary)
    np.testing.assert_allclose(experiment_summary.model_se, experiment_summary.empirical_se, rtol=0.12)


def test_cuped_reduces_variance_by_the_squared_correlation(experiment_summary):
    model_se = experiment_summary.model_se
    assert 1 - (model_se.cuped / model_se.difference_in_means) ** 2 == pytest.approx(0.65**2, abs=0.01)


def test_summary_marks_the_oracle_bounds(experiment_summary):
    assert list(experiment_summary.index[experiment_summary.oracle_bound]) == ["oracle_ipw", "oracle_aipw"]


def test_false_positive_rate_is_nominal_without_an_effect():
    estimator = reference_estimators(CUPED)["difference_in_means"]
    summary = evaluate(estimator, "cuped_no_effect", range(600), n=500).loc["difference_in_means"]
    assert summary.truth == 0
    assert abs(summary.power - 0.05) < 3.5 * summary.power_mcse


@pytest.mark.parametrize("estimand", ["ate", "att"])
def test_oracle_estimators_remove_confounding_bias(estimand):
    summary = evaluate(reference_estimators(OBS), OBS, range(100), estimand, n=30_000)
    assert_unbiased_with_nominal_coverage(summary.loc[["oracle_aipw"]])
    # Only the bias of IPW is checked, because its intervals undercover on this heavy-tailed outcome.
    assert abs(summary.bias.oracle_ipw) < 3.5 * summary.bias_mcse.oracle_ipw
    assert summary.estimate.difference_in_means == pytest.approx(-20.4, abs=3)


def test_regression_adjustment_equals_the_fully_interacted_regression():
    frame = generate(CUPED, n=500, include_oracle=False)
    covariates = frame[[*frame.attrs["confounders"], "y_pre"]].to_numpy()
    centered = covariates - covariates.mean(axis=0)
    treatment = frame[["d"]].to_numpy()
    design_matrix = np.hstack([treatment, np.ones_like(treatment), centered, treatment * centered])
    coefficients = np.linalg.lstsq(design_matrix, frame.y)[0]
    estimate, _ = reference_estimators(CUPED)["regression_adjustment"](frame)
    assert estimate == pytest.approx(coefficients[0])
