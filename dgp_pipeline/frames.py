"""Generation of a dataset's rows in memory, as arrays and DataFrames."""

import functools
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.execution.resources import require_memory
from dgp_pipeline.model.columns import OBSERVED_ROLES, Role
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.estimands import compute_term_means
from dgp_pipeline.model.evaluation import flatten_column
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.streams import ROWS_PER_BLOCK, BatchedSource, SeededSource


@dataclass(frozen=True)
class Sample:
    """One seed's columns, and the value of each requested estimand in those rows (None where it is undefined)."""

    values: Mapping[str, Array]
    truths: Mapping[str, float | None]


def build_role_attrs(columns: Iterable[tuple[str, str]]) -> dict[Hashable, object]:
    """Return the `attrs` of a frame with these (name, role) columns. A role's first column is its primary one."""
    names_by_role: dict[str, list[str]] = {role: [] for role in Role}
    for name, role in columns:
        names_by_role[role].append(name)

    attrs: dict[Hashable, object] = {}
    for role in (Role.OUTCOME, Role.TREATMENT, Role.PRE_PERIOD):
        attrs[role.value] = next(iter(names_by_role[role]), None)
    attrs["confounders"] = names_by_role[Role.CONFOUNDER]
    attrs["oracle"] = names_by_role[Role.ORACLE]
    for role in (Role.INSTRUMENT, Role.CLUSTER, Role.PERIOD, Role.COHORT):
        if names_by_role[role]:
            attrs[role.value] = names_by_role[role][0]
    for role in (Role.OUTCOME, Role.PRE_PERIOD):
        if len(names_by_role[role]) > 1:
            attrs[f"{role.value}s"] = names_by_role[role]
    return attrs


def get_frame_columns(dataset: Dataset, with_oracle: bool) -> list[str]:
    """Return the names of the observed columns, followed by the oracle's if `with_oracle` is true."""
    roles = (*OBSERVED_ROLES, Role.ORACLE) if with_oracle else OBSERVED_ROLES
    return dataset.population.named(*roles)


def draw_sample(
    dataset: Dataset, seed: int, column_names: Sequence[str], estimands: Sequence[str] = (), first_block: int = 0
) -> Sample:
    """Generate one seed. Threads fill the columns block by block, starting from the block index `first_block`."""
    population = dataset.population
    columns = _allocate_columns(dataset, column_names)

    def fill_block(rows_and_source: tuple[slice, SeededSource]) -> list[Array]:
        """Write one block's rows, and return its contribution to the means of each estimand's terms."""
        rows, source = rows_and_source
        block = population.create_block(source)
        for name, column in columns.items():
            column[rows] = flatten_column(block, name)
        row_share = (rows.stop - rows.start) / dataset.row_count
        return [
            row_share * compute_term_means(population.estimands[name].compute_sample_terms(block)) for name in estimands
        ]

    sources = population.iter_sources(seed, dataset.row_count, first_block)
    map_blocks = map if dataset.row_count <= ROWS_PER_BLOCK else map_threads
    block_contributions = list(map_blocks(fill_block, sources))
    truths = {}
    for index, name in enumerate(estimands):
        term_means = np.sum([contributions[index] for contributions in block_contributions], axis=0)
        truths[name] = population.estimands[name].compute_value(term_means)
    return Sample(columns, truths)


def _allocate_columns(dataset: Dataset, column_names: Sequence[str]) -> dict[str, Array]:
    dtypes = {name: dataset.population.columns[name].dtype for name in column_names}
    byte_count = dataset.row_count * sum(dtype.itemsize for dtype in dtypes.values())
    require_memory(byte_count, f"{dataset.row_count:,} rows", "write them with dgp generate")
    columns: dict[str, Array] = {}
    for dtype in set(dtypes.values()):
        # One allocation for all columns of a type is large enough for huge pages, which avoids most page faults.
        names = [name for name in column_names if dtypes[name] == dtype]
        columns.update(zip(names, np.empty((len(names), dataset.row_count), dtype), strict=True))
    return {name: columns[name] for name in column_names}


def draw_samples(
    dataset: Dataset, seeds: Sequence[int], column_names: Sequence[str], estimands: Sequence[str]
) -> Iterator[Sample]:
    """Yield a sample for each seed. Small seeds are evaluated in batches, which amortises the per-block overhead."""
    batch_size = ROWS_PER_BLOCK // dataset.row_count
    if batch_size < 2:
        for seed in seeds:
            yield draw_sample(dataset, seed, column_names, estimands)
    else:
        for start in range(0, len(seeds), batch_size):
            yield from _draw_batch(dataset, seeds[start : start + batch_size], column_names, estimands)


def _draw_batch(
    dataset: Dataset, seeds: Sequence[int], column_names: Sequence[str], estimands: Sequence[str]
) -> Iterator[Sample]:
    """Evaluate several seeds as one block, and split the result by seed."""
    population = dataset.population
    unit_count = dataset.row_count // population.design.rows_per_unit
    block = population.create_block(BatchedSource([population.create_source(seed, 0, unit_count) for seed in seeds]))
    # A block's arrays are read-only, and an estimator may modify its frame.
    columns = {name: flatten_column(block, name).reshape(len(seeds), -1).copy() for name in column_names}
    terms = {name: population.estimands[name].compute_sample_terms(block) for name in estimands}
    for index in range(len(seeds)):
        units = slice(index * unit_count, (index + 1) * unit_count)
        truths = {}
        for name in estimands:
            seed_terms = [np.asarray(term)[units] if np.ndim(term) else term for term in terms[name]]
            truths[name] = population.estimands[name].compute_value(compute_term_means(seed_terms))
        yield Sample({name: column[index] for name, column in columns.items()}, truths)


@functools.lru_cache(maxsize=64)
def _create_column_index(*column_names: str) -> pd.Index:
    return pd.Index(column_names)


def to_frame(
    dataset: Dataset, values: Mapping[str, Array], column_names: Sequence[str], copy: bool = False
) -> pd.DataFrame:
    """Wrap arrays in a DataFrame whose `attrs` name the columns of each role."""
    # The DataFrame constructor inspects every column, which takes a quarter of the time to generate 10,000 rows.
    pandas_blocks = [
        (np.array(values[name], copy=copy or None)[np.newaxis], np.array([position]))
        for position, name in enumerate(column_names)
    ]
    column_index = _create_column_index(*column_names).view()
    frame: pd.DataFrame = create_dataframe_from_blocks(pandas_blocks, pd.RangeIndex(dataset.row_count), column_index)
    frame.attrs = build_role_attrs((name, dataset.population.columns[name].role) for name in column_names)
    return frame
