"""A version's Frictionless data package, which has one resource per data file.

`dgp verify` compares stored files with the output of this module, so `legacy` must accept every earlier format.
"""

import itertools
from collections.abc import Iterator, Sequence

from dgp_pipeline.store import paths
from dgp_pipeline.store.records import TableInfo, VersionMetadata, encode_json

SEED_DESCRIPTION = "The replication. Each seed is an independent draw."
_FRICTIONLESS_TYPES = {"double": "number", "int32": "integer", "int64": "integer", "string": "string"}


def build_data_package(dataset: str, metadata: VersionMetadata, seeds: Sequence[int]) -> bytes:
    """Return the content of `datapackage.json`. It follows from the arguments, so no manifest is read."""
    package = build_package_properties(dataset, metadata) | {"resources": list(_iter_resources(metadata, seeds))}
    return encode_json(package, indent=None)


def build_package_properties(dataset: str, metadata: VersionMetadata) -> dict[str, object]:
    """Return every property of the data package except `resources`."""
    return {
        "name": f"{dataset}-{metadata.version}",
        "title": f"{dataset}, version {metadata.version}",
        "description": f"Data from the process {metadata.process}. File hashes are in _manifests.",
        "parameters": metadata.parameters,
    }


def _iter_resources(metadata: VersionMetadata, seeds: Sequence[int]) -> Iterator[dict[str, object]]:
    # Schemas are inline, because Frictionless omits a referenced schema file from a zip export, which is then
    # unreadable. To limit the size, only a table's first resource has the descriptions and roles of its columns.
    for name, table in metadata.tables.items():
        schema = build_table_schema(table)
        minimal_schema = build_table_schema(table, field_keys={"name", "type"})
        for seed, part_index in itertools.product(seeds, range(metadata.part_count)):
            yield {
                "name": f"{name}-seed-{seed}-part-{part_index}",
                "path": paths.get_part_path(name, seed, part_index),
                "format": "parquet",
                "schema": schema,
            }
            schema = minimal_schema


def build_table_schema(table: TableInfo, field_keys: set[str] | None = None) -> dict[str, list[object]]:
    """Return the schema of one data file, whose seed is only in its path. By default, fields have all their keys."""
    return {
        "fields": [
            column.model_dump(include=field_keys) | {"type": _FRICTIONLESS_TYPES[column.type]}
            for column in table.columns
        ],
        "primaryKey": [column.name for column in table.columns if column.role in ("id", "period")],
    }
