"""The asset and check specs of a dataset: keys, dependencies, descriptions, column schemas and column lineage."""

import dagster as dg

from dgp_pipeline.assets.names import (
    CALIBRATION,
    CERTIFICATE_CHECK,
    DATA_CARD,
    SCORECARD,
    VERSION_ASSETS,
    DagsterNames,
    get_io_manager_key,
)
from dgp_pipeline.model.columns import KEY_ROLES, OBSERVED
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.lineage import get_lineage
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.pipeline.validation import get_seed_validator
from dgp_pipeline.reports.markdown import escape_markdown, format_markdown_table
from dgp_pipeline.store.metadata import describe_table

VERSION_ASSET_DESCRIPTIONS = {
    CALIBRATION: "The population's calibrated constants and true effects. All seeds of a version share them.",
    DATA_CARD: "A summary of the version: parameters, true effects, certificate, column roles, causal graph and plots.",
    SCORECARD: "One row for each estimand and reference estimator: its bias, spread and coverage over the seeds.",
}
CERTIFICATE_DESCRIPTION = "The stated true effects match the generated outcomes, on millions of units."


def get_asset_dependencies(population: Population) -> dict[str, list[str]]:
    """Return the assets that each asset's equations read, in topological order."""
    lineage = get_lineage(population)
    dependencies: dict[str, list[str]] = {CALIBRATION: []}
    for table, upstream_tables in lineage.upstream.items():
        if table in lineage.calibrated:
            dependencies[table] = [CALIBRATION, *upstream_tables]
        else:
            dependencies[table] = list(upstream_tables)
    dependencies[DATA_CARD] = [CALIBRATION]
    dependencies[SCORECARD] = [CALIBRATION, OBSERVED, "oracle"]
    return dependencies


def build_asset_specs(dataset: Dataset, names: DagsterNames) -> list[dg.AssetSpec]:
    population = dataset.population
    specs = []
    for asset_name, upstream_names in get_asset_dependencies(population).items():
        is_table = asset_name not in VERSION_ASSETS
        spec = dg.AssetSpec(
            names.get_asset_key(asset_name),
            deps=[names.get_asset_key(upstream_name) for upstream_name in upstream_names],
            description=describe_table(population, asset_name) if is_table else VERSION_ASSET_DESCRIPTIONS[asset_name],
            group_name=names.group,
            kinds={"parquet"} if is_table else None,
            code_version=compute_version_id(dataset),
            partitions_def=names.partitions_definition if is_table else None,
            skippable=True,
            metadata=_build_column_metadata(population, names, asset_name) if is_table else None,
        )
        specs.append(spec.with_io_manager_key(get_io_manager_key(names.prefix)))
    return specs


def _build_column_metadata(population: Population, names: DagsterNames, table: str) -> dict[str, object]:
    schema = [
        dg.TableColumn(
            name=column.name,
            type=column.type_name,
            description=escape_markdown(column.description),
            constraints=dg.TableColumnConstraints(nullable=column.nullable),
            tags={"role": column.role.value},
        )
        for column in population.tables[table]
    ]
    column_lineage = {}
    lineage_rows = []
    for column_name, sources in _find_source_columns(population, table).items():
        if sources:
            column_lineage[column_name] = [
                dg.TableColumnDep(names.get_asset_key(source_table), source_name)
                for source_table, source_name in sources
            ]
        source_text = ", ".join(f"{source_table}.{source_name}" for source_table, source_name in sources)
        lineage_rows.append([escape_markdown(column_name), escape_markdown(source_text) or "nothing"])
    lineage_table = format_markdown_table(["column", "computed from"], lineage_rows)
    return {
        "dagster/column_schema": dg.TableSchema(schema),
        "dagster/column_lineage": dg.TableColumnLineage(column_lineage),
        # Open-source Dagster stores column lineage but does not display it.
        "which columns feed which": dg.MetadataValue.md(lineage_table),
    }


def _find_source_columns(population: Population, table: str) -> dict[str, list[tuple[str, str]]]:
    """Return the (table, column) pairs that each column of `table` is computed or copied from."""
    equation_inputs = get_lineage(population).inputs
    sources = {}
    for column in population.tables[table]:
        if column.role in KEY_ROLES:
            continue  # Each table generates its key columns independently.
        is_copy = column.table != table
        source_names = [column.name] if is_copy else equation_inputs[column.name]
        sources[column.name] = [(population.columns[name].table, name) for name in source_names]
    return sources


def build_check_specs(dataset: Dataset, names: DagsterNames) -> list[dg.AssetCheckSpec]:
    """Return the check specs. Each covers all seeds of a version; per-seed values are in the partition's metadata."""
    seed_checks = get_seed_validator(dataset.population).checks
    descriptions = {key: check.description for key, check in seed_checks.items()}
    descriptions[CALIBRATION, CERTIFICATE_CHECK] = CERTIFICATE_DESCRIPTION
    return [
        dg.AssetCheckSpec(check_name, asset=names.get_asset_key(asset_name), description=description, blocking=True)
        for (asset_name, check_name), description in descriptions.items()
    ]
