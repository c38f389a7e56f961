"""Checks of a conditional mean within bins of other columns, since an overall mean hides errors that cancel."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic

import numpy as np

from dgp_pipeline.checks.check import Check, Comparisons, Input_co, Subject, widen_input
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.evaluation import get_state
from dgp_pipeline.model.numerics import Array, Value, count_below
from dgp_pipeline.model.population import Population, compute_distinct_quantiles
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.tail_bounds import ROUNDING, TailBound, compute_bernstein_bound

DECILES = np.arange(1, 10) / 10
MAX_CELL_COUNT = 2048  # in the joint histogram of one batch of features


@dataclass(frozen=True)
class Term(Generic[Input_co]):  # noqa: UP046 (a type parameter cannot be declared covariant)
    """Independent values whose conditional mean is known, to be tested by `within_bins`.

    Parameters
    ----------
    label : str
        What the mean of the values is, such as "mean of y0".
    pair : callable
        Returns the values of a block, and their conditional mean as an array or a number.
    noise : TailBound
        The tail bound of the values: `BERNOULLI`, or the result of `normal_noise` or `gamma_noise`.
    within : sequence of str
        The features to bin by. Each is a column, a shared value, or the difference of two, written "y1 − y0".

    Examples
    --------
    >>> from dgp_pipeline.authoring import Term, normal_noise
    >>> term = Term("mean of y0", lambda block: (block.y0, block.g0), normal_noise(1), within=["age", "y1 − y0"])
    >>> term.within
    ['age', 'y1 − y0']
    """

    label: str
    pair: Callable[[Input_co], tuple[Array, Value]]
    noise: TailBound
    within: Sequence[str]


def follows[B: Block = Block](
    population: Population,
    name: str,
    law: Callable[[B], Law],
    within: Sequence[str],
    values: Callable[[B], Array] | None = None,
) -> list[Term]:
    """Build the terms which test that a variable follows a distribution, conditional on the features in `within`.

    Parameters
    ----------
    population : Population
        The population that the process's `checks` method receives.
    name : str
        The column to test. If `values` is given, this is only the variable's name in labels.
    law : callable
        Returns the variable's distribution for a block.
    within : sequence of str
        The features to bin by, as for `Term`.
    values : callable, optional
        Returns the variable's values for a block. The default is the column `name`.

    Returns
    -------
    list of Term
        One term for each of the distribution's `statistics`.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Bernoulli, Population, follows
    >>> from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26
    >>> uncalibrated = Population(CupedBinary26, CupedBinary26.defaults, {})
    >>> population = Population(CupedBinary26, CupedBinary26.defaults, CupedBinary26.calibrate(uncalibrated))
    >>> terms = follows(population, "y0", lambda block: Bernoulli(block.g0), within=["g0"])
    >>> [term.label for term in terms]
    ['mean of y0']
    """
    get_distribution = widen_input(law)
    get_values = widen_input(values) if values else lambda block: block[name]
    cache_key = object()  # the terms share one evaluation of the statistics on each block

    def get_statistics(block: Block) -> dict[str, tuple[Array, Value]]:
        cache = get_state(block).cache
        if cache_key not in cache:
            cache[cache_key] = get_distribution(block).statistics(get_values(block))
        statistics: dict[str, tuple[Array, Value]] = cache[cache_key]
        return statistics

    def get_pair(statistic: str, block: Block) -> tuple[Array, Value]:
        return get_statistics(block)[statistic]

    noise = get_distribution(population.reference_sample).noise
    return [
        Term(f"{statistic} of {name}", functools.partial(get_pair, statistic), noise, within)
        for statistic in get_statistics(population.reference_sample)
    ]


def within_bins(population: Population, table: str, name: str, description: str, terms: Sequence[Term]) -> Check:
    """Build a check of each term's mean over all rows, and in each decile and tail of the term's features.

    Parameters
    ----------
    population : Population
        The population that the process's `checks` method receives. The bin edges are its deciles.
    table, name, description : str
        As for `Check`.
    terms : sequence of Term
        The conditional means to test.

    Returns
    -------
    Check
        A check with one comparison for each term and group of rows.

    Examples
    --------
    >>> from dgp_pipeline.authoring import BERNOULLI, Population, Term, within_bins
    >>> from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26
    >>> uncalibrated = Population(CupedBinary26, CupedBinary26.defaults, {})
    >>> population = Population(CupedBinary26, CupedBinary26.defaults, CupedBinary26.calibrate(uncalibrated))
    >>> term = Term("mean of y0", lambda block: (block.y0, block.g0), BERNOULLI, within=["g0"])
    >>> check = within_bins(population, "oracle", "y0_mean", "g0 is the mean of y0.", [term])
    >>> check.evaluate_statistic(check.measure(population.reference_sample), alpha=1e-6).verdict
    'passed'
    """
    binned_terms = []
    labels = []
    subjects: dict[str, Subject] = {}
    for term in terms:
        values, _ = term.pair(population.reference_sample)
        bins = Bins(population, term.within, values.shape[1:])
        binned_terms.append((term, bins))
        term_labels = [f"{term.label}, {group}" for group in bins.group_labels]
        labels += term_labels
        subjects |= dict.fromkeys(term_labels, term.pair)

    def measure_block(block: Block) -> list[Array]:
        return [bins.sum_by_bin(block, *term.pair(block)) for term, bins in binned_terms]

    def compare_means(totals: list[Array], alpha: float) -> Comparisons:
        by_term = []
        for (term, bins), total in zip(binned_terms, totals, strict=True):
            row_count, value_sum, mean_sum = bins.sum_by_group(total)
            variance = term.noise.variance(mean_sum, row_count)
            bound = compute_bernstein_bound(variance, term.noise.scale, alpha / len(labels))
            tolerance = np.where(row_count > 0, bound / row_count + ROUNDING, np.inf)
            decisive = tolerance < term.noise.spread / 2
            by_term.append([value_sum / row_count, mean_sum / row_count, tolerance, decisive])
        value, expected, tolerance, decisive = map(np.concatenate, zip(*by_term, strict=True))
        return Comparisons(labels, value, expected, tolerance, decisive)

    return Check(table, name, description, measure_block, compare_means, add_elementwise, subjects=subjects)


def add_elementwise(left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
    """Merge two statistics that are lists of arrays."""
    return list(map(np.add, left, right, strict=True))


class Bins:
    """Decile bins of several features, and the groups of rows to compare: all rows, each bin, and each tail.

    `unit_shape` is the shape, within one unit, of the values to sum: empty if a unit has a single value.
    """

    def __init__(self, population: Population, features: Sequence[str], unit_shape: tuple[int, ...]) -> None:
        self.unit_shape = unit_shape
        self.edges = {feature: _get_edges(population, feature, unit_shape) for feature in features}
        # The features of a batch share one joint histogram, so that one pass over the rows serves all of them.
        self.batches: list[list[str]] = []
        for feature in self.edges:
            if not self.batches or math.prod(self._get_bin_counts([*self.batches[-1], feature])) > MAX_CELL_COUNT:
                self.batches.append([])
            self.batches[-1].append(feature)
        groups = list(self._iter_groups())
        self.group_labels = [label for label, _, _ in groups]
        self.group_starts = np.array([start for _, start, _ in groups])
        self.group_stops = np.array([stop for _, _, stop in groups])

    def sum_by_bin(self, block: Block, values: Array, means: Value) -> Array:
        """Return three rows: the row count, the sum of `values` and the sum of `means`.

        Column 0 is for the whole block. The bins of each feature follow, in order.
        """
        means_vary = np.ndim(means) > 0
        if means_vary:
            means = np.broadcast_to(means, values.shape).ravel()
        values = values.astype(float, copy=False).ravel()
        mean_sum = np.sum(means) if means_vary else means * len(values)
        sums = [np.array([[len(values)], [values.sum()], [mean_sum]])]
        for batch in self.batches:
            cells, row_counts = self._get_cells(block, batch)
            value_sums = np.bincount(cells, values, len(row_counts))
            mean_sums = np.bincount(cells, means, len(row_counts)) if means_vary else means * row_counts
            histogram = np.stack([row_counts, value_sums, mean_sums])
            # Take the marginal of the leading feature, then sum that feature out.
            for bin_count in self._get_bin_counts(batch):
                histogram = histogram.reshape(3, bin_count, -1)
                sums.append(histogram.sum(axis=2))
                histogram = histogram.sum(axis=1)
        return np.concatenate(sums, axis=1)

    def sum_by_group(self, bin_sums: Array) -> Array:
        """Convert the result of `sum_by_bin` to one column for each of `group_labels`."""
        cumulative = np.cumsum(np.hstack([np.zeros((3, 1)), bin_sums]), axis=1)
        return np.asarray(cumulative[:, self.group_stops] - cumulative[:, self.group_starts])

    def _get_bin_counts(self, features: Sequence[str]) -> list[int]:
        return [len(self.edges[feature]) + 1 for feature in features]

    def _iter_groups(self) -> Iterator[tuple[str, int, int]]:
        """Yield each group's label, with the start and stop of its columns in the result of `sum_by_bin`."""
        yield "all rows", 0, 1
        start = 1
        for feature, edges in self.edges.items():
            stop = start + len(edges) + 1
            for index, edge in enumerate(edges):
                split = start + index + 1
                yield f"{feature} ≤ {edge:.4g}", start, split
                yield f"{feature} > {edge:.4g}", split, stop
                if index > 0:
                    yield f"{edges[index - 1]:.4g} < {feature} ≤ {edge:.4g}", split - 1, split
            start = stop

    def _get_cells(self, block: Block, batch: Sequence[str]) -> tuple[Array, Array]:
        """Return each row's cell in the joint histogram, and each cell's row count. Checks share them via the cache."""
        state = get_state(block)
        key = ("cells", self.unit_shape, *batch)
        if key not in state.cache:
            bin_counts = self._get_bin_counts(batch)
            codes = np.zeros(state.source.size * math.prod(self.unit_shape), np.uint16)
            for feature, bin_count in zip(batch, bin_counts, strict=True):
                codes *= bin_count
                codes += self._get_bin_indices(block, feature)
            cells = codes.astype(np.intp)
            state.cache[key] = cells, np.bincount(cells, minlength=math.prod(bin_counts))
        cells_and_counts: tuple[Array, Array] = state.cache[key]
        return cells_and_counts

    def _get_bin_indices(self, block: Block, feature: str) -> Array:
        cache = get_state(block).cache
        key = ("bin indices", self.unit_shape, feature)
        if key not in cache:
            cache[key] = count_below(self.edges[feature], _evaluate_feature(block, feature, self.unit_shape))
        indices: Array = cache[key]
        return indices


def _evaluate_feature(block: Block, feature: str, unit_shape: tuple[int, ...]) -> Array:
    """Return a feature as a flat array, repeated or aggregated so that each unit has the shape `unit_shape`."""
    name, _, subtracted_name = feature.partition(" − ")
    values = block[name] - block[subtracted_name] if subtracted_name else block[name]
    if values.shape[1:] == unit_shape:
        return values.ravel()
    if values.ndim == 1:
        return values.repeat(unit_shape[0])
    return block.design.aggregate_by_assignment_unit(values).ravel()


def _get_edges(population: Population, feature: str, unit_shape: tuple[int, ...]) -> Array:
    """Return the distinct deciles of a feature in the population."""
    cache = get_state(population.reference_sample).cache
    key = ("edges", unit_shape, feature)
    if key not in cache:
        values = _evaluate_feature(population.reference_sample, feature, unit_shape)
        # An edge at the minimum splits a flag even if one of its values is rare.
        levels = DECILES if values.dtype.kind == "f" else np.array([0, *DECILES])
        quantiles = compute_distinct_quantiles(values, levels)
        # No edge is within rounding error of the maximum, so a feature that is constant up to rounding is not split.
        cache[key] = quantiles[quantiles + ROUNDING * (1 + np.abs(quantiles)) < np.fmax.reduce(values)]
    edges: Array = cache[key]
    return edges
