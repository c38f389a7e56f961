"""Plot a study's measures and intervals."""

import io
import math
import textwrap
from collections.abc import Hashable, Mapping, Sequence

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.plots.style import COLORS, GREY
from dgp_pipeline.scoring.fits_table import add_inference_columns, iter_groups
from dgp_pipeline.scoring.monte_carlo import Z_95
from dgp_pipeline.scoring.registry import MEASURES, TARGET_POWER

ZIP_PLOT = "zip"  # every seed's interval, as in Morris, White and Crowther (2019)
MAX_PANELS = 36
MAX_NAME_LENGTH = 36
ZIP_INTERVAL_COUNT = 500  # a panel with more intervals is thinned to about this many
MARKERS = "osD^v"  # one fewer than COLORS, so that 30 estimators get distinct combinations
RED = COLORS[4]


class StudyFigure(Figure):
    """A figure that a notebook displays without pyplot."""

    def to_png(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
        return buffer.getvalue()

    _repr_png_ = to_png  # IPython's display hook


def plot_study(
    fits: pd.DataFrame, summary: pd.DataFrame, grid_axes: Sequence[str], kind: str, x_axis: str | None = None
) -> StudyFigure:
    """Plot the measure `kind` along the grid axis `x_axis`, or draw the zip plot."""
    available_kinds = [name for name in summary.columns if f"{name}_mcse" in summary]
    if "bias" in summary:
        available_kinds.append(ZIP_PLOT)
    if kind not in available_kinds:
        raise create_unknown_name_error("plot kind", kind, available_kinds)
    if x_axis is not None and x_axis not in grid_axes:
        raise create_unknown_name_error("grid axis", x_axis, grid_axes)

    varying_axes = find_varying_axes(summary, grid_axes)
    panel_keys = ["dataset", "estimand"] if summary["estimand"].nunique() > 1 else ["dataset"]
    # Users' names can contain "$", which must not be parsed as mathtext.
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        if kind == ZIP_PLOT:
            figure, panels = _create_panels(add_inference_columns(fits), [*panel_keys, *varying_axes, "estimator"])
            for panel, rows in panels:
                _draw_intervals(panel, rows)
            return figure

        x_axis = x_axis or _choose_x_axis(summary, kind, panel_keys, varying_axes)
        figure, panels = _create_panels(summary, [*panel_keys, *(axis for axis in varying_axes if axis != x_axis)])
        estimators = list(summary["estimator"].unique())
        for panel, rows in panels:
            _draw_reference_line(panel, rows, kind, fits["level"].iloc[0], is_horizontal=x_axis is not None)
            if x_axis is None:
                _draw_points(panel, rows, kind, estimators)
            else:
                _draw_curves(panel, rows, kind, estimators, x_axis)
        return figure


def find_varying_axes(summary: pd.DataFrame, grid_axes: Sequence[str]) -> list[str]:
    """Return the axes that take several values within some dataset."""
    return [axis for axis in grid_axes if summary.groupby("dataset")[axis].nunique().max() > 1]


def _choose_x_axis(
    summary: pd.DataFrame, measure: str, panel_keys: Sequence[str], varying_axes: Sequence[str]
) -> str | None:
    """Return the first varying axis, if any. For power, prefer a parameter that changes the true effect."""
    if measure == "power":
        for axis in varying_axes:
            if axis != "n" and summary.groupby([*panel_keys, axis])["truth"].mean().nunique() > 1:
                return axis
    return varying_axes[0] if varying_axes else None


def _create_panels(table: pd.DataFrame, keys: Sequence[str]) -> tuple[StudyFigure, list[tuple[Axes, pd.DataFrame]]]:
    """Return a figure, and a titled panel with its rows for each group of `keys`."""
    groups = list(iter_groups(table, keys))
    if len(groups) > MAX_PANELS:
        raise InputError(
            f"a plot must have at most {MAX_PANELS} panels; got {len(groups)}; plot a subset of Study.summary instead"
        )
    column_count = 2 if len(groups) == 4 else min(len(groups), 3)
    row_count = math.ceil(len(groups) / column_count)
    figure = StudyFigure(figsize=(max(4.2 * column_count, 6), 3.3 * row_count), layout="constrained")
    panels = []
    for index, (key_values, rows) in enumerate(groups, 1):
        panel = figure.add_subplot(row_count, column_count, index)
        panel.set_title(_format_title(key_values), fontsize=10)
        panels.append((panel, rows))
    return figure, panels


def _format_title(key_values: Mapping[str, Hashable]) -> str:
    parts = [
        _truncate_name(value) if key in ("dataset", "estimand", "estimator") else f"{key} = {value}"
        for key, value in key_values.items()
    ]
    return textwrap.fill(", ".join(parts), 46)


def _truncate_name(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= MAX_NAME_LENGTH else text[: MAX_NAME_LENGTH - 1] + "…"


def _draw_reference_line(panel: Axes, rows: pd.DataFrame, measure: str, level: float, is_horizontal: bool) -> None:
    compute_position = MEASURES[measure].reference_line
    if compute_position:
        draw_line = panel.axhline if is_horizontal else panel.axvline
        draw_line(compute_position(rows, level), color="black", linestyle="--", linewidth=0.8)


def _get_style(estimator_index: int) -> tuple[str, str]:
    """Return the color and the marker of an estimator."""
    return COLORS[estimator_index % len(COLORS)], MARKERS[estimator_index % len(MARKERS)]


def _draw_points(panel: Axes, rows: pd.DataFrame, measure: str, estimators: Sequence[str]) -> None:
    """Draw a point with a horizontal error bar for each estimator, for a grid in which nothing varies."""
    labels = []
    for index, estimator in enumerate(estimators):
        estimator_rows = rows[rows["estimator"] == estimator]
        color, marker = _get_style(index)
        panel.errorbar(
            estimator_rows[measure],
            [index] * len(estimator_rows),
            xerr=Z_95 * estimator_rows[f"{measure}_mcse"],
            linestyle="",
            color=color,
            marker=marker,
            capsize=2,
        )
        detectable_effect = _find_detectable_effect(estimator_rows, measure, is_effect_axis=False)
        labels.append(_format_estimator_label(estimator, detectable_effect))
    panel.set_yticks(range(len(estimators)), labels)
    panel.set(xlabel=_format_measure_label(measure), ylim=(len(estimators) - 0.5, -0.5))


def _draw_curves(panel: Axes, rows: pd.DataFrame, measure: str, estimators: Sequence[str], x_axis: str) -> None:
    """Draw a curve for each estimator along `x_axis`. A power curve is drawn along the true effect if that varies."""
    is_effect_axis = measure == "power" and x_axis != "n" and rows["truth"].nunique() > 1
    x_column = "truth" if is_effect_axis else x_axis
    handles = []
    labels = []
    for index, estimator in enumerate(estimators):
        curve = rows[rows["estimator"] == estimator].sort_values(x_column)
        color, marker = _get_style(index)
        errors = Z_95 * curve[f"{measure}_mcse"]
        handles.append(
            panel.errorbar(curve[x_column], curve[measure], errors, markersize=4, color=color, marker=marker, capsize=2)
        )
        detectable_effect = _find_detectable_effect(curve, measure, is_effect_axis)
        labels.append(_format_estimator_label(estimator, detectable_effect))
        if is_effect_axis and math.isfinite(detectable_effect):
            panel.axvline(detectable_effect, color=color, linestyle=":", linewidth=1)

    x_label = f"true effect, as {x_axis} varies" if is_effect_axis else x_axis
    panel.set(xlabel=x_label, ylabel=_format_measure_label(measure))
    if x_axis == "n":
        row_counts = sorted(rows["n"].unique())
        panel.set_xscale("log")
        panel.set_xticks(row_counts, [f"{row_count:,}" for row_count in row_counts])
        panel.set_xticks([], minor=True)
    panel.legend(handles, labels, fontsize=8, frameon=False)


def _find_detectable_effect(rows: pd.DataFrame, measure: str, is_effect_axis: bool) -> float:
    """Return the minimum detectable effect from one estimator's sorted `rows`, or NaN unless power is plotted.

    It is interpolated where a curve along the true effect crosses TARGET_POWER, and is otherwise the measure `mde`.
    """
    if measure != "power" or rows.empty:
        return math.nan
    if not is_effect_axis:
        return float(rows["mde"].iloc[-1])
    curve = rows[rows["truth"] >= 0]
    monotone_power = np.maximum.accumulate(curve["power"].to_numpy())
    if len(monotone_power) and monotone_power[0] < TARGET_POWER <= monotone_power[-1]:
        return float(np.interp(TARGET_POWER, monotone_power, curve["truth"]))
    return float(rows["mde"].mean())


def _format_estimator_label(estimator: str, detectable_effect: float) -> str:
    label = _truncate_name(estimator)
    return f"{label} (detects {detectable_effect:.3g})" if math.isfinite(detectable_effect) else label


def _format_measure_label(measure: str) -> str:
    return f"{measure}, ± {Z_95} Monte Carlo errors"


def _draw_intervals(panel: Axes, fits: pd.DataFrame) -> None:
    """Draw each seed's interval minus the truth, ordered by the distance of its center from 0 relative to its width."""
    interval_fits = fits[fits["error"].isna() & fits["low"].notna()]
    low = (interval_fits["low"] - interval_fits["truth"]).to_numpy(float)
    high = (interval_fits["high"] - interval_fits["truth"]).to_numpy(float)
    with np.errstate(all="ignore"):
        order = np.argsort(np.abs(low + high) / (high - low))
    stride = max(len(order) // ZIP_INTERVAL_COUNT, 1)
    order = order[::stride]

    colors = np.where(interval_fits["covers"].to_numpy()[order] == 1, GREY, RED).tolist()
    panel.hlines(np.linspace(0, 100, len(order)), low[order], high[order], colors, linewidth=0.7)
    panel.axvline(0, color="black", linewidth=0.8)
    panel.axhline(100 * fits["level"].iloc[0], color="black", linestyle="--", linewidth=0.8)
    panel.set(xlabel="interval − truth (red: misses)" if len(interval_fits) else "no intervals", ylabel="centile")
