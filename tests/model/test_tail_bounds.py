import pytest
from scipy.stats import binom

from dgp_pipeline.model.tail_bounds import compute_bernstein_bound


@pytest.mark.parametrize("row_count", [1, 7, 100, 10_000, 10**7])
@pytest.mark.parametrize("probability", [1e-4, 0.05, 0.5])
def test_bernstein_bound_covers_the_exact_binomial_tails(row_count, probability):
    alpha = 1e-9
    mean = row_count * probability
    bound = compute_bernstein_bound(mean * (1 - probability), 1 / 3, alpha)
    distribution = binom(row_count, probability)
    assert distribution.sf(mean + bound) + distribution.cdf(mean - bound) <= alpha
