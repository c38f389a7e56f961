"""Panels for a treatment that depends on a hidden confounder."""

from typing import TYPE_CHECKING

from dgp_pipeline.plots.arms import plot_histograms_by_arm

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


def plot_hidden_imbalance(axes: Axes, frame: DataFrame) -> None:
    """Draw each arm's histogram of the part of `y0` that the covariates do not explain."""
    residuals = (frame["y0"] - frame["g0"]).to_numpy()
    plot_histograms_by_arm(axes, frame, residuals, "What the covariates miss", "y0 − g0")
