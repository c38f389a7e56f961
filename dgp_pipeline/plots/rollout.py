"""Panels for a staggered rollout."""

import itertools
from typing import TYPE_CHECKING

import numpy as np

from dgp_pipeline.model.numerics import Array
from dgp_pipeline.plots.style import COLORS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame


def plot_cohort_means(axes: Axes, frame: DataFrame) -> None:
    """Draw each cohort's mean outcome against the period."""
    for color, (cohort, rows) in zip(itertools.cycle(COLORS), frame.groupby("first_treated")):
        label = f"from {cohort!s}" if cohort else "never"
        axes.plot(rows.groupby("period")["y"].mean(), "o-", color=color, label=label, markersize=4)
    axes.set(title="Mean outcome by cohort", xlabel="period", ylabel="mean y")
    axes.legend()


def plot_event_study(axes: Axes, frame: DataFrame) -> None:
    """Draw the difference-in-differences estimate and the true effect against the periods since adoption."""
    outcome = _reshape_to_panel(frame, "y")
    user_cohorts = _reshape_to_panel(frame, "first_treated")[:, 0].astype(int)
    is_adopter = user_cohorts != 0
    adopter_cohorts = user_cohorts[is_adopter, None]
    event_times = np.arange(1, outcome.shape[1] + 1) - adopter_cohorts

    differences = outcome[is_adopter] - outcome[~is_adopter].mean(axis=0)
    # The base is the last untreated period, cohort − 1, which is at index cohort − 2.
    estimates = differences - np.take_along_axis(differences, adopter_cohorts - 2, axis=1)
    true_effects = _reshape_to_panel(frame, "cate")[is_adopter]

    times = np.unique(event_times)
    for values, style, label in ((estimates, "o", "against the never treated"), (true_effects, "-", "the truth")):
        axes.plot(times, [values[event_times == time].mean() for time in times], style, label=label)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(title="Event study", xlabel="periods since adoption", ylabel="effect on y")
    axes.legend()


def _reshape_to_panel(frame: DataFrame, column: str) -> Array:
    """Return `column` as an array of shape (user_count, period_count)."""
    return frame.pivot(index="user_id", columns="period", values=column).to_numpy(float)
