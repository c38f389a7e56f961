"""Generate and encode a part: the range of a seed's rows that is stored as one file for each table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.evaluation import flatten_column
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.streams import BLOCKS_PER_PART
from dgp_pipeline.schemas.arrow import to_arrow
from dgp_pipeline.store.parquet import encode_parquet
from dgp_pipeline.store.paths import get_part_path
from dgp_pipeline.store.records import DataFile, compute_sha256


@dataclass(frozen=True)
class Part:
    """The tables of one part, and the blocks that they were drawn from."""

    seed: int
    index: int
    row_count: int
    tables: Mapping[str, pa.Table]
    blocks: Sequence[tuple[slice, Block]]  # each block with its range of rows in the tables


def make_part(dataset: Dataset, seed: int, index: int) -> Part:
    """Generate part number `index` of `seed` in memory."""
    population = dataset.population
    row_count = min(dataset.rows_per_part, dataset.row_count - index * dataset.rows_per_part)
    arrays = {name: np.empty(row_count, column.dtype) for name, column in population.columns.items()}
    sources = population.iter_sources(seed, row_count, index * BLOCKS_PER_PART)
    blocks = [(row_range, population.create_block(source)) for row_range, source in sources]
    for row_range, block in blocks:
        for name, array in arrays.items():
            array[row_range] = flatten_column(block, name)
    tables = {name: to_arrow(columns, arrays) for name, columns in population.tables.items()}
    return Part(seed, index, row_count, tables, blocks)


def encode_part(dataset: Dataset, version_id: str, part: Part) -> list[tuple[DataFile, memoryview]]:
    """Return the manifest entry and the Parquet bytes of each table of `part`."""
    encoded_files = []
    for name, table in part.tables.items():
        path = get_part_path(name, part.seed, part.index)
        data = encode_parquet(table, {"dataset": dataset.name, "version": version_id, "seed": part.seed, "path": path})
        file = DataFile(table=name, path=path, rows=part.row_count, bytes=len(data), sha256=compute_sha256(data))
        encoded_files.append((file, data))
    return encoded_files
