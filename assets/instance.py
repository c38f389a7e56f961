"""The Dagster instance that `dgp generate` and `dgp ui` share."""

import contextlib
import json
import logging
import re
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import dagster as dg
import filelock
import sqlalchemy.exc

from dgp_pipeline.assets.event_log import PooledEventLog
from dgp_pipeline.assets.instance_directory import SETTINGS_FILE, find_external_home, get_embedded_home
from dgp_pipeline.errors import InputError, RunError, format_error
from dgp_pipeline.store.store import Store

logger = logging.getLogger(__name__)

SQLITE_CORRUPTION_PATTERN = re.compile("malformed|not a database|no such table|no such column")


@contextlib.contextmanager
def open_instance(store: Store) -> Iterator[dg.DagsterInstance]:
    """Open the store's instance. Convert a database error, also from the caller's block, to a one-line `RunError`."""
    embedded_home = get_embedded_home(store)
    home = embedded_home
    try:
        home = prepare_dagster_home(store)
        with dg.DagsterInstance.from_config(str(home)) as instance:
            _check_databases(instance)
            yield instance
    except (sqlalchemy.exc.DBAPIError, sqlite3.DatabaseError) as error:
        # SQLAlchemy wraps the driver's error, and adds the SQL statement to its message.
        reason = format_error(getattr(error, "orig", None) or error)
        if home == embedded_home and SQLITE_CORRUPTION_PATTERN.search(reason):
            raise RunError(f"Dagster's history is corrupt ({reason}); delete {home}, which holds no data") from error
        raise RunError(f"cannot write Dagster's history in {home}: {reason}") from error


def is_embedded(instance: dg.DagsterInstance) -> bool:
    """Return whether `instance` is a store's own. `$DAGSTER_HOME` cannot tell, because `dgp ui` sets it to either."""
    return isinstance(instance.event_log_storage, PooledEventLog)


def _check_databases(instance: dg.DagsterInstance) -> None:
    """Query the run, event and schedule databases, so that a corrupt one raises here and not inside a run."""
    instance.get_runs(limit=1)
    instance.has_asset_key(dg.AssetKey("any"))
    instance.all_instigator_state()


def prepare_dagster_home(store: Store) -> Path:
    """Return `$DAGSTER_HOME` if it has a dagster.yaml. Otherwise set up the embedded instance and return its path."""
    if external_home := find_external_home():
        _validate_external_home(external_home)
        return external_home

    home = get_embedded_home(store)
    home.mkdir(parents=True, exist_ok=True)
    # Without the lock, two processes that start at once would both migrate the new databases.
    with filelock.FileLock(home / "setup.lock"):
        _write_settings(home)
        ready_marker = home / "ready"
        if not ready_marker.exists():
            _create_databases(home)
            ready_marker.touch()
    return home


def _validate_external_home(home: Path) -> None:
    try:
        dg.DagsterInstance.from_config(str(home)).dispose()
    except Exception as error:  # The YAML parser, Dagster and the database drivers share no narrower base class.
        raise InputError(f"cannot use the Dagster instance in $DAGSTER_HOME ({home}): {format_error(error)}") from error


def _create_databases(home: Path) -> None:
    logger.info("Creating the Dagster instance in %s", home)
    # An interrupted set-up can leave partly migrated databases.
    for directory_name in ("history", "schedules"):
        shutil.rmtree(home / directory_name, ignore_errors=True)
    with dg.DagsterInstance.from_config(str(home)) as instance:
        _check_databases(instance)  # Dagster creates each database on first use.


def _write_settings(home: Path) -> None:
    """Write dagster.yaml if it is missing or differs, as it does after the store is moved."""
    settings = {
        "telemetry": {"enabled": False},
        # At the default level, `dgp ui` prints every event of every run.
        "python_logs": {"python_log_level": "WARNING"},
        "nux": {"enabled": False},
        "event_log_storage": {
            "module": "dgp_pipeline.assets.event_log",
            "class": "PooledEventLog",
            "config": {"base_dir": str(home / "history" / "runs")},
        },
        # Capturing stderr would hide the progress bar, and the assets print nothing.
        "compute_logs": {"module": "dagster._core.storage.noop_compute_log_manager", "class": "NoOpComputeLogManager"},
        # Dagster otherwise keeps most ticks indefinitely. The event log trims the runs and events.
        "retention": {"schedule": {"purge_after_days": 30}, "sensor": {"purge_after_days": 7}},
        # One run already uses every core.
        "concurrency": {"runs": {"max_concurrent_runs": 2}},
    }
    # JSON is valid YAML, and quotes any path correctly.
    content = json.dumps(settings, indent=2, ensure_ascii=False)
    settings_path = home / SETTINGS_FILE
    if not settings_path.exists() or settings_path.read_bytes() != content.encode():
        settings_path.write_text(content, "utf-8")
