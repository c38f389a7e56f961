"""Panels for a binary instrument: an offer `z` of the treatment `d`."""

from typing import TYPE_CHECKING

from dgp_pipeline.plots.style import COLORS, GREY

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

COMPLIANCE_TYPES = ("never-takers", "compliers", "always-takers")  # indexed by d0 + d1


def plot_first_stage(axes: Axes, frame: DataFrame) -> None:
    """Draw the treated share without and with an offer."""
    treated_shares = frame.groupby("z")["d"].mean()
    labels = ["offered" if is_offered else "not offered" for is_offered in treated_shares.index]
    bars = axes.bar(labels, treated_shares, color=COLORS[:2])
    axes.bar_label(bars, fmt="%.3f")
    axes.set(title="First stage", ylabel="share who take the treatment", ymargin=0.1)


def plot_effect_by_compliance_type(axes: Axes, frame: DataFrame) -> None:
    effects = (frame["y1"] - frame["y0"]).groupby(frame["d0"] + frame["d1"]).mean()
    bars = axes.bar([COMPLIANCE_TYPES[index] for index in effects.index], effects, color=GREY)
    axes.bar_label(bars, fmt="%.3g")
    axes.set(title="Effect by response to the offer", ylabel="mean y1 − y0", ymargin=0.1)
