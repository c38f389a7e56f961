"""The two core processes against reference values that were computed independently by Monte Carlo."""

import numpy as np
import pytest
from helpers import CUPED, OBS
from scipy import special

from dgp_pipeline import generate_obs_hte_26_rich, make_cuped_binary_26
from dgp_pipeline.processes import get_built_in_datasets

CAUSALIS_PARAMS = {"baseline_gain": 1, "pre_target_corr": 0.4}


def assert_mean_matches(values, expected, reference_error=0.00005):
    """Assert that the mean is within 4 standard errors, including that of the reference value."""
    sampling_error = values.std() / np.sqrt(len(values))
    assert abs(values.mean() - expected) < 4 * np.hypot(sampling_error, reference_error)


@pytest.mark.parametrize(
    ("name", "params", "quantity", "expected", "reference_error"),
    [
        (CUPED, {}, "control_conversion", 0.3522, 0.0001),
        (CUPED, {}, "correlation_ceiling", 0.7218, 0.0001),
        (CUPED, {}, "sigma_noise", 0.1665, 0.0001),
        (CUPED, {}, "ate", 0.008551, 0.000001),
        (CUPED, CAUSALIS_PARAMS, "correlation_ceiling", 0.451, 0.0003),
        (CUPED, CAUSALIS_PARAMS, "ate", 0.01189, 0.000003),
        (OBS, {}, "alpha_d", -2.0361, 0.0002),
        (OBS, {}, "ate", 21.05, 0.02),
        (OBS, {}, "att", 11.87, 0.01),
    ],
)
def test_population_matches_reference(name, params, quantity, expected, reference_error):
    population = get_built_in_datasets()[name].with_overrides(params=params).population
    estimate = (population.constants | population.effects)[quantity]
    assert abs(estimate.value - expected) < 3.5 * np.hypot(estimate.error, reference_error)
    assert estimate.error < 4 * reference_error


def test_cuped_rows_match_reference():
    frame = make_cuped_binary_26(n=3_000_000, seed=1)
    control = frame[frame.d == 0]
    assert_mean_matches(frame.d, 0.5)
    assert_mean_matches(control.y, 0.3522, 0.0001)
    assert_mean_matches(frame.cate, 0.008551, 0.000001)
    assert_mean_matches(frame.y1 - frame.y0, 0.008551, 0.000001)
    assert_mean_matches(frame.tau_link, 0.07255, 0.00002)
    assert_mean_matches(frame.y_pre, 0, 0.0001)
    assert control.y.corr(control.y_pre) == pytest.approx(0.65, abs=0.002)
    assert frame.g0.var() / frame.y0.var() == pytest.approx(0.41, abs=0.01)
    assert abs(frame.latent_u.corr(np.log(frame.tenure_months))) < 0.003


def test_observational_rows_match_reference():
    frame = generate_obs_hte_26_rich(n=3_000_000, seed=1)
    assert_mean_matches(frame.d, 0.05)
    assert_mean_matches(frame.cate, 21.05, 0.02)
    assert_mean_matches(frame.cate[frame.d == 1], 11.87, 0.01)
    assert_mean_matches(frame.y[frame.d == 0], 79.04, 0.05)
    assert_mean_matches(frame.y[frame.d == 1], 58.64, 0.03)
    assert_mean_matches(frame.y0 > 0, 0.5623)
    assert_mean_matches(frame.premium_user, 0.7440, 0.0001)
    assert_mean_matches(frame.mobile_user, 0.8753, 0.0001)
    assert_mean_matches(frame.referred_user, 0.2729, 0.0001)
    assert frame.urban_resident.corr(frame.avg_sessions_week) == pytest.approx(0.074, abs=0.003)
    assert frame.cate.min() > 0


def test_cuped_outcome_has_no_latent_without_pre_period():
    frame = make_cuped_binary_26(add_pre=False)
    assert "y_pre" not in frame
    np.testing.assert_allclose(special.logit(frame.g1) - special.logit(frame.g0), frame.tau_link, atol=1e-6)
