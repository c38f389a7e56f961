"""The data dictionary, rendered as Markdown from the processes' declarations."""

from collections.abc import Collection, Iterator

from dgp_pipeline.checks.seed_checks import get_seed_checks
from dgp_pipeline.model.columns import TABLE_DESCRIPTIONS
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.parameters import Params
from dgp_pipeline.model.population import Population
from dgp_pipeline.processes import get_built_in_datasets, semi_synthetic
from dgp_pipeline.reports.markdown import escape_markdown, format_markdown_table

# Most processes share this dataset's confounders, which are listed only in its section.
SHARED_CONFOUNDERS_DATASET = "obs_hte_26_rich"


def render_data_dictionary(notice: str) -> str:
    """Return the whole page, with `notice` below its title."""
    table_rows = ([f"`{name}`", description] for name, description in TABLE_DESCRIPTIONS.items())
    paragraphs = [
        "# Data dictionary",
        notice,
        "Every table starts with `user_id`, and for a panel with `period` too. `observed` holds every column except\n"
        "the oracle's and the text categories. In addition to the checks listed here, each dataset has\n"
        "[those of every seed](checks.md#the-checks-of-a-seed). `true_effects(dataset)` gives the estimands' values.",
        format_markdown_table(["table", "content"], table_rows),
    ]
    for dataset in get_built_in_datasets().values():
        paragraphs += _render_dataset_section(dataset)
    paragraphs += [
        f"## {semi_synthetic.NAME}",
        "Its columns come from [your table](own-table.md). When the outcome is simulated, its parameters are these.",
        _format_parameter_table(semi_synthetic.DrawnParams()),
        "When `outcome` names a column of the table, they are these.",
        _format_parameter_table(semi_synthetic.RealParams()),
    ]
    return "\n\n".join(paragraphs)


def format_column_table(population: Population, excluded_names: Collection[str] = ()) -> str:
    rows = []
    for column in population.columns.values():
        if column.name in excluded_names:
            continue
        allowed_values = escape_markdown(column.bounds)
        if column.nullable:
            allowed_values += " or null"
        description = escape_markdown(column.description)
        rows.append([f"`{column.name}`", column.table, column.role, column.type_name, allowed_values, description])
    return format_markdown_table(["column", "table", "role", "type", "values", "meaning"], rows)


def _render_dataset_section(dataset: Dataset) -> Iterator[str]:
    population = dataset.population
    yield f"## {dataset.name}"
    yield f"{dataset.description} Its design is {population.design.name}, and a seed has {dataset.row_count:,} rows."
    yield _format_parameter_table(dataset.params)
    yield _format_scenario_table(dataset)
    estimand_rows = (
        [f"`{name}`", escape_markdown(estimand.description)] for name, estimand in population.estimands.items()
    )
    yield format_markdown_table(["estimand", "meaning"], estimand_rows)
    shared_names = _find_shared_columns(dataset)
    if shared_names:
        yield f"It has the confounders of `{SHARED_CONFOUNDERS_DATASET}`, and these columns."
    yield format_column_table(population, shared_names)
    check_rows = (
        [check.table, f"`{check.name}`", escape_markdown(check.description)] for check in get_seed_checks(population)
    )
    yield format_markdown_table(["table", "check", "requirement"], check_rows)


def _find_shared_columns(dataset: Dataset) -> list[str]:
    if dataset.name == SHARED_CONFOUNDERS_DATASET:
        return []
    reference_columns = get_built_in_datasets()[SHARED_CONFOUNDERS_DATASET].population.columns
    return [name for name, column in dataset.population.columns.items() if reference_columns.get(name) is column]


def _format_parameter_table(params: Params) -> str:
    rows = (
        [f"`{name}`", str(spec.default).lower(), spec.allowed, escape_markdown(spec.description)]
        for name, spec in params.get_specs().items()
    )
    return format_markdown_table(["parameter", "default", "allowed", "meaning"], rows)


def _format_scenario_table(dataset: Dataset) -> str:
    rows = []
    for scenario in dataset.process.scenarios:
        overrides = ", ".join(f"`{name}={value}`" for name, value in scenario.params.items())
        rows.append([f"`{scenario.name}`", overrides or f"`rows={scenario.rows}`", scenario.stresses])
    return format_markdown_table(["scenario", "parameters", "what it tests"], rows)
