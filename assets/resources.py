"""The resources of a dataset's step. A run can override the store and the parameters in Dagster's launchpad."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping

import dagster as dg
import pydantic

from dgp_pipeline.config import Config
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.parameters import ParameterValue
from dgp_pipeline.store.roots import normalize_root

ROWS_FIELD = "rows"


class StoreResource(dg.ConfigurableResource[object]):
    """Where the data is stored, and where it is computed."""

    root: str = pydantic.Field(description="A directory, or s3://bucket/prefix.")
    scheduler: str = pydantic.Field("", description="The address of a Dask scheduler. If empty, compute locally.")

    def apply_to(self, config: Config) -> Config:
        """Return `config` with this resource's root and scheduler."""
        return dataclasses.replace(config, root=normalize_root(self.root), scheduler=self.scheduler or None)


@dg.resource(description="Closes a dataset's step when its run ends, so that a terminated run leaves no partial seed.")
def open_cleanup_stack() -> Iterator[contextlib.ExitStack]:
    with contextlib.ExitStack() as cleanup_stack:
        yield cleanup_stack


def build_params_config(dataset: Dataset) -> dict[str, ParameterValue]:
    """Return the configuration of the parameters resource that selects `dataset`."""
    return {ROWS_FIELD: dataset.row_count, **dataset.params.to_dict()}


def apply_params_config(dataset: Dataset, params_config: Mapping[str, object]) -> Dataset:
    """Return `dataset` with the values in `params_config`. An absent field keeps the value in `dataset`."""
    parameters = {name: value for name, value in params_config.items() if name != ROWS_FIELD}
    return dataset.with_overrides(params_config.get(ROWS_FIELD), parameters)


def build_params_resource(dataset: Dataset) -> dg.ResourceDefinition:
    """Return a resource with a field for the row count and for each parameter. Its value is its configuration."""
    descriptions = {ROWS_FIELD: "The number of rows in each seed."}
    for name, spec in dataset.params.get_specs().items():
        descriptions[name] = f"{spec.description} Takes {spec.allowed}."

    fields = {}
    for name, value in build_params_config(dataset).items():
        # YAML parses 1e6 as a string, so numeric fields are untyped and `apply_params_config` validates them.
        field_type = bool if isinstance(value, bool) else dg.Any
        # The launchpad would submit a default as an explicit value, even after dgp.toml has changed.
        fields[name] = dg.Field(field_type, is_required=False, description=descriptions[name])
    return dg.ResourceDefinition(
        resource_fn=lambda context: context.resource_config,
        config_schema=fields,
        description=f"Overrides of the parameters of {dataset.name} in dgp.toml. They generate a trial version.",
    )
