"""Build the metadata that the Dagster UI displays for tables, checks and reports, from the store's records."""

import base64
import itertools
import math
from collections.abc import Mapping

import dagster as dg

from dgp_pipeline.checks.check import CheckResult
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.reports.data_card import build_card, format_certificate
from dgp_pipeline.reports.markdown import escape_markdown, format_markdown_table
from dgp_pipeline.reports.scorecard import read_scorecard_table
from dgp_pipeline.store.metadata import find_generating_dataset
from dgp_pipeline.store.paths import CARD_FILE, CARD_PLOTS_FILE, SCORECARD_FILE
from dgp_pipeline.store.records import Certificate, Manifest
from dgp_pipeline.store.version import Version

type Metadata = dict[str, str | int | float | dg.MarkdownMetadataValue | dg.JsonMetadataValue]

# The maximum number of seeds that one check or one list of failures reports individually.
MAX_LISTED_SEEDS = 100
SCORECARD_COLUMNS = [
    "estimand",
    "estimator",
    "seeds",
    "failed",
    "truth",
    "bias",
    "bias_mcse",
    "empirical_se",
    "coverage",
]


def build_table_metadata(version: Version, manifest: Manifest, table: str) -> Metadata:
    metadata: Metadata = {}
    for result in manifest.checks:
        if result.table == table:
            metadata[f"check {result.name}"] = f"{result.verdict}: {result.comparison_text}"
    metadata["dagster/row_count"] = sum(file.rows for file in manifest.get_table_files(table))
    metadata["version"] = version.id
    # The path is relative to the store's root, because a long one pushes the other values off the page.
    metadata["path"] = version.get_path(f"{table}/seed={manifest.seed}")
    return metadata


def build_check_metadata(version: Version, results_by_seed: Mapping[int, CheckResult], worst_seed: int) -> Metadata:
    """Return the compared values of `worst_seed`, and a table of each seed's result."""
    metadata: Metadata = {"seed": worst_seed}
    for name, value in results_by_seed[worst_seed].comparison_values.items():
        if value is not None:
            metadata[name] = float(value)
    rows = [
        [seed, result.verdict, escape_markdown(result.comparison_text)]
        for seed, result in itertools.islice(results_by_seed.items(), MAX_LISTED_SEEDS)
    ]
    table = format_markdown_table(["seed", "verdict", "the comparison that came closest to failing"], rows)
    metadata["by seed"] = dg.MetadataValue.md(table)
    metadata["version"] = version.id
    return metadata


def build_certificate_metadata(version: Version, certificate: Certificate) -> Metadata:
    return {"evidence": dg.MetadataValue.md(format_certificate(certificate)), "version": version.id}


def build_calibration_metadata(version: Version) -> Metadata:
    version_metadata = version.read_metadata()
    metadata: Metadata = {"parameters": dg.MetadataValue.json(dict(version_metadata.parameters))}
    for name, estimate in (version_metadata.effects.population | version_metadata.constants).items():
        metadata[name] = estimate.value
        metadata[f"{name} error"] = estimate.error
    return metadata


def build_card_metadata(version: Version, declared_dataset: Dataset) -> Metadata:
    """Return one entry for each section of the data card, because the UI opens a long entry scrolled to its end."""
    stored_card = dg.MetadataValue.md(version.read_file(CARD_FILE).decode())
    if not version.has_metadata():
        return {"data card": stored_card}

    dataset = find_generating_dataset(version, version.read_spec(), [declared_dataset])
    card = build_card(version, dataset, plots_url=_encode_data_url(version.read_file(CARD_PLOTS_FILE)))
    overview = f"{card.summary}\n\n{card.effects.to_markdown(heading_level=3)}"
    metadata: Metadata = {"data card": dg.MetadataValue.md(overview)}
    for section in card.details:
        metadata[section.title.lower()] = dg.MetadataValue.md(section.body)
    if dataset is None:
        # The sections then lack the descriptions that come from the process, which only the stored file has.
        metadata[CARD_FILE] = stored_card
    return metadata


def build_scorecard_metadata(version: Version) -> Metadata:
    from dgp_pipeline.reports.plots import render_scorecard_plot  # Matplotlib takes half a second to import.

    scorecard = read_scorecard_table(version, SCORECARD_FILE)
    assert scorecard is not None
    rows = [[_format_cell(value) for value in row] for row in scorecard[SCORECARD_COLUMNS].itertuples(index=False)]
    table = format_markdown_table(SCORECARD_COLUMNS, rows)
    image = f"![Each estimator against the truth]({_encode_data_url(render_scorecard_plot(scorecard))})"
    metadata: Metadata = {"scorecard": dg.MetadataValue.md(f"{image}\n\n{table}")}

    fitted_row_count = scorecard["rows"].iloc[0]
    seed_row_count = version.read_metadata().rows
    if fitted_row_count < seed_row_count:
        metadata["rows used"] = (
            f"The estimators use the first {fitted_row_count:,} of each seed's {seed_row_count:,} rows."
        )

    failing_estimators = scorecard[scorecard["failed"] > 0].drop_duplicates("estimator")
    if not failing_estimators.empty:
        first_errors = map(escape_markdown, failing_estimators["first_error"])
        error_rows = zip(failing_estimators["estimator"], first_errors, strict=True)
        metadata["why fits failed"] = dg.MetadataValue.md(format_markdown_table(["estimator", "first on"], error_rows))

    metadata["dagster/row_count"] = len(scorecard)
    return metadata


def _format_cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else f"{value:.4g}"


def _encode_data_url(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()
