"""Render a study as one self-contained HTML page, from templates/study_report.html.jinja."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2
import pandas as pd

from dgp_pipeline.errors import InputError, format_truncated_list
from dgp_pipeline.reports.study_plots import ZIP_PLOT, find_varying_axes, plot_study
from dgp_pipeline.scoring import verdicts
from dgp_pipeline.scoring.fits_table import describe_unscored_results
from dgp_pipeline.scoring.registry import (
    MEASURES,
    Display,
    FigureText,
    has_prediction_measures,
    list_displayed_measures,
)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("dgp_pipeline.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ZIP_PLOT_TEXT = FigureText(
    "Zip", "Each seed's interval minus the truth. With valid intervals, only those above the dashed line miss."
)
# Every other verdict has the class "bad".
_CSS_CLASS_BY_VERDICT = {
    verdicts.SOUND: "good",
    verdicts.BETTER_THAN_CONSTANT: "good",
    verdicts.TOO_FEW_SEEDS: "undecided",
    verdicts.POWER_ONLY: "undecided",
}


@dataclass(frozen=True)
class VerdictRow:
    """An estimator's worst verdict on one dataset, and the measures behind it."""

    estimator: str
    verdict: str
    css_class: str
    evidence: str


@dataclass(frozen=True)
class DatasetSection:
    label: str
    description: str
    verdict_rows: list[VerdictRow]


@dataclass(frozen=True)
class FigureSection:
    """A figure, or the `error` that prevented drawing it."""

    text: FigureText
    png_base64: str = ""
    error: str = ""


def render_study_report(
    fits: pd.DataFrame,
    summary: pd.DataFrame,
    grid_axes: Sequence[str],
    dataset_descriptions: Mapping[str, str],
    is_complete: bool,
) -> str:
    if fits.empty:
        raise InputError("cannot write a report, because the study has no finished fit")
    varying_keys = find_varying_axes(summary, grid_axes)
    if summary["estimand"].nunique() > 1:
        varying_keys.append("estimand")

    datasets = [
        DatasetSection(str(label), dataset_descriptions[str(label)], _build_verdict_rows(rows, varying_keys))
        for label, rows in summary.groupby("dataset", sort=False)
    ]
    table_header, table_rows = _build_measures_table(summary, varying_keys)
    return _TEMPLATES.get_template("study_report.html.jinja").render(
        estimands=format_truncated_list(list(summary["estimand"].unique())),
        seed_count=fits["seed"].nunique(),
        level=fits["level"].iloc[0],
        is_complete=is_complete,
        datasets=datasets,
        verdict_explanation=None if has_prediction_measures(summary) else verdicts.EXPLANATION,
        unscored_messages=describe_unscored_results(fits),
        figures=_render_figures(fits, summary, grid_axes),
        table_header=table_header,
        table_rows=table_rows,
    )


def _build_verdict_rows(dataset_summary: pd.DataFrame, varying_keys: Sequence[str]) -> list[VerdictRow]:
    """Return each estimator's worst verdict over the grid, with the measures at the last point that has it."""
    verdict_rows = []
    for estimator, rows in dataset_summary.groupby("estimator", sort=False):
        worst_verdict = min(rows["verdict"], key=verdicts.WORST_TO_BEST.index)
        worst_rows = rows[rows["verdict"] == worst_verdict]
        last_row = worst_rows.iloc[-1]
        evidence = _format_evidence(last_row)
        if len(rows) > 1:
            point = ", ".join(f"{key} = {last_row[key]}" for key in varying_keys)
            evidence = f"At {len(worst_rows)} of {len(rows)} points. With {point}: {evidence}"
        css_class = _CSS_CLASS_BY_VERDICT.get(worst_verdict, "bad")
        verdict_rows.append(VerdictRow(str(estimator), worst_verdict, css_class, evidence))
    return verdict_rows


def _format_evidence(row: pd.Series) -> str:
    """Format the values on which the row's verdict is based."""
    if row["failed"]:
        return f"{row['failed']} of {row['seeds']} fits failed."
    candidates = ("pehe", "pehe_constant", "auuc") if has_prediction_measures(row) else ("truth", "bias", "coverage")
    names = [name for name in candidates if pd.notna(row[name])]
    if len(names) <= 1:  # the estimator reports only a p-value
        names.append("power")
    return ", ".join(f"{name} {_format_value(row, name)}" for name in names)


def _format_value(row: pd.Series, name: str) -> str:
    """Format a value with its Monte Carlo error if it has one. A null value is an empty string."""
    if pd.isna(row[name]):
        return ""
    mcse = row.get(f"{name}_mcse")
    return f"{row[name]:.4g}" if pd.isna(mcse) else f"{row[name]:.3g} ± {mcse:.2g}"


def _has_values(summary: pd.DataFrame, name: str) -> bool:
    return name in summary and bool(summary[name].notna().any())


def _render_figures(fits: pd.DataFrame, summary: pd.DataFrame, grid_axes: Sequence[str]) -> list[FigureSection]:
    text_by_kind = {name: measure.figure for name, measure in MEASURES.items() if measure.figure}
    text_by_kind = {name: text for name, text in text_by_kind.items() if _has_values(summary, name)}
    if _has_values(summary, "coverage") and not has_prediction_measures(summary):
        text_by_kind[ZIP_PLOT] = _ZIP_PLOT_TEXT

    sections = []
    for kind, text in text_by_kind.items():
        try:
            png = plot_study(fits, summary, grid_axes, kind).to_png()
        except InputError as error:  # too many panels
            sections.append(FigureSection(text, error=str(error)))
        else:
            sections.append(FigureSection(text, png_base64=base64.b64encode(png).decode()))
    return sections


def _build_measures_table(summary: pd.DataFrame, varying_keys: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows of the table of measures."""
    label_columns = ["dataset", "n", *(key for key in varying_keys if key != "n"), "estimator", "seeds"]
    value_columns = [name for name in ("truth", *list_displayed_measures(Display.REPORT)) if _has_values(summary, name)]
    rows = []
    for _, row in summary.iterrows():
        labels = [str(row[name]) for name in label_columns]
        values = [_format_value(row, name) for name in value_columns]
        rows.append([*labels, *values, row["verdict"]])
    return [*label_columns, *value_columns, "verdict"], rows
