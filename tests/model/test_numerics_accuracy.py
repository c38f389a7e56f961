"""The fast numerical functions against NumPy and SciPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from dgp_pipeline.model.numerics import logistic_normal_mean, tanh, tanh_ln


@given(scale=st.sampled_from([0, 0.3, 1.2, 2.8, 10]), log_odds=st.floats(-120, 120) | st.floats(-5, 5))
def test_logistic_normal_mean_matches_quadrature(scale, log_odds):
    def compute_integrand(latent):
        return special.expit(log_odds + scale * latent) * stats.norm.pdf(latent)

    expected, _ = integrate.quad(compute_integrand, -10, 10, points=np.arange(-9, 10), epsabs=1e-13)
    assert abs(logistic_normal_mean(scale)(np.array([log_odds]))[0] - expected) < 1e-10


def test_tanh_and_tanh_ln_match_numpy():
    values = np.linspace(-20, 20, 100_001)
    np.testing.assert_allclose(tanh(values), np.tanh(values), rtol=0, atol=5e-16)
    np.testing.assert_allclose(tanh_ln(np.exp(values)), np.tanh(values), rtol=0, atol=5e-16)
