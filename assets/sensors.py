"""The sensor that synchronizes Dagster's events with the store."""

import json
from collections.abc import Sequence

import dagster as dg

from dgp_pipeline.assets.event_sync import sync_events
from dgp_pipeline.assets.instance_directory import compute_state_digest
from dgp_pipeline.assets.names import DagsterNames, Prefix, add_prefix
from dgp_pipeline.assets.runs import mark_abandoned_runs_failed
from dgp_pipeline.assets.specs import get_asset_dependencies
from dgp_pipeline.config import Config
from dgp_pipeline.model.columns import OBSERVED
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.pipeline.planning import get_display_version
from dgp_pipeline.store.staging import get_versions_in_progress
from dgp_pipeline.store.store import Store

UNSUCCESSFUL_STATUSES = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def build_sync_sensor(config: Config, prefix: Prefix, dataset_names: Sequence[str]) -> dg.SensorDefinition:
    """Return the sensor. Its cursor is a JSON object with each dataset's state at its last synchronization."""

    @dg.sensor(
        name=add_prefix(prefix, "dgp_store_mirror"),
        default_status=dg.DefaultSensorStatus.RUNNING,
        minimum_interval_seconds=30,
        description="Reports the store's contents to Dagster, and registers the configured seeds. It starts no runs.",
    )
    def evaluate_tick(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        current_config = config.reload_file()
        store = Store(current_config.root)
        synchronized_states = json.loads(context.cursor or "{}")
        for dataset_name in dataset_names:
            if dataset_name not in current_config.dataset_names:
                continue
            names = DagsterNames(dataset_name, prefix)
            mark_abandoned_runs_failed(context.instance, store, names)
            dataset = current_config.get_dataset(dataset_name)
            instance_state = _read_instance_state(context.instance, names, dataset)
            state = [_read_store_state(current_config, store, dataset), instance_state]
            has_changed = state != synchronized_states.get(dataset_name)
            if has_changed and not get_versions_in_progress(store.filesystem, dataset_name):
                sync_events(context.instance, current_config, names)
                # A concurrent wipe is indistinguishable from the new events, so the next tick verifies any change.
                is_stable = instance_state == _read_instance_state(context.instance, names, dataset)
                synchronized_states[dataset_name] = state if is_stable else None
        context.update_cursor(json.dumps(synchronized_states))
        return dg.SkipReason("Dagster's events are synchronized with the store.")

    return evaluate_tick


def _read_store_state(config: Config, store: Store, dataset: Dataset) -> list[str]:
    """Return the values of the store and the configuration whose change requires a synchronization."""
    return [compute_state_digest(get_display_version(config, store, dataset)), format_seeds(dataset.seeds)]


def _read_instance_state(instance: dg.DagsterInstance, names: DagsterNames, dataset: Dataset) -> list[int]:
    """Return the values of `instance` whose change requires a synchronization, even if the store is unchanged."""
    asset_keys = [names.get_asset_key(asset_name) for asset_name in get_asset_dependencies(dataset.population)]
    latest_records = [
        record.asset_entry.last_materialization_record for record in instance.get_asset_records(asset_keys)
    ]
    return [
        # An unsuccessful run changes the status of its planned partitions.
        instance.get_runs_count(dg.RunsFilter(statuses=UNSUCCESSFUL_STATUSES)),
        len(instance.get_dynamic_partitions(names.partition_set)),
        # Deleting a run deletes its materializations.
        len(instance.get_materialized_partitions(names.get_asset_key(OBSERVED))),
        # A wiped asset has no record.
        *sorted(record.storage_id for record in latest_records if record),
    ]
