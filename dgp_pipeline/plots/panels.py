"""The type of a panel, and the panels that several designs use."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from dgp_pipeline.plots.arms import iter_arms, plot_histograms_by_arm, remove_rounding_error
from dgp_pipeline.plots.style import GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

type Plot = Callable[[Axes, DataFrame], None]

MAX_BALANCE_BARS = 14
MAX_LABEL_LENGTH = 28
BALANCE_THRESHOLD = 0.1  # the conventional limit for a standardized mean difference


def plot_outcome_by_arm(axes: Axes, frame: DataFrame) -> None:
    """Draw each arm's rate of a binary outcome, or its histogram of any other outcome."""
    title = "Outcome by arm"
    outcome = frame["y"].to_numpy(float)
    is_binary = np.isin(outcome, (0, 1)).all()
    has_heavy_tail = outcome.max() - outcome.mean() > 8 * outcome.std()
    if is_binary:
        for arm in iter_arms(frame):
            bars = axes.bar(arm.label, outcome[arm.mask].mean(), color=arm.color)
            axes.bar_label(bars, fmt="%.4f")
        axes.set(title=title, ylabel="mean y", ymargin=0.1)
    elif has_heavy_tail:
        plot_histograms_by_arm(axes, frame, np.arcsinh(outcome), title, "asinh(y)")
    else:
        plot_histograms_by_arm(axes, frame, outcome, title, "y")


def plot_overlap(axes: Axes, frame: DataFrame, column: str = "m") -> None:
    """Draw each arm's histogram of the propensity in `column`."""
    plot_histograms_by_arm(axes, frame, frame[column].to_numpy(), "Propensity overlap", column)


def plot_balance(axes: Axes, frame: DataFrame) -> None:
    """Draw the largest standardized mean differences of the covariates, between d = 1 and d = 0."""
    covariates = list(frame.attrs["confounders"])
    if frame.attrs["pre_period"]:
        covariates.append(frame.attrs["pre_period"])
    treated = frame.loc[frame["d"] == 1, covariates]
    control = frame.loc[frame["d"] == 0, covariates]
    differences = (treated.mean() - control.mean()) / np.sqrt((treated.var() + control.var()) / 2)
    differences = differences.replace([np.inf, -np.inf], np.nan).fillna(0)
    ranks = differences.abs().rank(ascending=False, method="first")
    largest = differences[ranks <= MAX_BALANCE_BARS]

    positions = range(len(largest))
    axes.barh(positions, largest, color=GREY)
    axes.set_yticks(positions, [name[:MAX_LABEL_LENGTH] for name in largest.index], parse_math=False)
    for limit in (-BALANCE_THRESHOLD, BALANCE_THRESHOLD):
        axes.axvline(limit, color="black", linestyle=":", linewidth=1)
    axes.invert_yaxis()
    axes.set(title="Covariate balance", xlabel="standardised difference, d = 1 against 0")


def plot_effects(axes: Axes, frame: DataFrame, column: str = "cate") -> None:
    """Draw the histogram of the per-row effects in `column`, without the extreme tails."""
    effects = remove_rounding_error(frame[column].to_numpy())
    limits = np.quantile(effects, 0.001), np.quantile(effects, 0.98)
    counts, edges = np.histogram(effects, bins=50, range=limits)
    axes.stairs(counts / len(effects), edges, fill=True, color=GREY)
    axes.set(title="Effects", xlabel=f"{column}, up to its 98% quantile", ylabel="share of rows")


def plot_pre_period(axes: Axes, frame: DataFrame) -> None:
    """Draw each arm's mean outcome in 20 quantile bins of the pre-period covariate."""
    column = frame.attrs["pre_period"]
    for arm in iter_arms(frame):
        rows = frame[[column, "y"]][arm.mask].dropna()
        bin_indices = rows[column].rank(pct=True) * 19.999 // 1  # under 20, so that the top rank is in the last bin
        means = rows.groupby(bin_indices).mean()
        axes.plot(means[column], means["y"], "o-", color=arm.color, label=arm.label, markersize=4)
    axes.set(title=f"{column} against y", xlabel=f"{column}, in 20 bins", ylabel="mean y")
    axes.legend(loc="upper left")
