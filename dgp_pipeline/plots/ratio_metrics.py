"""Panels for an A/B test of ratio metrics."""

from typing import TYPE_CHECKING

from dgp_pipeline.plots.arms import iter_arms

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

MAX_SESSION_COUNT = 15


def plot_revenue_per_session(axes: Axes, frame: DataFrame) -> None:
    """Draw each arm's revenue per session against the user's session count."""
    for arm in iter_arms(frame):
        users = frame[arm.mask]
        sums = users.groupby(users["sessions"].clip(upper=MAX_SESSION_COUNT))[["y", "sessions"]].sum()
        axes.plot(sums.index, sums["y"] / sums["sessions"], "o-", color=arm.color, label=arm.label, markersize=4)
    x_label = f"the user's sessions ({MAX_SESSION_COUNT}: or more)"
    axes.set(title="Revenue per session", xlabel=x_label, ylabel="y / sessions")
    axes.legend()
