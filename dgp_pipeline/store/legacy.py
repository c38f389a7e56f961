"""Readers for the files that only releases 0.1.0 and 0.2.0 wrote."""

import json
import logging
import re
from collections.abc import Container

from dgp_pipeline.store.data_package import SEED_DESCRIPTION, build_package_properties, build_table_schema
from dgp_pipeline.store.paths import PART_PATH_PATTERN, TABLE_NAME_PATTERN
from dgp_pipeline.store.records import VersionMetadata, encode_json

logger = logging.getLogger(__name__)

_LEGACY_PATH_PATTERN = re.compile(rf"_schemas/{TABLE_NAME_PATTERN}\.json|_hashes/{PART_PATH_PATTERN}\.sha256")


def is_legacy_path(path: str) -> bool:
    """Return whether `path`, relative to a version's directory, is a 0.1.0 table schema or part hash."""
    return _LEGACY_PATH_PATTERN.fullmatch(path) is not None


def parse_legacy_seeds(data_package: bytes) -> list[int]:
    """Return the published seeds that a 0.1.0 data package lists, or an empty list for any other content."""
    try:
        return [int(seed) for seed in json.loads(data_package)["seeds"]]
    except (ValueError, KeyError, TypeError) as error:
        logger.debug("The data package has no 0.1.0 seed list: %r", error)
        return []


def is_valid_legacy_package(
    data_package: bytes, dataset: str, metadata: VersionMetadata, existing_paths: Container[str]
) -> bool:
    """Return whether this is an intact data package in the format of release 0.1.0 or 0.2.0."""
    return data_package == _build_0_2_0_package(dataset, metadata) or _is_0_1_0_package(data_package, existing_paths)


def _is_0_1_0_package(data_package: bytes, existing_paths: Container[str]) -> bool:
    """Return whether the package has a seed list, which only 0.1.0 wrote, and all its files and schemas exist."""
    try:
        package = json.loads(data_package)
        return "seeds" in package and all(
            resource["path"] in existing_paths and resource["schema"] in existing_paths
            for resource in package["resources"]
        )
    except (ValueError, KeyError, TypeError) as error:
        logger.debug("The data package is not in the 0.1.0 format: %r", error)
        return False


def _build_0_2_0_package(dataset: str, metadata: VersionMetadata) -> bytes:
    """Return the package that 0.2.0 wrote, in which each table's directory is a resource."""
    seed_field = {"name": "seed", "type": "integer", "description": SEED_DESCRIPTION}
    resources = []
    for name, table in metadata.tables.items():
        file_schema = build_table_schema(table)
        schema = {"fields": [*file_schema["fields"], seed_field], "primaryKey": ["seed", *file_schema["primaryKey"]]}
        resources.append({"name": name, "path": name, "format": "parquet", "schema": schema})
    return encode_json(build_package_properties(dataset, metadata) | {"resources": resources})
