"""The checks that follow from a process's declarations alone: its distributions, its copula and its columns' roles."""

import functools
import hashlib
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from scipy import special

from dgp_pipeline.checks.binning import DECILES, Term, follows, within_bins
from dgp_pipeline.checks.check import Check, Comparisons, close, compare_shares, rules
from dgp_pipeline.model.columns import COVARIATE_ROLES, ORACLE
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.evaluation import get_definition, get_distribution
from dgp_pipeline.model.lineage import get_lineage
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.tail_bounds import BERNOULLI

QUANTILE_LEVELS = [0.001, 0.01, 0.05, *DECILES, 0.95, 0.99, 0.999]


def build_covariate_checks(population: Population) -> Iterator[Check]:
    """Yield the checks of each table of covariates."""
    covariates = [column for column in population.columns.values() if column.role in COVARIATE_ROLES]
    for table, columns in itertools.groupby(covariates, key=lambda column: column.table):
        yield from _build_table_checks(population, table, [column.name for column in columns])


def _build_table_checks(population: Population, table: str, names: Sequence[str]) -> Iterator[Check]:
    sample = population.reference_sample
    copula_names = population.process.copula.columns
    marginals: dict[str, Law] = {}  # drawn from the same distribution on every row
    conditional_names = []  # drawn from a distribution whose parameters vary by row
    formula_names = []  # computed by their equation
    for name in names:
        definition = get_definition(sample, name)
        if not isinstance(definition, Law):
            formula_names.append(name)
        elif not definition.shape:
            marginals[name] = definition
        elif name not in copula_names:
            conditional_names.append(name)
    predecessors = {name: _find_predecessors(population, name) for name in [*marginals, *conditional_names]}

    if marginals:
        yield _build_marginals_check(population, table, marginals)

    independent_names = [name for name in marginals if name not in copula_names and predecessors[name]]
    if independent_names:
        terms = [below_median(population, name, marginals[name], predecessors[name]) for name in independent_names]
        yield within_bins(population, table, "independence", "Each covariate is independent of the others.", terms)

    if conditional_names:
        terms = []
        for name in conditional_names:
            terms += build_distribution_terms(population, name, predecessors[name])
        description = "Each feature follows its conditional distribution, within bins of the covariates before it."
        yield within_bins(population, table, "conditional_rates", description, terms)

    if formula_names:
        holds = {f"the definition of {name}": functools.partial(_compare_with_formula, name) for name in formula_names}
        yield rules(table, "definitions", "Each feature is what its formula gives on the stored rows.", holds)

    continuous_names = [name for name in marginals if _is_continuous(sample[name])]
    if continuous_names:
        yield _build_distinct_blocks_check(table, continuous_names)

    if len(copula_names) > 1 and all(name in marginals for name in copula_names):
        yield _build_copula_check(population, table, marginals)


def build_latent_checks(population: Population) -> Iterator[Check]:
    """Yield the check of the latents' distributions, if the process draws a latent outside its copula."""
    lineage = get_lineage(population)
    covariates = population.named(*COVARIATE_ROLES)
    terms = []
    for name in lineage.latents:
        is_drawn = isinstance(get_definition(population.reference_sample, name), Law)
        if is_drawn and name not in population.process.copula.columns:
            non_descendants = [covariate for covariate in covariates if not lineage.is_descendant(covariate, name)]
            terms += build_distribution_terms(population, name, non_descendants)
    if terms:
        description = "Each latent follows its distribution, within bins of the covariates that it does not cause."
        yield within_bins(population, ORACLE, "latents", description, terms)


def build_distribution_terms(population: Population, name: str, within: Sequence[str]) -> list[Term]:
    """Build the terms which test that a column follows the distribution that its equation returns."""
    return follows(population, name, lambda block: get_distribution(block, name), within)


def below_median(population: Population, name: str, law: Law, within: Sequence[str]) -> Term:
    """Build a term which tests that a column is independent of the features in `within`.

    Parameters
    ----------
    population : Population
        The population that the process's `checks` method receives.
    name : str
        The column to test.
    law : Law
        The column's marginal distribution, with scalar parameters.
    within : sequence of str
        The features to bin by, as for `Term`.

    Returns
    -------
    Term
        The indicator that the column is at most its median, whose mean must be the same in every bin.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Bernoulli, Population, below_median
    >>> from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26
    >>> uncalibrated = Population(CupedBinary26, CupedBinary26.defaults, {})
    >>> population = Population(CupedBinary26, CupedBinary26.defaults, CupedBinary26.calibrate(uncalibrated))
    >>> below_median(population, "d", Bernoulli(0.5), within=["y0"]).label
    'share of d ≤ 0'
    """
    median, probability = _find_median_split(population, name, law)
    label = f"share of {name} ≤ {median:.4g}"
    return Term(label, lambda block: (block[name] <= median, probability), BERNOULLI, within)


def _find_median_split(population: Population, name: str, distribution: Law) -> tuple[float, float]:
    """Return the threshold that splits a column most evenly, and the probability of not exceeding it."""
    thresholds = population.compute_quantiles(name, [0, *QUANTILE_LEVELS])
    probabilities = distribution.cdf(thresholds)
    best = int(np.argmin(np.abs(probabilities - 0.5)))
    return thresholds[best].item(), float(probabilities[best])


def _find_predecessors(population: Population, name: str) -> list[str]:
    """Return the covariates that are declared before the covariate `name`, and are not computed from it."""
    covariates = [column.name for column in population.columns.values() if column.role in COVARIATE_ROLES]
    earlier_names = covariates[: covariates.index(name)]
    return [earlier for earlier in earlier_names if not get_lineage(population).is_descendant(earlier, name)]


def _compare_with_formula(name: str, block: Block) -> Array:
    return close(block[name], np.asarray(get_definition(block, name)))


def _is_continuous(values: Array) -> bool:
    """Return whether ties are so rare that two independent blocks never start with the same few values."""
    return values.dtype.kind == "f" and len(np.unique(values)) > values.size / 2


def _build_marginals_check(population: Population, table: str, marginals: Mapping[str, Law]) -> Check:
    quantiles = {name: population.compute_quantiles(name, QUANTILE_LEVELS) for name in marginals}
    thresholds = [(name, quantile) for name in marginals for quantile in quantiles[name]]
    labels = [f"share of {name} ≤ {quantile:.4g}" for name, quantile in thresholds]
    subjects = {label: [name] for label, (name, _) in zip(labels, thresholds, strict=True)}
    expected = np.concatenate([marginals[name].cdf(quantiles[name]) for name in marginals]).clip(0, 1)

    def count_rows_below(block: Block) -> Array:
        counts = [np.count_nonzero(block[name] <= quantile) for name, quantile in thresholds]
        return np.array([math.prod(block.shape), *counts])

    def compare_counts(total: Array, alpha: float) -> Comparisons:
        return compare_shares(labels, total[1:], total[0], expected, alpha)

    description = "Each covariate follows its distribution, from the 0.1% to the 99.9% quantile."
    return Check(table, "marginals", description, count_rows_below, compare_counts, subjects=subjects)


def _build_copula_check(population: Population, table: str, marginals: Mapping[str, Law]) -> Check:
    copula = population.process.copula
    names = copula.columns
    splits = [_find_median_split(population, name, marginals[name]) for name in names]
    medians, probabilities = zip(*splits, strict=True)
    pairs = list(itertools.combinations(range(len(names)), 2))
    subjects = {f"share with {names[i]} and {names[j]} both low or both high": [names[i], names[j]] for i, j in pairs}
    expected = np.array(
        [_compute_concordance(probabilities[i], probabilities[j], copula.matrix[i, j]) for i, j in pairs]
    )

    def count_concordant_rows(block: Block) -> Array:
        is_low = [block[name] <= median for name, median in zip(names, medians, strict=True)]
        counts = [np.count_nonzero(is_low[i] == is_low[j]) for i, j in pairs]
        return np.array([is_low[0].size, *counts])

    def compare_counts(total: Array, alpha: float) -> Comparisons:
        return compare_shares(list(subjects), total[1:], total[0], expected, alpha)

    description = "Each pair of covariates is as concordant as its correlation implies, sign included."
    return Check(table, "copula", description, count_concordant_rows, compare_counts, subjects=subjects)


def _compute_concordance(p: float, q: float, rho: float) -> float:
    """Return the probability that two normals with correlation `rho` are on the same side of their p and q quantiles.

    By Plackett's identity, Φ₂(h, k; rho) = pq + ∫ φ₂(h, k; r) dr from 0 to rho, where h = Φ⁻¹(p) and k = Φ⁻¹(q).
    """
    h = special.ndtri(p)
    k = special.ndtri(q)
    nodes, weights = np.polynomial.legendre.leggauss(48)
    r = rho * (nodes + 1) / 2
    density = np.exp(-(h * h - 2 * r * h * k + k * k) / (2 * (1 - r * r))) / (2 * np.pi * np.sqrt(1 - r * r))
    both_low = p * q + rho / 2 * (weights * density).sum()
    return float(1 - p - q + 2 * both_low)


def _build_distinct_blocks_check(table: str, names: Sequence[str]) -> Check:
    def hash_first_rows(block: Block) -> list[bytes]:
        first_rows = b"".join(block[name].ravel()[:8].tobytes() for name in names)
        return [hashlib.blake2b(first_rows, digest_size=12).digest()]

    def count_duplicates(digests: list[bytes], alpha: float) -> Comparisons:
        duplicate_count = len(digests) - len(set(digests))
        return Comparisons(["blocks whose first rows repeat another block's"], np.array([duplicate_count]), 0.0, 0.0)

    description = "No block of rows repeats another."
    return Check(table, "distinct_blocks", description, hash_first_rows, count_duplicates, operator.iadd)
