"""A faster SQLite event log for the embedded instance, whose dagster.yaml names this module and class.

It subclasses a class outside Dagster's public API, so pyproject.toml pins Dagster to one minor release.
"""

import contextlib
import logging
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Self, override

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import SqlEventLogStorageTable, SqliteEventLogStorage

from dgp_pipeline.assets.history import trim_history_if_due

if TYPE_CHECKING:
    from dagster._serdes import ConfigurableClassData

logger = logging.getLogger(__name__)

# A run emits one event of each of these types for every table of every seed.
BUFFERED_EVENT_TYPES = (dg.DagsterEventType.ASSET_MATERIALIZATION, dg.DagsterEventType.ASSET_MATERIALIZATION_PLANNED)
MAX_BUFFER_SECONDS = 1.0
MAX_OPEN_SHARDS = 4


class PooledEventLog(SqliteEventLogStorage):
    """Dagster's SQLite event log, with the same files, but with persistent connections and batched writes.

    For each event, the base class builds an engine, recompiles its SQL and checkpoints the database several times.
    A killed process loses its buffered events, which `EventSynchronizer` then recreates from the store.
    """

    def __init__(self, base_dir: str, inst_data: ConfigurableClassData | None = None) -> None:
        # A shard is one database file: either a run's events, or the index of asset events across runs.
        self._engines: dict[str, sqlalchemy.Engine] = {}  # by shard, the least recently used first
        self._engines_lock = threading.Lock()
        self._has_stored_events = False
        self._existing_tables: set[str] = set()
        self._buffer: list[dg.EventLogEntry] = []
        self._buffer_lock = threading.RLock()
        super().__init__(base_dir, inst_data)

    @classmethod
    @override
    def from_config_value(cls, inst_data: ConfigurableClassData | None, config_value: Mapping[str, object]) -> Self:
        return cls(str(config_value["base_dir"]), inst_data)

    def _get_engine(self, shard: str) -> sqlalchemy.Engine:
        engine = self._engines.pop(shard, None) or self._create_engine(shard)
        self._close_engines(retained_count=MAX_OPEN_SHARDS - 1)
        self._engines[shard] = engine
        return engine

    def _close_engines(self, retained_count: int = 0) -> None:
        """Close the least recently used shards. SQLite deletes a write-ahead log when its last connection closes."""
        while len(self._engines) > retained_count:
            self._engines.pop(next(iter(self._engines))).dispose()

    def _create_engine(self, shard: str) -> sqlalchemy.Engine:
        if not os.path.exists(self.path_for_shard(shard)):
            self._initialized_dbs.discard(shard)  # Another process may have trimmed the run since the last connection.
        with super()._connect(shard):
            pass  # The base class creates the shard's tables when it first connects.

        def open_connection() -> sqlite3.Connection:
            connection = sqlite3.connect(self.path_for_shard(shard), timeout=60, check_same_thread=False)
            # In WAL mode, a power failure can then lose recent events, but cannot corrupt the database.
            connection.execute("PRAGMA synchronous = NORMAL")
            # Without a limit, the write-ahead log stays as large as its largest batch.
            connection.execute("PRAGMA journal_size_limit = 4000000")
            return connection

        return sqlalchemy.create_engine("sqlite://", creator=open_connection, poolclass=sqlalchemy.StaticPool)

    @override
    @contextlib.contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        # Every read must see the buffered events, and every write must follow them.
        self._flush_buffer()
        with self._engines_lock, self._get_engine(shard).begin() as connection:
            yield connection

    @override
    def store_event(self, event: dg.EventLogEntry) -> None:
        self._has_stored_events = True
        if event.run_id and event.dagster_event_type in BUFFERED_EVENT_TYPES:
            with self._buffer_lock:
                if not self._buffer:
                    self._flush_timer = threading.Timer(MAX_BUFFER_SECONDS, self._flush_on_timeout)
                    self._flush_timer.start()
                self._buffer.append(event)
        else:
            super().store_event(event)
            self._update_shard_mtime(event.run_id)

    def _flush_on_timeout(self) -> None:
        try:
            self._flush_buffer()
        except sqlalchemy.exc.SQLAlchemyError:
            # The timer thread has no caller to raise to. The run's next write gets the same error and reports it.
            logger.debug("Could not write the buffered Dagster events", exc_info=True)

    def _flush_buffer(self) -> None:
        with self._buffer_lock:
            if not self._buffer:
                return
            # Empty the buffer first, because `_connect` calls this method again.
            events = self._buffer
            self._buffer = []
            self._flush_timer.cancel()
            self._write_batch(events)

    def _write_batch(self, events: Sequence[dg.EventLogEntry]) -> None:
        """Write `events` as the base `store_event` does, but update an asset's row only once for each event type."""
        table = SqlEventLogStorageTable
        rows = [self._event_to_row(event) for event in events]
        for run_id in {event.run_id for event in events}:
            with self.run_connection(run_id) as connection:
                connection.execute(table.insert(), [row for row in rows if row["run_id"] == run_id])
            self._update_shard_mtime(run_id)

        with self.index_connection() as connection:
            connection.execute(table.insert(), rows)
            # The transaction holds the write lock, so its rows have the highest ids, in insertion order.
            max_id = connection.execute(sqlalchemy.select(sqlalchemy.func.max(table.c.id))).scalar_one()
            event_ids = list(range(max_id + 1 - len(rows), max_id + 1))
            self._store_asset_event_tags(connection, events, event_ids)
            last_indices = {(row["asset_key"], row["dagster_event_type"]): index for index, row in enumerate(rows)}
            for index in sorted(last_indices.values()):
                self._store_asset_event(connection, events[index], event_ids[index])

    def _update_shard_mtime(self, run_id: str) -> None:
        """Notify the UI's live log. It watches the database file, which a write in WAL mode does not modify."""
        os.utime(self.path_for_shard(run_id))

    @override
    def has_table(self, table_name: str) -> bool:
        if table_name not in self._existing_tables and super().has_table(table_name):
            self._existing_tables.add(table_name)
        return table_name in self._existing_tables

    @override
    def dispose(self) -> None:
        super().dispose()
        try:
            self._flush_buffer()
            if self._has_stored_events:
                self._trim_history()
        finally:
            with self._engines_lock:
                self._close_engines()

    def _trim_history(self) -> None:
        """Every writer ends here: a command, a run's process, and each tick of a schedule or sensor."""
        try:
            trim_history_if_due(self._instance, self)
        except (sqlalchemy.exc.SQLAlchemyError, OSError) as error:
            logger.info("Cannot trim Dagster's history; the next run will retry: %s", error)

    @override
    def wipe(self) -> None:
        with self._engines_lock:
            self._close_engines()
        super().wipe()
