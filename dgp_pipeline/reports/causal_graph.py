"""Derive a population's causal graph by resampling each cause and detecting which columns change."""

import functools
from collections.abc import Mapping

from dgp_pipeline.checks.structural import resample_block
from dgp_pipeline.model.columns import COVARIATE_ROLES, Role
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.lineage import get_lineage
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.resampling import find_differences

type Edge = tuple[str, str]  # (cause, effect)

# A true effect of at most this magnitude is rounding error.
ZERO_EFFECT_TOLERANCE = 1e-12


def find_causal_edges(population: Population, true_effects: Mapping[str, Estimate]) -> list[Edge]:
    """Return the edges among the covariates X, the latents U, the instruments, treatment, outcome and pre-period.

    `true_effects` are the stored values of the estimands, which take about a second to compute again.
    """
    edges = list(_find_resampling_edges(population))
    if _has_treatment_effect(population, true_effects):
        edges.append((population.named(Role.TREATMENT)[0], population.named(Role.OUTCOME)[0]))
    return edges


@functools.lru_cache(maxsize=8)
def _find_resampling_edges(population: Population) -> tuple[Edge, ...]:
    """Return the edges from X, U and the instruments. The plot, the card and Dagster's metadata each request them."""
    lineage = get_lineage(population)
    instruments = population.named(Role.INSTRUMENT)
    treatment = population.named(Role.TREATMENT)[0]
    outcome = population.named(Role.OUTCOME)[0]
    assignment_columns = [*instruments, treatment, *population.named(Role.COHORT)]

    variables_by_cause = {"X": population.named(*COVARIATE_ROLES), "U": lineage.latents}
    for instrument in instruments:
        variables_by_cause[instrument] = [instrument]

    # Holding an effect's mediators fixed leaves only the direct path from the cause.
    mediators_by_effect: dict[str, list[str]] = {instrument: [] for instrument in instruments}
    mediators_by_effect[treatment] = instruments
    for name in (outcome, *population.named(Role.PRE_PERIOD)[:1]):
        mediators_by_effect[name] = assignment_columns

    block = resample_block(population)
    edges = []
    for cause, variables in variables_by_cause.items():
        streams = [stream for variable in variables for stream in lineage.streams[variable]]
        for effect, mediators in mediators_by_effect.items():
            if effect == cause:
                continue
            fixed_columns = {name: block[name] for name in mediators if name != cause}
            resampled_block = resample_block(population, streams, fixed_columns)
            if find_differences(block[effect], resampled_block[effect]).any():
                edges.append((cause, effect))
    return tuple(edges)


def _has_treatment_effect(population: Population, true_effects: Mapping[str, Estimate]) -> bool:
    causal_names = {name for name, estimand in population.estimands.items() if estimand.is_causal}
    return any(abs(true_effects[name].value) > ZERO_EFFECT_TOLERANCE for name in causal_names & true_effects.keys())
