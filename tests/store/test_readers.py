"""Other engines read the store's files with their default options."""

import functools
import json

import pandas as pd
import polars as pl
import pyarrow.dataset as ds
import pytest
from helpers import CUPED, OBS, connect_duckdb
from store_helpers import assert_same_rows, from_spark

from dgp_pipeline import load


def read_with_duckdb(directory, seed_limit):
    query = "FROM read_parquet(?) WHERE seed < ?"
    return connect_duckdb().execute(query, [f"{directory}/*/*.parquet", seed_limit]).df()


def read_with_polars(directory, seed_limit):
    return pl.scan_parquet(directory).filter(pl.col("seed") < seed_limit).collect().to_pandas()


def read_with_pandas(directory, seed_limit):
    return pd.read_parquet(directory, filters=[("seed", "<", seed_limit)])


def read_with_pyarrow(directory, seed_limit):
    return ds.dataset(directory, partitioning="hive").to_table(filter=ds.field("seed") < seed_limit).to_pandas()


def read_with_spark(spark, directory, seed_limit):
    return from_spark(spark.read.parquet(str(directory)).where(f"seed < {seed_limit}"))


READERS = {
    "duckdb": read_with_duckdb,
    "polars": read_with_polars,
    "pandas": read_with_pandas,
    "pyarrow": read_with_pyarrow,
}


@pytest.fixture(params=[*READERS, pytest.param("spark", marks=pytest.mark.java)])
def reader(request):
    """A function that reads the seeds below `seed_limit` from a table's directory."""
    if request.param == "spark":
        return functools.partial(read_with_spark, request.getfixturevalue("spark"))
    return READERS[request.param]


@pytest.mark.parametrize("dataset", [CUPED, OBS])
def test_engine_reads_every_table_with_partition_pruning(store_path, reader, dataset):
    version_directory = store_path / dataset / "current"
    for table in json.loads((version_directory / "_version.json").read_text())["tables"]:
        table_directory = version_directory / table
        assert_same_rows(reader(table_directory, seed_limit=3), load(dataset, table))

        # An engine that does not prune partitions fails on this file.
        (table_directory / "seed=2/part-00000.parquet").write_text("not Parquet")
        assert_same_rows(reader(table_directory, seed_limit=2), load(dataset, table, "0-1"))
