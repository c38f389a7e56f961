"""The reference estimators' estimates and standard errors match those of established libraries."""

import sys

import numpy as np
import pytest
from helpers import CUPED, REPOSITORY_ROOT, run_command

from dgp_pipeline import generate, reference_estimators
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.estimators import hidden, instrument, learners, multi_arm
from dgp_pipeline.estimators.protocol import FrameData

pytestmark = pytest.mark.peers

NORMAL_QUANTILE_975 = 1.959964
PANEL_ROLES = {"outcome": "y", "unit": "user_id", "time": "period", "first_treat": "first_treated"}


def run_reference_estimator(dataset, estimator_name, estimand, frame):
    frame = frame.copy()
    frame.attrs["estimand"] = estimand
    return reference_estimators(dataset, estimand)[estimator_name](frame)


def assert_estimates_match(actual, expected_estimate, expected_error, tolerance=1e-3):
    """Assert that the estimate and the standard error each match to within `tolerance` standard errors."""
    estimate, standard_error = actual
    assert estimate == pytest.approx(expected_estimate, abs=tolerance * expected_error)
    assert standard_error == pytest.approx(expected_error, rel=tolerance)


def fit_doubleml(model_name, frame, predictions, instrument_column=None, **options):
    """Fit a DoubleML model on the given nuisance predictions, so that only its scores are compared with ours."""
    import doubleml as dml
    from doubleml.utils import DMLDummyClassifier, DMLDummyRegressor

    data = dml.DoubleMLData(frame, "y", "d", frame.attrs["confounders"], z_cols=instrument_column)
    dummy_learners = [DMLDummyRegressor(), DMLDummyClassifier()]
    if instrument_column:
        dummy_learners.append(DMLDummyClassifier())
    model = getattr(dml, model_name)(data, *dummy_learners, **options)
    return model.fit(external_predictions={"d": {name: values[:, None] for name, values in predictions.items()}})


@pytest.fixture(scope="module")
def hidden_frame():
    return generate("obs_hidden")


@pytest.fixture(scope="module")
def hidden_doubleml_fit(hidden_frame):
    propensity, g0, g1 = hidden.fit_nuisances(FrameData(hidden_frame))
    return fit_doubleml("DoubleMLIRM", hidden_frame, {"ml_m": propensity, "ml_g0": g0, "ml_g1": g1})


@pytest.fixture(scope="module")
def rollout_frame():
    return generate("panel_rollout")


@pytest.fixture(scope="module")
def callaway_santanna_fit(rollout_frame):
    from diff_diff import CallawaySantAnna

    return CallawaySantAnna().fit(rollout_frame, **PANEL_ROLES)


def test_regression_adjustment_matches_statsmodels():
    import statsmodels.api as sm

    frame = generate(CUPED)
    covariates = frame[[*frame.attrs["confounders"], "y_pre"]].to_numpy()
    centered = covariates - covariates.mean(axis=0)
    treatment = frame[["d"]].to_numpy()
    regressors = np.hstack([treatment, np.ones_like(treatment), centered, treatment * centered])
    fit = sm.OLS(frame.y.to_numpy(), regressors).fit(cov_type="HC1")
    actual = run_reference_estimator(CUPED, "regression_adjustment", "ate", frame)
    assert_estimates_match(actual, fit.params[0], fit.bse[0], tolerance=0.003)


@pytest.mark.parametrize(
    ("estimator_name", "estimand", "columns"),
    [
        ("difference_in_means", "ate", {"numer": "y"}),
        ("cuped", "ate", {"numer": "y", "numer_covariate": "y_pre"}),
        ("cuped_without_new_users", "ate", {"numer": "y", "numer_covariate": "y_pre"}),
        ("mean_of_ratios", "ratio", {"numer": "user_ratio"}),
        ("delta_method", "conversion", {"numer": "converted", "numer_covariate": "orders_pre"}),
        ("delta_method", "lift", {"numer": "y", "numer_covariate": "y_pre"}),
        (
            "delta_method",
            "ratio",
            {"numer": "y", "denom": "sessions", "numer_covariate": "y_pre", "denom_covariate": "sessions_pre"},
        ),
    ],
)
def test_ratio_metric_estimator_matches_tea_tasting(estimator_name, estimand, columns):
    import tea_tasting as tt

    frame = generate("ab_revenue")
    frame = frame.assign(user_ratio=frame.y / frame.sessions, converted=(frame.orders > 0).astype(int))
    result = tt.RatioOfMeans(**columns, use_t=False).analyze(frame, 0, 1, "d")
    if estimand == "lift":
        # tea-tasting reports only an interval for the lift, which is symmetric on the log scale.
        expected_estimate = result.rel_effect_size
        log_half_width = np.log((1 + result.rel_effect_size_ci_upper) / (1 + expected_estimate))
        expected_error = (1 + expected_estimate) * log_half_width / NORMAL_QUANTILE_975
    else:
        expected_estimate = result.effect_size
        expected_error = result.effect_size / result.statistic
    actual = run_reference_estimator("ab_revenue", estimator_name, estimand, frame)
    assert_estimates_match(actual, expected_estimate, expected_error, tolerance=0.005)


def test_predicted_probability_matches_statsmodels_logit():
    import statsmodels.api as sm

    frame = generate("obs_hidden", 5000)
    basis = learners.build_spline_basis(FrameData(frame))
    treated = frame.d.to_numpy() == 1
    expected = sm.Logit(treated, basis.T).fit(disp=0).predict()
    np.testing.assert_allclose(learners.predict_probability(basis, treated), expected, atol=1e-5)


def test_predicted_mean_matches_statsmodels_ols():
    import statsmodels.api as sm

    frame = generate("obs_hidden", 5000)
    basis = learners.build_spline_basis(FrameData(frame))
    outcome = frame.y.to_numpy()
    treated = frame.d.to_numpy() == 1
    expected = sm.OLS(outcome[treated], basis.T[treated]).fit().predict(basis.T)
    np.testing.assert_allclose(learners.predict_mean(basis, outcome, treated), expected, rtol=1e-7)


def test_multi_arm_aipw_matches_doubleml():
    frame = generate("multi_arm")

    def fit_arm(arm):
        propensity, mean = multi_arm.fit_nuisances(FrameData(frame), arm)
        predictions = {"ml_m": propensity, "ml_g_d_lvl1": mean, "ml_g_d_lvl0": mean}
        return fit_doubleml("DoubleMLAPO", frame, predictions, treatment_level=arm)

    contrast = fit_arm(2).framework - fit_arm(0).framework
    actual = run_reference_estimator("multi_arm", "aipw", "ate_2", frame)
    assert_estimates_match(actual, contrast.thetas[0], contrast.ses[0])


def test_instrument_aipw_matches_doubleml():
    frame = generate("iv_offer")
    offer_probability, (g0, g1), (r0, r1) = instrument.fit_nuisances(FrameData(frame))
    predictions = {"ml_m": offer_probability, "ml_g0": g0, "ml_g1": g1, "ml_r0": r0, "ml_r1": r1}
    fit = fit_doubleml("DoubleMLIIVM", frame, predictions, instrument_column="z")
    actual = run_reference_estimator("iv_offer", "aipw", "late", frame)
    assert_estimates_match(actual, fit.coef[0], fit.se[0])


def test_wald_matches_statsmodels_two_stage_least_squares():
    import statsmodels.api as sm
    from statsmodels.sandbox.regression.gmm import IV2SLS

    frame = generate("iv_offer")
    fit = IV2SLS(frame.y, sm.add_constant(frame.d), sm.add_constant(frame.z)).fit()
    actual = run_reference_estimator("iv_offer", "wald", "late", frame)
    assert_estimates_match(actual, fit.params["d"], fit.bse["d"], tolerance=0.01)


def test_hidden_confounding_aipw_matches_doubleml(hidden_frame, hidden_doubleml_fit):
    actual = run_reference_estimator("obs_hidden", "aipw", "ate", hidden_frame)
    assert_estimates_match(actual, hidden_doubleml_fit.coef[0], hidden_doubleml_fit.se[0])


def test_sensitivity_bound_matches_doubleml(hidden_frame, hidden_doubleml_fit):
    rho = resolve_dataset("obs_hidden").population.constants["rho"].value
    bounds = hidden_doubleml_fit.sensitivity_analysis(0.08, 0.08, rho).sensitivity_params
    actual = run_reference_estimator("obs_hidden", "sensitivity_bound", "ate", hidden_frame)
    assert_estimates_match(actual, bounds["theta"]["lower"][0], bounds["se"]["lower"][0])


def test_cluster_robust_matches_statsmodels():
    import statsmodels.formula.api as smf

    frame = generate("cluster_trial")
    fit = smf.ols("y ~ d", frame).fit(cov_type="cluster", cov_kwds={"groups": frame.cluster_id})
    actual = run_reference_estimator("cluster_trial", "cluster_robust", "ate", frame)
    assert_estimates_match(actual, fit.params["d"], fit.bse["d"], tolerance=1e-9)


def test_cluster_means_matches_statsmodels():
    import statsmodels.formula.api as smf

    frame = generate("cluster_trial")
    fit = smf.ols("y ~ d", frame.groupby("cluster_id").mean()).fit(cov_type="HC2")
    actual = run_reference_estimator("cluster_trial", "cluster_means", "cluster_ate", frame)
    assert_estimates_match(actual, fit.params["d"], fit.bse["d"], tolerance=1e-9)


def test_callaway_santanna_att_matches_diff_diff(rollout_frame, callaway_santanna_fit):
    actual = run_reference_estimator("panel_rollout", "callaway_santanna", "att", rollout_frame)
    assert_estimates_match(actual, callaway_santanna_fit.overall_att, callaway_santanna_fit.overall_se)


def test_callaway_santanna_cell_effect_matches_diff_diff(rollout_frame, callaway_santanna_fit):
    cell = callaway_santanna_fit.group_time_effects[5, 7]
    actual = run_reference_estimator("panel_rollout", "callaway_santanna", "att_g5_t7", rollout_frame)
    assert_estimates_match(actual, cell["effect"], cell["se"])


def test_adjusted_callaway_santanna_matches_diff_diff(rollout_frame):
    from diff_diff import CallawaySantAnna

    model = CallawaySantAnna(estimation_method="reg")
    fit = model.fit(rollout_frame, **PANEL_ROLES, covariates=rollout_frame.attrs["confounders"])
    actual = run_reference_estimator("panel_rollout", "callaway_santanna_adjusted", "att", rollout_frame)
    assert_estimates_match(actual, fit.overall_att, fit.overall_se, tolerance=0.005)


def test_two_way_fixed_effects_matches_statsmodels(rollout_frame):
    import statsmodels.formula.api as smf

    demeaned = rollout_frame[["y", "d"]] - rollout_frame.groupby("user_id")[["y", "d"]].transform("mean")
    model = smf.ols("y ~ d + C(period)", demeaned.assign(period=rollout_frame.period))
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": rollout_frame.user_id})
    actual = run_reference_estimator("panel_rollout", "two_way_fixed_effects", "att", rollout_frame)
    assert_estimates_match(actual, fit.params["d"], fit.bse["d"])


def test_naive_estimators_benchmark_prints_every_case():
    result = run_command(sys.executable, REPOSITORY_ROOT / "benchmarks/naive_estimators.py", "--share", 0.01)
    assert result.exit_code == 0, result.stderr
    assert result.stdout.count("| valid: ") == 8
    assert "| fails |" not in result.stdout
