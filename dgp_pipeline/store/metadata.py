"""Conversions between a dataset in memory and the version that stores it."""

import dataclasses
import logging
from collections.abc import Iterable

from dgp_pipeline.model.columns import TABLE_DESCRIPTIONS
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.store.records import ColumnInfo, GenerationSpec, PopulationEffects, TableInfo, VersionMetadata
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)


def locate_version(store: Store, dataset: Dataset) -> Version:
    """Return the version that the current code generates for `dataset`. It need not exist yet."""
    return Version(store.filesystem, dataset.name, compute_version_id(dataset))


def build_generation_spec(dataset: Dataset) -> GenerationSpec:
    return GenerationSpec(process=dataset.process.name, parameters=dataset.params.to_dict(), rows=dataset.row_count)


def describe_table(population: Population, table: str) -> str:
    return f"{TABLE_DESCRIPTIONS[table]} One row for each {population.design.row_description}."


def _build_table_info(population: Population, table: str) -> TableInfo:
    columns = [
        ColumnInfo(name=column.name, type=column.type_name, role=column.role, description=column.description)
        for column in population.tables[table]
    ]
    return TableInfo(description=describe_table(population, table), columns=columns)


def build_version_metadata(dataset: Dataset) -> VersionMetadata:
    population = dataset.population
    spec = build_generation_spec(dataset)
    return VersionMetadata(
        process=spec.process,
        parameters=spec.parameters,
        rows=spec.rows,
        dataset=dataset.name,
        version=compute_version_id(dataset),
        constants=dict(population.constants),
        part_count=dataset.part_count,
        design=population.design.name,
        estimands={name: estimand.description for name, estimand in population.estimands.items()},
        row_effect=population.design.get_row_effect_column(population),
        effects=PopulationEffects(population=population.effects),
        tables={table: _build_table_info(population, table) for table in population.tables},
    )


def find_generating_dataset(
    version: Version, spec: GenerationSpec | None, candidates: Iterable[Dataset]
) -> Dataset | None:
    """Return a dataset that regenerates `version`, or None if no candidate gives the same version id with `spec`."""
    for candidate in candidates:
        if spec is None or candidate.process.name != spec.process:
            continue
        try:
            dataset = candidate.with_overrides(spec.rows, spec.parameters)
            if compute_version_id(dataset) == version.id:
                return dataclasses.replace(dataset, name=version.dataset)
        except ValueError as error:
            logger.debug("Dataset %s cannot generate version %s: %s", candidate.name, version.id, error)
    return None
