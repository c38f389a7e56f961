"""Bound the size of the embedded instance's history, and keep the status of every partition and check.

Dagster's own `delete_run` also deletes the run's materializations, so its seeds would be displayed as missing.
"""

import logging
from collections.abc import Collection
from pathlib import Path

import dagster as dg
import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage

logger = logging.getLogger(__name__)

RETAINED_RUN_COUNT = 25
# A trim scans the event index, so it runs once for this many new events. A run of one seed emits about 70.
TRIM_INTERVAL_EVENTS = 500
# This file holds the id of the latest event at the time of the last trim.
TRIM_MARKER_FILE = "trimmed"
# Matches <run id>.db and its -wal and -shm files. A run id is a UUID.
RUN_SHARD_PATTERN = "*-*.db*"
# The run id of the events that are reported outside a run.
RUNLESS_RUN_ID = ""
BACKFILL_TAG = "dagster/backfill"

# SQLite takes a bare column from the row that has the maximum.
SELECT_UNMATERIALIZED_RUN_IDS = """
    SELECT DISTINCT run_id FROM (
        SELECT run_id, dagster_event_type, max(id) FROM event_logs
        WHERE dagster_event_type IN ('ASSET_MATERIALIZATION', 'ASSET_MATERIALIZATION_PLANNED')
        GROUP BY asset_key, partition
    ) WHERE dagster_event_type = 'ASSET_MATERIALIZATION_PLANNED'
"""
SELECT_LATEST_CHECK_IDS = "SELECT max(id) FROM asset_check_executions GROUP BY asset_key, check_name"
SELECT_LATEST_CHECK_RUN_IDS = f"SELECT run_id FROM asset_check_executions WHERE id IN ({SELECT_LATEST_CHECK_IDS})"
# The latest event always remains, because SQLite would reuse its id, and Dagster's cursors would skip the new event.
DELETE_SUPERSEDED_EVENTS = """
    DELETE FROM event_logs WHERE id < :latest_event_id AND run_id NOT IN :run_ids AND id NOT IN (
        SELECT max(id) FROM event_logs
        WHERE dagster_event_type IN ('ASSET_MATERIALIZATION', 'ASSET_MATERIALIZATION_PLANNED', 'ASSET_OBSERVATION')
        GROUP BY asset_key, partition, dagster_event_type
    )
"""
DELETE_SUPERSEDED_CHECKS = f"""
    DELETE FROM asset_check_executions
    WHERE evaluation_event_storage_id < :latest_event_id AND run_id NOT IN :run_ids
    AND id NOT IN ({SELECT_LATEST_CHECK_IDS})
"""
DELETE_ORPHANED_TAGS = "DELETE FROM asset_event_tags WHERE event_id NOT IN (SELECT id FROM event_logs)"


def trim_history_if_due(instance: dg.DagsterInstance, event_log: SqliteEventLogStorage) -> None:
    """Delete the expired runs, and those events of deleted runs or of no run that a later event supersedes."""
    shard_directory = Path(event_log.path_for_shard(RUNLESS_RUN_ID)).parent
    marker_path = shard_directory / TRIM_MARKER_FILE
    marker_text = marker_path.read_text() if marker_path.exists() else ""
    trimmed_event_id = int(marker_text) if marker_text.isdecimal() else 0
    latest_event_id = event_log.get_maximum_record_id() or 0
    if 0 <= latest_event_id - trimmed_event_id < TRIM_INTERVAL_EVENTS:
        return

    for run_id in _find_expired_run_ids(instance, event_log):
        logger.debug("Deleting the Dagster run %s from the history", run_id)
        instance.run_storage.delete_run(run_id)

    # A run is recorded before its events. So if the runs are read last, a concurrent new run loses nothing.
    shard_paths = list(shard_directory.glob(RUN_SHARD_PATTERN))
    run_ids = set(instance.get_run_ids())
    _delete_superseded_events(event_log, run_ids, latest_event_id)
    for shard_path in shard_paths:
        if shard_path.stem not in run_ids:
            shard_path.unlink(missing_ok=True)
    marker_path.write_text(str(latest_event_id))


def _find_expired_run_ids(instance: dg.DagsterInstance, event_log: SqliteEventLogStorage) -> list[str]:
    """Return the finished runs, other than the latest `RETAINED_RUN_COUNT`, on which no displayed status depends."""
    records = instance.get_run_records()
    records = sorted(records, key=lambda record: (record.update_timestamp, record.storage_id), reverse=True)
    old_runs = [record.dagster_run for record in records if record.dagster_run.is_finished][RETAINED_RUN_COUNT:]
    if not old_runs:
        return []

    with event_log.index_connection() as connection:
        # A partition is displayed as failed only while the failed run that last planned it exists.
        unmaterialized_run_ids = set(connection.scalars(sqlalchemy.text(SELECT_UNMATERIALIZED_RUN_IDS)))
        check_run_ids = set(connection.scalars(sqlalchemy.text(SELECT_LATEST_CHECK_RUN_IDS)))
    return [
        run.run_id
        for run in old_runs
        if not (run.is_failure and run.run_id in unmaterialized_run_ids)
        and run.run_id not in check_run_ids
        and not _is_in_active_backfill(instance, run)
    ]


def _is_in_active_backfill(instance: dg.DagsterInstance, run: dg.DagsterRun) -> bool:
    """Return whether the daemon still reads `run` to compute the progress of a backfill."""
    backfill = instance.get_backfill(run.tags[BACKFILL_TAG]) if BACKFILL_TAG in run.tags else None
    return backfill is not None and backfill.status.value == "REQUESTED"


def _delete_superseded_events(event_log: SqliteEventLogStorage, run_ids: Collection[str], latest_event_id: int) -> None:
    """Delete the superseded events before `latest_event_id`, except those of `run_ids`."""
    with event_log.index_connection() as connection:
        for statement in (DELETE_SUPERSEDED_EVENTS, DELETE_SUPERSEDED_CHECKS):
            query = sqlalchemy.text(statement).bindparams(sqlalchemy.bindparam("run_ids", expanding=True))
            connection.execute(query, {"run_ids": list(run_ids), "latest_event_id": latest_event_id})
        connection.execute(sqlalchemy.text(DELETE_ORPHANED_TAGS))
    # The UI reads these events from the index, which has a copy of each.
    with event_log.run_connection(RUNLESS_RUN_ID) as connection:
        connection.execute(sqlalchemy.text("DELETE FROM event_logs"))
