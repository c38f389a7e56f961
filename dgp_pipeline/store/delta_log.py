"""The transaction log of one Delta table. This is the only module that calls deltalake."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa

from dgp_pipeline.errors import InputError, RunError, format_error
from dgp_pipeline.store.data_package import SEED_DESCRIPTION
from dgp_pipeline.store.filesystem import FileSystem
from dgp_pipeline.store.records import DataFile, TableInfo

try:
    from deltalake import CommitProperties, DeltaTable, Field, Schema
    from deltalake.exceptions import DeltaError, TableNotFoundError
    from deltalake.schema import PrimitiveType
    from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions
except ImportError:
    raise InputError("Delta tables require the delta extra: pip install '.[delta]' in the checkout") from None

logger = logging.getLogger(__name__)

LOG_DIRECTORY = "_delta_log"
_PARTITION_COLUMNS = ["version", "seed"]
_DELTA_TYPES = {"double": "double", "int32": "integer", "int64": "long", "string": "string"}


class DeltaLogError(RunError):
    """A Delta table's log is corrupt."""


class DeltaCommitError(RunError):
    """A commit to a Delta table failed."""


class SeedFile(NamedTuple):
    seed: int
    file: DataFile


class DeltaSnapshot:
    """The latest snapshot of the Delta table in `directory`, at the time of construction. The table need not exist."""

    def __init__(self, filesystem: FileSystem, directory: str) -> None:
        self.directory = directory
        self._url = filesystem.get_url(directory)
        self._uri, self._storage_options = _resolve_location(filesystem, directory)
        self._table: DeltaTable | None = None
        self.paths: set[str] = set()  # of the snapshot's data files, relative to `directory`
        try:
            self._table = DeltaTable(self._uri, storage_options=self._storage_options)
            self.paths = set(pa.table(self._table.get_add_actions())["path"].to_pylist())
        except TableNotFoundError:
            logger.debug("The Delta table %s does not exist", self._url)
        except DeltaError as error:
            raise DeltaLogError(
                f"cannot use the Delta table {self._url} ({format_error(error)}); "
                "delete it, and the next run recreates it"
            ) from error

    def commit_files(self, version_id: str, files: Mapping[str, SeedFile], table_info: TableInfo | None) -> None:
        """Commit a successor of this snapshot that holds exactly `files`, unless this snapshot already does.

        `table_info` is None for a table that only earlier releases had.
        """
        if self.paths == files.keys():
            return
        try:
            self._write_commit(version_id, files, table_info)
        except (DeltaError, OSError) as error:
            raise DeltaCommitError(
                f"cannot commit version {version_id} to the Delta table {self._url}: {format_error(error)}"
            ) from error
        logger.info("Committed version %s to the Delta table %s", version_id, self._url)

    def _write_commit(self, version_id: str, files: Mapping[str, SeedFile], table_info: TableInfo | None) -> None:
        timestamp_ms = int(time.time() * 1000)
        add_actions = [
            AddAction(
                path=path,
                size=file.bytes,
                partition_values={"version": version_id, "seed": str(seed)},
                modification_time=timestamp_ms,
                data_change=True,
                stats=json.dumps({"numRecords": file.rows}),
            )
            for path, (seed, file) in files.items()
            if path not in self.paths
        ]
        properties = CommitProperties(custom_metadata={"dgp.version": version_id})
        if self._table is None:
            assert table_info is not None  # The table has files to add, so this version describes it.
            create_table_with_add_actions(
                self._uri,
                _build_delta_schema(table_info),
                add_actions,
                partition_by=_PARTITION_COLUMNS,
                description=table_info.description,
                storage_options=self._storage_options,
                commit_properties=properties,
            )
            return

        actions: list[AddAction | RemoveAction] = [*add_actions]
        is_same_release = not self.paths.isdisjoint(files)
        if is_same_release:
            actions += [RemoveAction(path, True, timestamp_ms) for path in self.paths.difference(files)]
        mode = "append" if is_same_release else "overwrite"
        schema = _build_delta_schema(table_info) if table_info else self._table.schema()
        self._table.create_write_transaction(actions, mode, schema, _PARTITION_COLUMNS, commit_properties=properties)


def _resolve_location(filesystem: FileSystem, directory: str) -> tuple[str, dict[str, str]]:
    """Return the URI and the storage options with which deltalake reaches the same `directory` as `filesystem`."""
    url = filesystem.get_url(directory)
    if not filesystem.is_remote:
        return Path(url).as_uri(), {}
    path = url.removeprefix("s3://")
    if not {"", ".", ".."}.isdisjoint(path.split("/")):  # S3 takes these literally, but a URI cannot express them.
        raise InputError(f"Delta tables require a root without '//', '.' or '..' segments; got {filesystem.root!r}")
    return f"s3://{quote(path)}", filesystem.get_object_store_options()


def _build_delta_schema(table_info: TableInfo) -> Schema:
    def build_field(name: str, delta_type: str, comment: str) -> Field:
        return Field(name, PrimitiveType(delta_type), metadata={"comment": comment})

    fields = [build_field(column.name, _DELTA_TYPES[column.type], column.description) for column in table_info.columns]
    fields.append(build_field("version", "string", "The release."))
    fields.append(build_field("seed", "integer", SEED_DESCRIPTION))
    return Schema(fields)
