"""The checks that cuped_binary_26 adds to those of its design."""

from typing import TYPE_CHECKING

from dgp_pipeline.authoring import (
    BERNOULLI,
    ROUNDING,
    Check,
    Normal,
    Population,
    Role,
    Term,
    below_median,
    control_correlation,
    normal_noise,
    oracle_vs_outcomes,
    rules,
    sigmoid,
    within_bins,
)

if TYPE_CHECKING:
    from dgp_pipeline.processes.cuped_binary_26 import CupedParams


def build_checks(population: Population[CupedParams]) -> list[Check]:
    checks = [_build_oracle_check(population), _build_latent_independence_check(population), _build_effect_check()]
    if population.params.add_pre:
        checks += [_build_correlation_check(population), _build_balance_check(population)]
    return checks


def _build_oracle_check(population: Population[CupedParams]) -> Check:
    confounders = population.named(Role.CONFOUNDER)
    terms = [
        Term("mean of y0", lambda block: (block.y0, block.g0), BERNOULLI, [*confounders, "g0"]),
        Term("mean of y1", lambda block: (block.y1, block.g1), BERNOULLI, [*confounders, "g0"]),
        # The effect is below the tolerance of either arm. The arms share their noise, so y1 − y0 can detect it.
        Term("mean of y1 − y0", lambda block: (block.y1 - block.y0, block.cate), BERNOULLI, [*confounders, "cate"]),
        Term(
            "mean of y0 given latent_u",
            lambda block: (block.y0, sigmoid(block.baseline_log_odds + block.latent_weight * block.latent_u)),
            BERNOULLI,
            ["latent_u"],
        ),
    ]
    return oracle_vs_outcomes(population, terms)


def _build_latent_independence_check(population: Population[CupedParams]) -> Check:
    term = below_median(population, "latent_u", Normal(), [*population.named(Role.CONFOUNDER), "d"])
    return within_bins(population, "oracle", "latent_independence", "U is independent of X and of treatment.", [term])


def _build_effect_check() -> Check:
    return rules(
        "oracle",
        "effect",
        "The effect is never negative, and cate is at most tau_link times the logistic function's maximum slope.",
        {
            "0 ≤ cate ≤ tau_link / 4": lambda block: (
                (block.cate >= -ROUNDING) & (block.cate <= block.tau_link / 4 + ROUNDING)
            ),
            "y0 ≤ y1": lambda block: block.y0 <= block.y1,
        },
    )


def _build_correlation_check(population: Population[CupedParams]) -> Check:
    constants = population.constants
    return control_correlation(population, constants["control_correlation"], constants["control_conversion"].value)


def _build_balance_check(population: Population[CupedParams]) -> Check:
    noise_bound = normal_noise(population.constants["sigma_noise"].value)
    terms = [
        Term("treated share", lambda block: (block.d, block.p.treatment_rate), BERNOULLI, ["y_pre"]),
        Term("mean of y_pre", lambda block: (block.y_pre, block.pre_signal), noise_bound, ["d", "y"]),
    ]
    description = "y_pre is balanced between the arms, and its noise is independent of treatment and outcome."
    return within_bins(population, "y_pre", "balance", description, terms)
