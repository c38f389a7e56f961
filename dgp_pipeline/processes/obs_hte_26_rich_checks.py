"""The checks that obs_hte_26_rich adds to those of its design."""

import operator
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from dgp_pipeline.authoring import (
    BERNOULLI,
    ROUNDING,
    Array,
    Check,
    Comparisons,
    Estimate,
    Population,
    Role,
    Term,
    close,
    compare_shares,
    gamma_noise,
    oracle_vs_outcomes,
    rules,
    sigmoid,
    within_bins,
)
from dgp_pipeline.model.process import Block

if TYPE_CHECKING:
    from dgp_pipeline.processes.obs_hte_26_rich import ObsParams

GAMMA_QUANTILE_LEVELS = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 0.999])


def build_checks(population: Population[ObsParams]) -> list[Check]:
    return [
        _build_zero_share_check(population),
        _build_gamma_shape_check(population.params.gamma_shape),
        _build_oracle_check(population),
        _build_effect_check(),
        _build_overlap_check(population),
        _build_adverse_selection_check(population),
    ]


def _select_assigned_arm(block: Block, name: str) -> Array:
    """Return each user's value of the shared value `name`, which holds one array for each arm."""
    control_values, treated_values = block[name]
    return np.asarray(np.where(block.d, treated_values, control_values))


def _build_zero_share_check(population: Population[ObsParams]) -> Check:
    term = Term(
        "share of y = 0",
        lambda block: (block.y == 0, 1 - _select_assigned_arm(block, "positive_probabilities")),
        BERNOULLI,
        [*population.named(Role.CONFOUNDER), "d"],
    )
    return within_bins(population, "outcomes", "zero_share", "The share of zeros is 1 − p_pos, within bins.", [term])


def _build_gamma_shape_check(shape: float) -> Check:
    quantiles = special.gammaincinv(shape, GAMMA_QUANTILE_LEVELS) / shape
    labels = [f"share of positive y with y / μ_pos ≤ {quantile:.4g}" for quantile in quantiles]

    def count_outcomes(block: Block) -> Array:
        """Return the number of positive outcomes, then the number at or below each quantile."""
        ratios = (block.y / _select_assigned_arm(block, "positive_means")).compress(block.y > 0)
        return np.array([len(ratios), *(np.count_nonzero(ratios <= quantile) for quantile in quantiles)])

    def compare_counts(counts: Array, alpha: float) -> Comparisons:
        return compare_shares(labels, counts[1:], counts[0], GAMMA_QUANTILE_LEVELS, alpha)

    description = (
        "A positive outcome divided by its mean follows the gamma distribution, from the 1% to the 99.9% quantile."
    )
    return Check("outcomes", "gamma_shape", description, count_outcomes, compare_counts)


def _build_oracle_check(population: Population[ObsParams]) -> Check:
    noise_bound = gamma_noise(population.params.gamma_shape)
    bin_columns = [*population.named(Role.CONFOUNDER), "g0"]

    def build_mean_term(arm: int) -> Term:
        # y / g is heavy-tailed where p_pos is small, whereas y · p_pos / g is a Bernoulli times a gamma with mean 1.
        def compute_scaled_outcome(block: Block) -> tuple[Array, Array]:
            probability = block.positive_probabilities[arm]
            return block[f"y{arm}"] * probability / block[f"g{arm}"], probability

        label = f"mean of y{arm} · positive_probabilities / g{arm}"
        return Term(label, compute_scaled_outcome, noise_bound, bin_columns)

    def find_induced_positives(block: Block) -> tuple[Array, Array]:
        """Return whether each outcome is positive only with treatment, and the probability of that."""
        control_probability, treated_probability = block.positive_probabilities
        return (block.y0 == 0) & (block.y1 > 0), treated_probability - control_probability

    terms = [
        build_mean_term(0),
        build_mean_term(1),
        Term("share of y0 = 0 < y1", find_induced_positives, BERNOULLI, []),
    ]
    return oracle_vs_outcomes(population, terms)


def _build_effect_check() -> Check:
    def has_stated_outcome_ratio(block: Block) -> Array:
        return np.asarray((block.y0 == 0) | close(block.y1, block.y0 * np.exp(block.tau_link)))

    def has_stated_mean_ratio(block: Block) -> Array:
        probability = block.positive_probabilities[0]
        expected_ratio = np.exp(block.tau_link) / (probability + (1 - probability) * np.exp(-block.tau_zi))
        return close(block.g1 / block.g0, expected_ratio)

    return rules(
        "oracle",
        "effect",
        "The potential outcomes and their means differ by the stated effects.",
        {
            "y1 = y0 · exp(tau_link) if y0 > 0": has_stated_outcome_ratio,
            "g1 / g0 = the ratio that tau_link and tau_zi imply": has_stated_mean_ratio,
        },
    )


def _build_overlap_check(population: Population[ObsParams]) -> Check:
    score_limits = population.params.score_bound * np.array([-1, 1])
    low, high = sigmoid(population.constants["alpha_d"].value + score_limits)

    def is_within_limits(block: Block) -> Array:
        return np.asarray((block.m >= low * (1 - ROUNDING)) & (block.m <= high + ROUNDING))

    description = "Every propensity lies within the limits that score_bound sets."
    return rules("oracle", "overlap", description, {f"{low:.4g} ≤ m ≤ {high:.4g}": is_within_limits})


def _build_adverse_selection_check(population: Population[ObsParams]) -> Check:
    median_g0 = population.compute_quantiles("g0", [0.5])[0]
    means = population.means(lambda block: (block.m * (block.g0 <= median_g0), block.m))
    expected_share = Estimate.from_means(operator.truediv, means)
    labels = ["share of the treated whose g0 is below the population's median"]

    def count_treated(block: Block) -> Array:
        """Return the number of treated users, then the number of those with g0 at or below the median."""
        return np.array([np.count_nonzero(block.d), np.count_nonzero((block.d == 1) & (block.g0 <= median_g0))])

    def compare_counts(counts: Array, alpha: float) -> Comparisons:
        return compare_shares(labels, counts[1:], counts[0], expected_share.value, alpha, expected_share.margin)

    description = "Users with a low g0 are over-represented among the treated, to the degree that the parameters imply."
    return Check("oracle", "adverse_selection", description, count_treated, compare_counts)
