"""Helpers for the panels that draw one series for each arm."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dgp_pipeline.model.numerics import Array
from dgp_pipeline.plots.style import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

HISTOGRAM_BIN_COUNT = 41


class Arm(NamedTuple):
    mask: Array  # selects the arm's rows
    label: str
    color: str


def iter_arms(frame: DataFrame) -> Iterator[Arm]:
    """Yield each arm that occurs in the column `d`, in ascending order."""
    assigned_arms = frame["d"].to_numpy()
    for arm in np.unique(assigned_arms):
        if arm == 0:
            label = "control"
        elif assigned_arms.max() == 1:
            label = "treated"
        else:
            label = f"arm {arm}"
        yield Arm(assigned_arms == arm, label, COLORS[arm % len(COLORS)])


def remove_rounding_error(values: Array) -> Array:
    """Round `values`, so that the histogram of a constant does not show its floating-point error."""
    return values.round(10)


def plot_histograms_by_arm(axes: Axes, frame: DataFrame, values: Array, title: str, x_label: str) -> None:
    """Draw each arm's histogram of `values`, which has one element for each row of `frame`."""
    values = remove_rounding_error(values)
    edges = np.histogram_bin_edges(values, HISTOGRAM_BIN_COUNT)
    for arm in iter_arms(frame):
        counts, _ = np.histogram(values[arm.mask], edges)
        axes.stairs(counts / arm.mask.sum(), edges, label=arm.label, color=arm.color, linewidth=1.5)
    axes.set(title=title, xlabel=x_label, ylabel="share of the arm")
    axes.legend(loc="upper right")
