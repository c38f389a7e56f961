"""Update Dagster's events after a command has changed the store."""

from dgp_pipeline.assets.instance_directory import compute_state_digest, is_synchronized, mark_synchronized
from dgp_pipeline.config import Config
from dgp_pipeline.pipeline.planning import get_display_version
from dgp_pipeline.store.store import Store


def sync_dagster(config: Config, store: Store, dataset_name: str) -> None:
    """Report the events that the store's Dagster instance lacks, unless its marker shows that it is up to date."""
    state_digest = _compute_display_digest(config, store, dataset_name)
    if is_synchronized(store, dataset_name, state_digest):
        return
    # These modules import Dagster, which takes a second.
    from dgp_pipeline.assets.event_sync import sync_events
    from dgp_pipeline.assets.instance import open_instance
    from dgp_pipeline.assets.names import DagsterNames
    from dgp_pipeline.assets.runs import mark_abandoned_runs_failed

    names = DagsterNames(dataset_name)
    with open_instance(store) as instance:
        mark_abandoned_runs_failed(instance, store, names)
        sync_events(instance, config, names)
    mark_synchronized(store, dataset_name, state_digest)


def mark_dagster_synchronized(config: Config, store: Store, dataset_name: str) -> None:
    """Update only the marker, after a Dagster run that has reported the events."""
    mark_synchronized(store, dataset_name, _compute_display_digest(config, store, dataset_name))


def _compute_display_digest(config: Config, store: Store, dataset_name: str) -> str:
    return compute_state_digest(get_display_version(config, store, config.get_dataset(dataset_name)))
