"""Parquet with settings that every warehouse reads: Snappy, version 1 data pages, plain or dictionary encoding."""

import logging
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.model.streams import ROWS_PER_PART
from dgp_pipeline.store.records import DataFile
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)

_LABEL_PREFIX = "dgp."


def encode_parquet(table: pa.Table, labels: Mapping[str, object]) -> memoryview:
    """Return `table` as a Parquet file, with each of `labels` in its key-value metadata as `dgp.<key>`."""
    metadata = {_LABEL_PREFIX + key: str(value) for key, value in labels.items()}
    # Floats and ids rarely repeat, so dictionary encoding would only cost time for them.
    dictionary_columns = [field.name for field in table.schema if field.type in (pa.int32(), pa.string())]
    sink = pa.BufferOutputStream()
    pq.write_table(
        table.replace_schema_metadata(metadata),
        sink,
        compression="snappy",
        data_page_version="1.0",
        use_dictionary=dictionary_columns,
        row_group_size=ROWS_PER_PART,
    )
    return memoryview(sink.getvalue())


def decode_parquet(data: bytes, columns: Sequence[str] | None = None) -> pa.Table:
    """Return the table in a Parquet file, without its key-value metadata."""
    table = pq.ParquetFile(pa.BufferReader(data)).read(columns, use_threads=False)
    return table.replace_schema_metadata(None)


def read_parquet_labels(data: bytes) -> dict[str, str]:
    """Return the labels that `encode_parquet` wrote, or an empty dict for any other file."""
    try:
        metadata = pq.read_metadata(pa.BufferReader(data)).metadata or {}
    except (pa.ArrowException, OSError) as error:
        logger.debug("Cannot read Parquet metadata: %s", error)
        return {}
    prefix = _LABEL_PREFIX.encode()
    return {
        key.removeprefix(prefix).decode(): value.decode() for key, value in metadata.items() if key.startswith(prefix)
    }


def read_files(version: Version, files: Sequence[DataFile], columns: Sequence[str] | None = None) -> pa.Table:
    """Read and concatenate data files of one table, verifying each file's SHA-256 against the manifest."""

    def read_file(file: DataFile) -> pa.Table:
        return decode_parquet(version.read_verified_file(file), columns)

    return pa.concat_tables(map_threads(read_file, files))
