"""Response surfaces: random functions of a table's covariates, as in the 2016 ACIC competition.

The order of the draws from `rng` determines each surface, and therefore the released data. Do not reorder them.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dgp_pipeline.authoring import Array
from dgp_pipeline.processes.encoded_table import EncodedTable

MAX_ACTIVE_COVARIATES = 10  # the number of covariates that the surfaces depend on
# The weight of the baseline surface in the selection surface. This overlap makes the covariates confounders.
CONFOUNDING_WEIGHT = 0.6


@dataclass(frozen=True)
class Surfaces:
    """Each array has one value for each row of the table, with mean 0 and variance 1."""

    baseline: Array
    effect: Array
    selection: Array


@functools.lru_cache(maxsize=4)
def draw_surfaces(table: EncodedTable, surface_seed: int, nonlinearity: float) -> Surfaces:
    """Draw the three surfaces. The table must have a covariate that is not constant."""
    rng = np.random.default_rng([26, surface_seed])
    covariates = _choose_active_covariates(rng, table)
    covariate_ranks = [_compute_ranks(values) for values in covariates]

    def draw_surface() -> Array:
        # Dividing by the largest magnitude first keeps the variance from overflowing or underflowing.
        linear_terms = (rng.normal() * _standardize_values(values / np.abs(values).max()) for values in covariates)
        linear = _standardize_values(np.asarray(sum(linear_terms)))
        nonlinear_terms = (_draw_nonlinear_term(rng, ranks, covariate_ranks) for ranks in covariate_ranks)
        nonlinear = _standardize_values(np.asarray(sum(nonlinear_terms)))
        mixture = _standardize_values(math.sqrt(1 - nonlinearity) * linear + math.sqrt(nonlinearity) * nonlinear)
        # If the only covariate is binary, the two parts can cancel exactly.
        return mixture if mixture.any() else linear

    baseline = draw_surface()
    effect = draw_surface()
    selection = CONFOUNDING_WEIGHT * baseline + math.sqrt(1 - CONFOUNDING_WEIGHT**2) * draw_surface()
    return Surfaces(baseline, effect, _standardize_values(selection))


def _choose_active_covariates(rng: np.random.Generator, table: EncodedTable) -> list[Array]:
    """Return the values of up to MAX_ACTIVE_COVARIATES random covariates that are not constant."""
    active_covariates = []
    for index in rng.permutation(len(table.covariates)):
        values = table.covariates[index].select_rows(slice(None)).astype(float)
        if values.min() < values.max():
            active_covariates.append(values)
        if len(active_covariates) == MAX_ACTIVE_COVARIATES:
            break
    return active_covariates


def _draw_nonlinear_term(rng: np.random.Generator, ranks: Array, covariate_ranks: Sequence[Array]) -> Array:
    """Draw a weighted sum of a step in `ranks`, a sine wave, and an interaction with one of `covariate_ranks`."""
    step = ranks > rng.uniform(ranks.min(), ranks.max())
    frequency = rng.uniform(0.5, 1.5)
    phase = rng.random()
    wave = np.sin(2 * math.pi * (frequency * ranks + phase))
    other_ranks = covariate_ranks[int(rng.integers(len(covariate_ranks)))]
    interaction = (ranks - 0.5) * (other_ranks - 0.5)
    return np.asarray(sum(rng.normal() * _standardize_values(term.astype(float)) for term in (step, wave, interaction)))


def _standardize_values(values: Array) -> Array:
    """Return `values` scaled to mean 0 and variance 1, or zeros if they are constant."""
    std = values.std()
    if std > 1e-12:
        return np.asarray((values - values.mean()) / std)
    return np.zeros(len(values))


def _compute_ranks(values: Array) -> Array:
    """Return ranks scaled to (0, 1). Tied values get their mid-rank."""
    _, unique_indices, counts = np.unique(values, return_inverse=True, return_counts=True)
    unique_ranks = (counts.cumsum() - counts / 2) / len(values)
    return np.asarray(unique_ranks[unique_indices])
