"""The population that every seed draws its units from: a process with its parameters and calibrated constants."""

import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Final

import numpy as np

from dgp_pipeline.errors import ProcessError, format_error
from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.execution.resources import increase_mmap_threshold
from dgp_pipeline.model.columns import Role
from dgp_pipeline.model.declarations import collect_columns, group_into_tables
from dgp_pipeline.model.estimands import Estimate, Terms, compute_term_means
from dgp_pipeline.model.evaluation import BlockState, evaluate_equation
from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.parameters import Params
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.qmc import LATTICE_POINT_COUNT, create_lattice, iter_sobol_blocks
from dgp_pipeline.model.streams import ROWS_PER_BLOCK, RandomSource, SeededSource

logger = logging.getLogger(__name__)

REPLICATE_COUNT = 16  # independent point sets, whose spread gives an integral's standard error
SOBOL_BLOCK_COUNT = 4  # in each replicate
MIN_LATTICE_POINT_COUNT = 64


class Population[P: Params = Params]:
    """A process with fixed parameters and constants. The `calibrate` and `checks` methods of a process receive one.

    Parameters
    ----------
    process : type
        A subclass of `Model`.
    params : Params
        The process's parameter values.
    constants : mapping of str to Estimate
        The constants that `calibrate` returned, which is empty during calibration.

    Attributes
    ----------
    design : Design
        The process's design.
    columns : dict of str to Column
        All columns, declared and derived.
    tables : dict of str to tuple of Column
        The columns of each table.
    estimands : dict of str to Estimand
        The process's estimands.

    Raises
    ------
    InputError
        If the process's columns do not meet the requirements of its design.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Bernoulli, Model, Normal, Params, Population, Role, column
    >>> class Example(Model):
    ...     @column(Role.TREATMENT, "flag", "Treated.")
    ...     def d(self):
    ...         return Bernoulli(0.25)
    ...
    ...     @column(Role.ORACLE, "real", "The outcome without treatment.")
    ...     def y0(self):
    ...         return Normal(1)
    ...
    ...     @column(Role.ORACLE, "real", "The outcome with treatment.")
    ...     def y1(self):
    ...         return self.y0 + 2
    >>> population = Population(Example, Params(), {})
    >>> population.sample(lambda block: block.y0).shape
    (16, 32749)
    >>> population.means(lambda block: [block.d, block.y]).mean(axis=1).round(2).tolist()
    [0.25, 1.5]
    """

    def __init__(self, process: type[Block], params: P, constants: Mapping[str, Estimate]) -> None:
        self.process = process
        self.design = process.design
        self.params: Final = params  # Final makes the class covariant in P
        self.constants = constants
        self.columns = collect_columns(process, params)
        self.tables = group_into_tables(self.columns)
        self.estimands = {estimand.name: estimand for estimand in process.estimands()}
        self.units_per_block = ROWS_PER_BLOCK // self.design.rows_per_unit

    def named(self, *roles: Role) -> list[str]:
        """Return the names of the columns that have one of `roles`, ordered by role."""
        return [column.name for role in roles for column in self.columns.values() if column.role is role]

    def create_block(self, source: RandomSource, overrides: Mapping[str, Array] | None = None) -> Block:
        """Create a block that draws from `source`, and uses `overrides` in place of those columns' equations."""
        state = BlockState(self.columns, self.constants, source, {} if overrides is None else overrides)
        return self.process(self.params, state)

    def create_source(self, seed: int | str, block_index: int, unit_count: int) -> SeededSource:
        """Create the random source of the first `unit_count` units in one block of a seed."""
        first_unit_index = block_index * self.units_per_block
        return SeededSource(self.process.name, seed, block_index, first_unit_index, unit_count)

    def iter_sources(
        self, seed: int | str, row_count: int, first_block_index: int = 0
    ) -> Iterator[tuple[slice, SeededSource]]:
        """Split `row_count` rows into blocks, and yield each block's row slice and random source."""
        rows_per_unit = self.design.rows_per_unit
        rows_per_block = self.units_per_block * rows_per_unit
        for block_index, start in enumerate(range(0, row_count, rows_per_block), first_block_index):
            stop = min(start + rows_per_block, row_count)
            yield slice(start, stop), self.create_source(seed, block_index, (stop - start) // rows_per_unit)

    def sample(self, quantity: Callable[[Block], Value]) -> Array:
        """Evaluate a quantity on 16 independent lattices, which are quasi-random samples of the population.

        Parameters
        ----------
        quantity : callable
            Takes a block, and returns an array or a number.

        Returns
        -------
        ndarray
            The results, stacked along a new first axis with one entry for each lattice.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Estimate, Model
        >>> class Example(Model):
        ...     @classmethod
        ...     def calibrate(cls, population):
        ...         values = population.sample(lambda block: block.x)
        ...         return {"x_scale": Estimate.from_replicates(values.std(axis=1))}
        """

        def evaluate_replicate(replicate_index: int) -> Value:
            return quantity(self._create_lattice_block(replicate_index))

        return np.array(list(map_threads(evaluate_replicate, range(REPLICATE_COUNT))))

    def means(self, quantities: Terms) -> Array:
        """Compute the means of several quantities on each of the lattices that `sample` uses.

        Parameters
        ----------
        quantities : callable
            Takes a block, and returns a sequence of arrays or numbers.

        Returns
        -------
        ndarray
            One row for each quantity, and one column for each lattice.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Estimate, Model, difference
        >>> class Example(Model):
        ...     @classmethod
        ...     def calibrate(cls, population):
        ...         means = population.means(lambda block: [block.y0, block.y1])
        ...         return {"mean_effect": Estimate.from_means(difference, means)}
        """
        return self.sample(lambda block: compute_term_means(quantities(block))).T

    @functools.cached_property
    def reference_sample(self) -> Block:
        """A block that represents the population, for computing quantiles and tracing equations."""
        block = self._create_lattice_block(0)
        # A lattice assigns its axes in order of first use, so the columns are evaluated in a fixed order.
        for name in self.columns:
            block[name]
        return block

    def compute_quantiles(self, name: str, levels: Sequence[float] | Array) -> Array:
        """Return the distinct quantiles of a column or shared value in the reference sample."""
        return compute_distinct_quantiles(self.reference_sample[name], levels)

    @functools.cached_property
    def expected_means(self) -> dict[str, Array]:
        """The means of each estimand's expected terms, with a row for each term and a column for each replicate."""
        axes = self.process.axes
        # Evaluating the terms on a small lattice reveals how many dimensions the Sobol' sequences need.
        probe = create_lattice(0, axes, MIN_LATTICE_POINT_COUNT)
        self._compute_expected_means(probe)
        dimension_count = max(probe.axis_indices.values(), default=0) + 1
        unit_count = 2 ** int(np.log2(ROWS_PER_BLOCK // self.design.users_per_unit))

        def integrate_replicate(replicate_index: int) -> dict[str, Array]:
            sources = iter_sobol_blocks(replicate_index, axes, dimension_count, unit_count, SOBOL_BLOCK_COUNT)
            block_means = [self._compute_expected_means(source) for source in sources]
            return {name: np.mean([means[name] for means in block_means], axis=0) for name in self.estimands}

        replicates = list(map_threads(integrate_replicate, range(REPLICATE_COUNT)))
        return {name: np.transpose([means[name] for means in replicates]) for name in self.estimands}

    @functools.cached_property
    def effects(self) -> dict[str, Estimate]:
        """The population value of each estimand."""
        effects = {}
        for name, means in self.expected_means.items():
            estimand = self.estimands[name]
            try:
                value = estimand.compute_value(means.mean(axis=1))
            except TypeError as error:
                raise ProcessError(
                    f"the estimand {name} has {len(means)} terms, and of_means failed on their means: "
                    f"{format_error(error)}"
                ) from error
            if value is None:
                raise ProcessError(
                    f"{self.process.__name__}: the estimand {name} must be finite; "
                    f"got NaN or infinity from the term means {means.mean(axis=1).tolist()}"
                )
            effects[name] = Estimate.from_means(estimand.of_means, means)
        return effects

    def _create_lattice_block(self, replicate_index: int) -> Block:
        unit_count = max(LATTICE_POINT_COUNT // self.design.users_per_unit, MIN_LATTICE_POINT_COUNT)
        return self.create_block(create_lattice(replicate_index, self.process.axes, unit_count))

    def _compute_expected_means(self, source: RandomSource) -> dict[str, Array]:
        """Return the means of each estimand's expected terms on one block."""
        block = self.create_block(source)
        return {
            name: compute_term_means(evaluate_equation(block, name, estimand.compute_expected_terms))
            for name, estimand in self.estimands.items()
        }


@functools.lru_cache(maxsize=32)
def get_population(process: type[Block], params: Params, code_fingerprint: str) -> Population:
    """Return the calibrated population, cached so that calibration runs once. `code_fingerprint` is a cache key."""
    increase_mmap_threshold()
    logger.debug("Calibrating %s with parameters: %s", process.name, params)
    constants = process.calibrate(Population(process, params, {}))
    if not isinstance(constants, Mapping) or not all(isinstance(value, Estimate) for value in constants.values()):
        example = '{"alpha": solve_intercept(scores, rate)[0], "scale": Estimate(2.5, 0)}'
        actual = " ".join(repr(constants).split())
        raise ProcessError(
            f"{process.__name__}.calibrate must return an Estimate for each name, such as {example}; got {actual:.80}"
        )
    return Population(process, params, constants)


def compute_distinct_quantiles(values: Array, levels: Sequence[float] | Array) -> Array:
    """Return the sorted, distinct quantiles of the finite `values`, or an empty array if none is finite."""
    finite_values = values[np.isfinite(values)]
    if len(finite_values) == 0:
        return finite_values
    return np.unique(np.quantile(finite_values, levels, method="inverted_cdf"))
