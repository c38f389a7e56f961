"""Read what the Dagster UI would display for the small `cuped_binary_26` dataset."""

import dataclasses

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest
from helpers import CUPED

from dgp_pipeline import build_definitions
from dgp_pipeline.assets.instance import prepare_dagster_home
from dgp_pipeline.assets.names import DagsterNames
from dgp_pipeline.store.store import Store

NAMES = DagsterNames(CUPED)
TABLES = ["raw_confounders", "derived_features", "treatment", "outcomes", "y_pre", "oracle", "observed"]
UNPARTITIONED_ASSETS = ["calibration", "data_card", "scorecard"]


@dataclasses.dataclass
class DisplayState:
    # For each seed: the version of a materialized seed, else its status, or a set if the tables disagree.
    seeds: dict[int, object]
    unsuccessful_checks: set[str]
    report_versions: set[str]
    unsynced_assets: list[tuple[str, str | None]]


def open_store_instance(root):
    return dg.DagsterInstance.from_config(str(prepare_dagster_home(Store(str(root)))))


def build_range_tags(start, end):
    return {"dagster/asset_partition_range_start": str(start), "dagster/asset_partition_range_end": str(end)}


def get_failure_message(result):
    return result.get_step_failure_events()[0].step_failure_data.error.message


def read_asset_metadata(instance, asset_name, seed=None, names=NAMES):
    """Return the metadata values of the asset's latest materialization."""
    partitions = None if seed is None else [str(seed)]
    records_filter = dg.AssetRecordsFilter(names.get_asset_key(asset_name), asset_partitions=partitions)
    (record,) = instance.fetch_materializations(records_filter, limit=1).records
    return {key: entry.value for key, entry in record.asset_materialization.metadata.items()}


def read_display_state(instance):
    definitions = build_definitions(datasets=[CUPED])
    partition_keys = instance.get_dynamic_partitions(NAMES.partition_set)
    return DisplayState(
        seeds=_read_seed_states(instance, partition_keys),
        unsuccessful_checks=_find_unsuccessful_checks(instance, definitions),
        report_versions={read_asset_metadata(instance, name)["version"] for name in UNPARTITIONED_ASSETS},
        unsynced_assets=_find_unsynced_assets(instance, definitions, partition_keys),
    )


def build_healthy_state(version, seeds=range(3)):
    """Return the state in which every asset and check succeeded on `seeds` of `version`."""
    return DisplayState(dict.fromkeys(seeds, version), set(), {version}, [])


def _read_seed_states(instance, partition_keys):
    table_states = {key: set() for key in partition_keys}
    for table in TABLES:
        statuses = instance.get_status_by_partition(
            NAMES.get_asset_key(table), partition_keys, NAMES.partitions_definition
        )
        for key, status in statuses.items():
            state = None if status is None else status.value
            if state == "MATERIALIZED":
                state = read_asset_metadata(instance, table, key)["version"]
            table_states[key].add(state)
    return {int(key): states.pop() if len(states) == 1 else states for key, states in table_states.items()}


def _find_unsuccessful_checks(instance, definitions):
    check_keys = definitions.assets[0].check_keys
    executions = instance.event_log_storage.get_latest_asset_check_execution_by_key(list(check_keys))
    assert executions.keys() == check_keys
    return {
        f"{key.asset_key.path[-1]}/{key.name}"
        for key, execution in executions.items()
        if execution.status.value != "SUCCEEDED"
    }


def _find_unsynced_assets(instance, definitions, partition_keys):
    resolver = CachingStaleStatusResolver(instance, definitions.resolve_asset_graph(), LoadingContextForTest(instance))
    asset_partitions = [(name, None) for name in UNPARTITIONED_ASSETS]
    asset_partitions += [(table, key) for table in TABLES for key in partition_keys]
    return [
        (name, key)
        for name, key in asset_partitions
        if resolver.get_status(NAMES.get_asset_key(name), key).value == "STALE"
    ]
