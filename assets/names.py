"""The Dagster names and asset keys of a dataset. A prefix prevents collisions with the names of a host project."""

from dataclasses import dataclass

import dagster as dg

CALIBRATION = "calibration"
DATA_CARD = "data_card"
SCORECARD = "scorecard"
# These assets are computed after the tables.
REPORT_ASSETS = (DATA_CARD, SCORECARD)
# These assets describe a version as a unit, so they are not partitioned by seed.
VERSION_ASSETS = (CALIBRATION, *REPORT_ASSETS)
# The check on the calibration asset.
CERTIFICATE_CHECK = "certificate"

type Prefix = tuple[str, ...]


def add_prefix(prefix: Prefix, name: str) -> str:
    return "_".join([*prefix, name])


def get_store_key(prefix: Prefix) -> str:
    """Return the key of the store resource, which all datasets share."""
    return add_prefix(prefix, "dgp_store")


def get_io_manager_key(prefix: Prefix) -> str:
    """Return the key of the IO manager, which all datasets share."""
    return add_prefix(prefix, "dgp_tables")


def get_cleanup_key(prefix: Prefix) -> str:
    """Return the key of the resource that closes interrupted steps, which all datasets share."""
    return add_prefix(prefix, "dgp_cleanup")


@dataclass(frozen=True)
class DagsterNames:
    """The names of one dataset's Dagster definitions."""

    dataset: str
    prefix: Prefix = ()

    def get_asset_key(self, asset_name: str) -> dg.AssetKey:
        return dg.AssetKey([*self.prefix, self.dataset, asset_name])

    @property
    def group(self) -> str:
        return add_prefix(self.prefix, self.dataset)

    @property
    def job(self) -> str:
        return add_prefix(self.prefix, f"generate_{self.dataset}")

    @property
    def partition_set(self) -> str:
        return f"{self.group}_seeds"

    @property
    def partitions_definition(self) -> dg.DynamicPartitionsDefinition:
        return dg.DynamicPartitionsDefinition(name=self.partition_set)

    @property
    def params_key(self) -> str:
        return f"{self.group}_params"
