"""A version's data card. The stored Markdown file and Dagster's metadata are both rendered from a `DataCard`."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

from dgp_pipeline import frames
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.reports.causal_graph import find_causal_edges
from dgp_pipeline.reports.dictionary import format_column_table
from dgp_pipeline.reports.markdown import escape_markdown, format_markdown_table
from dgp_pipeline.store.commit import commit_report
from dgp_pipeline.store.paths import CARD_FILE, CARD_PLOTS_FILE
from dgp_pipeline.store.records import Certificate, VersionMetadata
from dgp_pipeline.store.staging import Staging
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)

PLOTTED_ROW_COUNT = 32_768


@dataclass(frozen=True)
class CardSection:
    title: str
    body: str  # Markdown

    def to_markdown(self, heading_level: int = 2) -> str:
        return f"{'#' * heading_level} {self.title}\n\n{self.body}"


@dataclass(frozen=True)
class DataCard:
    title: str
    summary: str  # Markdown
    effects: CardSection
    details: list[CardSection]

    def to_markdown(self) -> str:
        sections = [section.to_markdown() for section in (self.effects, *self.details)]
        return "\n\n".join([f"# {self.title}", self.summary, *sections]) + "\n"


def has_card(version: Version) -> bool:
    return bool(version.read_report(CARD_FILE) and version.read_report(CARD_PLOTS_FILE))


def write_card(dataset: Dataset, staging: Staging) -> None:
    """Write the card and its plots unless they exist. They describe the population, so new seeds do not change them."""
    version = staging.version
    if has_card(version):
        return
    from dgp_pipeline.reports.plots import render_card_plots  # Matplotlib takes half a second to import.

    logger.info("Writing the data card of version %s of %s", version.id, version.dataset)
    population = dataset.population
    plotted_dataset = dataset.with_overrides(PLOTTED_ROW_COUNT)
    column_names = frames.get_frame_columns(dataset, with_oracle=True)
    sample = frames.draw_sample(plotted_dataset, 0, column_names)
    frame = frames.to_frame(plotted_dataset, sample.values, column_names)
    edges = find_causal_edges(population, version.read_metadata().effects.population)
    card = build_card(version, dataset, plots_url=CARD_PLOTS_FILE, plotted_row_count=len(frame))
    commit_report(staging, CARD_PLOTS_FILE, render_card_plots(frame, edges, population.design.get_plots(population)))
    commit_report(staging, CARD_FILE, card.to_markdown().encode())


def build_card(
    version: Version, dataset: Dataset | None, plots_url: str, plotted_row_count: int | None = None
) -> DataCard:
    """Build the card of a stored version. All its numbers come from the version's records.

    `dataset` is the dataset that generates `version`, or None if the current code cannot. It adds what the records
    lack: the descriptions of the process and its parameters, the causal edges and the bounds of the columns.
    """
    metadata = version.read_metadata()
    details = [_build_plots_section(metadata, dataset, plots_url, plotted_row_count)]
    if certificate := version.read_certificate():
        details.append(CardSection("Certificate", format_certificate(certificate)))
    if metadata.parameters:
        details.append(_build_parameters_section(metadata, dataset))
    if metadata.constants:
        details.append(_build_constants_section(metadata.constants))
    details.append(_build_columns_section(metadata, dataset))

    summary = f"Process `{metadata.process}`, {metadata.design} design, {metadata.rows:,} rows per seed."
    if dataset is not None:
        summary = f"{escape_markdown(dataset.process.describe(dataset.params))} {summary}"
    title = f"{version.dataset}, version {version.id}"
    return DataCard(title, summary, _build_effects_section(metadata, dataset), details)


def format_certificate(certificate: Certificate) -> str:
    rows = [
        [f"`{result.table}/{result.name}`", result.verdict, escape_markdown(result.comparison_text)]
        for result in certificate.checks
    ]
    table = format_markdown_table(["check", "verdict", "the comparison that came closest to failing"], rows)
    return f"The population passed these checks on a separate sample of {certificate.rows:,} rows.\n\n{table}"


def _build_effects_section(metadata: VersionMetadata, dataset: Dataset | None) -> CardSection:
    descriptions = dict(metadata.estimands)  # Release 0.1.0 stored none.
    if dataset is not None:
        descriptions |= {name: estimand.description for name, estimand in dataset.population.estimands.items()}
    rows = [
        [name.upper(), *_format_estimate(effect), escape_markdown(descriptions.get(name, ""))]
        for name, effect in metadata.effects.population.items()
    ]
    table = format_markdown_table(["estimand", "value", "numerical error", "meaning"], rows)
    note = "These are population effects. Each seed's manifest has its sample effects."
    return CardSection("True effects", f"{table}\n\n{note}")


def _build_plots_section(
    metadata: VersionMetadata, dataset: Dataset | None, plots_url: str, plotted_row_count: int | None
) -> CardSection:
    # The metadata does not have the row count of the stored plots, and it differs between releases.
    sample_text = "a sample" if plotted_row_count is None else f"{plotted_row_count:,} rows"
    caption = f"The plots show {sample_text} of seed 0."
    if dataset is not None:
        edges = find_causal_edges(dataset.population, metadata.effects.population)
        edge_text = ", ".join(f"{cause} → {effect}" for cause, effect in edges) or "No causal edges"
        caption = f"{edge_text}. {caption}"
    image = f"![The causal graph, and the plots of this design]({plots_url})"
    return CardSection("Causal graph and plots", f"{caption}\n\n{image}")


def _build_parameters_section(metadata: VersionMetadata, dataset: Dataset | None) -> CardSection:
    rows = []
    for name, value in metadata.parameters.items():
        description = "" if dataset is None else dataset.params.get_specs()[name].description
        rows.append([f"`{name}`", str(value).lower(), escape_markdown(description)])
    return CardSection("Parameters", format_markdown_table(["parameter", "value", "meaning"], rows))


def _build_constants_section(constants: Mapping[str, Estimate]) -> CardSection:
    rows = [[f"`{name}`", *_format_estimate(constant)] for name, constant in constants.items()]
    return CardSection("Calibrated constants", format_markdown_table(["constant", "value", "numerical error"], rows))


def _build_columns_section(metadata: VersionMetadata, dataset: Dataset | None) -> CardSection:
    table = _format_stored_columns(metadata) if dataset is None else format_column_table(dataset.population)
    note = "`observed` contains all columns except the oracle columns and the text categories."
    return CardSection("Columns", f"{note}\n\n{table}")


def _format_stored_columns(metadata: VersionMetadata) -> str:
    """Return a table that lists each column once, under the first table that contains it."""
    rows: dict[str, list[str]] = {}
    for table_name, table in metadata.tables.items():
        for column in table.columns:
            cells = [table_name, escape_markdown(column.role), column.type, escape_markdown(column.description)]
            rows.setdefault(column.name, [f"`{column.name}`", *cells])
    return format_markdown_table(["column", "table", "role", "type", "meaning"], rows.values())


def _format_estimate(estimate: Estimate) -> list[str]:
    """Return the table cells of the value and its numerical error."""
    return [f"{estimate.value:.6g}", f"{estimate.error:.1g}"]
