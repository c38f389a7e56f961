"""Panels for a treatment that is assigned to clusters of users."""

from typing import TYPE_CHECKING

from dgp_pipeline.plots.arms import iter_arms
from dgp_pipeline.plots.style import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


def plot_cluster_means(axes: Axes, frame: DataFrame) -> None:
    """Draw each cluster's mean outcome against its size."""
    clusters = frame.groupby("cluster_id")[["cluster_size", "y", "d"]].mean().astype({"d": int})
    for arm in iter_arms(clusters):
        arm_clusters = clusters[arm.mask]
        # Shift the arms 4% apart in each direction, so that their points do not overlap.
        positions = arm_clusters["cluster_size"] * (0.96 + 0.08 * arm_clusters["d"])
        axes.plot(positions, arm_clusters["y"], ".", color=arm.color, label=arm.label, alpha=0.4)
    axes.set(title="Each cluster's mean outcome", xlabel="cluster_size", ylabel="mean y", xscale="log")
    axes.legend()


def plot_effect_by_cluster_size(axes: Axes, frame: DataFrame) -> None:
    effects = frame.groupby("cluster_size")["cate"].mean()
    axes.bar([str(size) for size in effects.index], effects, color=GREY)
    axes.set(title="Effect by cluster size", xlabel="cluster_size", ylabel="mean cate")
