"""The IO manager through which the downstream assets of a host project read a dataset."""

import dagster as dg

from dgp_pipeline.api import load
from dgp_pipeline.assets.names import CALIBRATION, DATA_CARD, SCORECARD
from dgp_pipeline.assets.resources import StoreResource
from dgp_pipeline.config import Config
from dgp_pipeline.pipeline.planning import get_display_version
from dgp_pipeline.reports.scorecard import read_scorecard_table
from dgp_pipeline.store import paths
from dgp_pipeline.store.store import Store


class StoreIOManager(dg.IOManager):
    """Loads a downstream asset's seeds of a table as a DataFrame, as `load` does. It writes nothing."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        # The dataset's step has already written to the store.
        assert obj is None

    def load_input(self, context: dg.InputContext) -> object:
        *_, dataset_name, asset_name = context.asset_key.path
        config = self.config.reload_file()
        version = get_display_version(config, Store(config.root), config.get_dataset(dataset_name))
        if asset_name == CALIBRATION:
            return version.read_metadata().model_dump(mode="json")
        if asset_name == DATA_CARD:
            return version.read_file(paths.CARD_FILE).decode()
        if asset_name == SCORECARD:
            return read_scorecard_table(version, paths.SCORECARD_FILE)
        return load(dataset_name, asset_name, _get_requested_seeds(context), version.id, config.root)


def _get_requested_seeds(context: dg.InputContext) -> list[int] | None:
    """Return the seeds that the downstream asset depends on, or None if it depends on all of them.

    None lets the store list the seeds. Dagster's partitions can omit published seeds and include unpublished ones.
    """
    downstream_asset = context.step_context.assets_def
    if downstream_asset is None or not context.has_asset_partitions:
        return None
    mapping = downstream_asset.get_partition_mapping(context.asset_key)
    if isinstance(mapping, dg.AllPartitionMapping):
        return None
    if mapping is None and downstream_asset.partitions_def is None:
        return None
    return [int(key) for key in context.asset_partition_keys]


def build_io_manager(config: Config, store_key: str) -> dg.IOManagerDefinition:
    """Return an IO manager that reads from the root of the resource `store_key`."""

    def create_io_manager(context: dg.InitResourceContext) -> StoreIOManager:
        store_resource: StoreResource = getattr(context.resources, store_key)
        return StoreIOManager(store_resource.apply_to(config))

    return dg.IOManagerDefinition(
        create_io_manager, required_resource_keys={store_key}, description=StoreIOManager.__doc__
    )
