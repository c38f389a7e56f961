"""Render the figures of the data card and the scorecard as PNG."""

import io
import math
import warnings
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dgp_pipeline.plots.panels import Plot
from dgp_pipeline.plots.style import COLORS
from dgp_pipeline.reports.causal_graph import Edge

CARD_PANELS_PER_ROW = 3
SCORECARD_PANELS_PER_ROW = 2
MAX_SCORECARD_PANELS = 4
# The positions of the causal graph's nodes, in axes coordinates.
NODE_POSITIONS = {"X": (0.5, 0.88), "z": (0.05, 0.5), "d": (0.33, 0.5), "y": (0.64, 0.5), "U": (0.5, 0.12)}
PRE_PERIOD_POSITION = (0.92, 0.5)


def render_card_plots(frame: pd.DataFrame, edges: Sequence[Edge], plots: Sequence[Plot]) -> bytes:
    """Return a grid with the causal graph, followed by each of `plots` drawn from `frame`."""
    row_count = math.ceil((len(plots) + 1) / CARD_PANELS_PER_ROW)
    # The constrained layout reserves space for the longest label.
    figure = Figure(figsize=(13, 3.75 * row_count), layout="constrained")
    graph_axes, *panel_axes = figure.subplots(row_count, CARD_PANELS_PER_ROW).flat
    _draw_causal_graph(graph_axes, edges)
    for axes, draw_panel in zip(panel_axes, plots, strict=False):
        draw_panel(axes, frame)
    for unused_axes in panel_axes[len(plots) :]:
        unused_axes.remove()
    return _encode_png(figure)


def _draw_causal_graph(axes: Axes, edges: Sequence[Edge]) -> None:
    nodes = ["d", "y", *(node for edge in edges for node in edge)]
    positions = {node: NODE_POSITIONS.get(node, PRE_PERIOD_POSITION) for node in nodes}
    for cause, effect in edges:
        arrow_style = {"arrowstyle": "-|>", "shrinkA": 17, "shrinkB": 19, "color": "black"}
        axes.annotate("", xy=positions[effect], xytext=positions[cause], arrowprops=arrow_style)
    for node, position in positions.items():
        box_style = {"boxstyle": "round,pad=0.5", "facecolor": "white", "linestyle": "--" if node == "U" else "-"}
        axes.text(*position, node, ha="center", va="center", fontsize=12, bbox=box_style)
    axes.set_title("Causal graph (U is unobserved)" if "U" in positions else "Causal graph")
    axes.axis("off")


def render_scorecard_plot(scorecard: pd.DataFrame) -> bytes:
    """Return one panel for each of the first estimands, with each estimator's mean estimate and the true value."""
    estimand_groups = list(scorecard.groupby("estimand", sort=False))[:MAX_SCORECARD_PANELS]
    row_count = math.ceil(len(estimand_groups) / SCORECARD_PANELS_PER_ROW)
    figure = Figure(figsize=(11, 2.6 * row_count), layout="constrained")
    for panel_number, (estimand, scores) in enumerate(estimand_groups, 1):
        axes = figure.add_subplot(row_count, SCORECARD_PANELS_PER_ROW, panel_number)
        axes.errorbar(scores["estimate"], scores["estimator"], xerr=scores["ci_width"] / 2, fmt="o", color=COLORS[0])
        axes.axvline(scores["truth"].iloc[0], color="black", linestyle="--", linewidth=1)
        axes.set(title=f"{estimand} (dashed: the truth)", xlabel="mean estimate, with one seed's typical 95% interval")
        axes.set_ylim(len(scores) - 0.5, -0.5)  # Inverted, so that the first estimator is at the top.
    return _encode_png(figure)


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # A user's column name can contain characters that the font lacks.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(buffer, format="png", dpi=80, metadata={"Software": None})
    return buffer.getvalue()
