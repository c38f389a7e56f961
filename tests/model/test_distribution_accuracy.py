"""The distributions' quantiles, CDFs and draws against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from dgp_pipeline.model import distributions

ROW_VALUES = np.linspace(0.2, 0.8, 99)  # a different parameter value for each row


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (distributions.Beta(0.1, 20), stats.beta(2, 18)),
        (distributions.Beta(0.45, 14), stats.beta(6.3, 7.7)),
        (distributions.Beta(0.5, 1), stats.beta(0.5, 0.5)),
        (distributions.LogNormal(2.5, 0.5), stats.lognorm(0.5, scale=np.exp(2.5))),
        (distributions.NegativeBinomial(5, 0.5, cap=200), stats.nbinom(2, 2 / 7)),
        (distributions.Bernoulli(0.6), stats.bernoulli(0.6)),
    ],
)
def test_from_normal_returns_the_matching_quantile(distribution, reference):
    normal_scores = np.linspace(-5, 5, 2003)
    values = distribution.from_normal(normal_scores).astype(float)
    np.testing.assert_allclose(values, reference.ppf(special.ndtr(normal_scores)), rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(distribution.cdf(values), reference.cdf(values), atol=1e-12)


@given(seed=st.integers(0, 99), max_rate=st.floats(0.01, 100) | st.floats(100, 1e6), row_count=st.integers(1, 3000))
def test_poisson_draws_are_quantiles_of_uniform_draws(seed, max_rate, row_count):
    uniforms = np.random.default_rng(seed).random(row_count)
    for rate in (max_rate, np.linspace(0.01, max_rate, row_count)):
        draws = distributions.Poisson(rate).draw(np.random.default_rng(seed), (row_count,))
        np.testing.assert_array_equal(draws, stats.poisson.ppf(uniforms, rate))


@pytest.mark.parametrize(
    ("distribution", "reference"),
    [
        (distributions.Normal(ROW_VALUES, 2 * ROW_VALUES), stats.norm(ROW_VALUES, 2 * ROW_VALUES)),
        (distributions.LogNormal(ROW_VALUES, ROW_VALUES), stats.lognorm(ROW_VALUES, scale=np.exp(ROW_VALUES))),
        (distributions.Uniform(ROW_VALUES, 3 * ROW_VALUES), stats.uniform(ROW_VALUES, 2 * ROW_VALUES)),
        (distributions.Gamma(4 * ROW_VALUES, ROW_VALUES), stats.gamma(4 * ROW_VALUES, scale=0.25)),
        (distributions.Beta(ROW_VALUES, 9), stats.beta(9 * ROW_VALUES, 9 - 9 * ROW_VALUES)),
        (distributions.NegativeBinomial(10 * ROW_VALUES, 0.5, 999), stats.nbinom(2, 2 / (2 + 10 * ROW_VALUES))),
        (distributions.Categorical([1 - ROW_VALUES, ROW_VALUES]), stats.bernoulli(ROW_VALUES)),
        (distributions.Choice([1 - ROW_VALUES, ROW_VALUES], [3, 4]), stats.bernoulli(ROW_VALUES, loc=3)),
    ],
    ids=lambda distribution: type(distribution).__name__,
)
def test_distribution_accepts_parameters_that_vary_by_row(distribution, reference):
    uniforms = np.random.default_rng(0).random(distribution.shape)
    expected_quantiles = reference.ppf(uniforms)
    np.testing.assert_allclose(distribution.quantile(uniforms), expected_quantiles, rtol=1e-9)
    np.testing.assert_allclose(distribution.cdf(expected_quantiles), reference.cdf(expected_quantiles), rtol=1e-9)
