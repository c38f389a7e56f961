"""The registry of performance measures. Rules, tables, reports and plots all take their lists from it.

To add a measure, add an entry to MEASURES, and compute it under the same name: in `measures.py` for effects, in
`predictions.py` for predictions of each row's effect, or in `pairs.py` for a comparison of two estimators.
"""

import enum
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import pandas as pd

TARGET_POWER = 0.8  # the power at which an effect counts as detectable


class Display(enum.Flag):
    """The abridged tables that show a measure. `Study.summary`, `dgp score` and JSON output show every measure."""

    NONE = 0
    REPORT = enum.auto()  # the table of the HTML report
    CLI = enum.auto()  # the table that `dgp study` prints
    REPR = enum.auto()  # `repr(study)`
    ALL = REPORT | CLI | REPR


class FigureText(NamedTuple):
    title: str
    caption: str


@dataclass(frozen=True)
class Measure:
    """How one measure is displayed and checked. Its Monte Carlo error is in the column `{name}_mcse`."""

    name: str
    display: Display = Display.NONE
    _: KW_ONLY
    is_proportion: bool = False  # rule limits must be in [0, 1], and a proportion of seeds gets a Wilson interval
    is_allowed_in_rules: bool = True
    applies_to_effects: bool = True
    prediction_index: int | None = None  # its order among the columns for predictions, if it applies to them
    figure: FigureText | None = None  # if set, the HTML report plots the measure
    reference_line: Callable[[pd.DataFrame, float], float] | None = None  # from a panel's summary rows and the level


def _get_power_reference(rows: pd.DataFrame, level: float) -> float:
    """Return the nominal false-positive rate if every true effect is 0, or else the target power."""
    return 1 - level if (rows["truth"] == 0).all() else TARGET_POWER


# Abridged tables and the report's figures follow this order.
MEASURES = {
    measure.name: measure
    for measure in (
        Measure(
            "bias",
            Display.ALL,
            figure=FigureText("Bias", "The mean of estimate − truth."),
            reference_line=lambda rows, level: 0,
        ),
        Measure("empirical_se", Display.ALL),
        Measure("model_se", Display.REPORT),
        Measure(
            "coverage",
            Display.ALL,
            is_proportion=True,
            prediction_index=5,
            figure=FigureText(
                "Coverage", "The proportion of intervals that contain the truth. The dashed line is the level."
            ),
            reference_line=lambda rows, level: level,
        ),
        Measure("ci_width", prediction_index=6),
        Measure("rmse", figure=FigureText("RMSE", "The root mean squared error.")),
        Measure(
            "power",
            Display.ALL,
            is_proportion=True,
            figure=FigureText(
                "Power",
                "The proportion of seeds that reject a zero effect, "
                f"and the smallest effect that is detected with {TARGET_POWER:.0%} power.",
            ),
            reference_line=_get_power_reference,
        ),
        Measure("mde"),
        Measure("relative_precision", Display.REPORT, reference_line=lambda rows, level: 1),
        Measure(
            "joint_coverage", Display.REPORT | Display.CLI, is_proportion=True, reference_line=lambda rows, level: level
        ),
        Measure("familywise_error", Display.REPORT, is_proportion=True, reference_line=lambda rows, level: 1 - level),
        Measure(
            "pehe",
            Display.ALL,
            applies_to_effects=False,
            prediction_index=0,
            figure=FigureText(
                "PEHE",
                "The root mean squared error of the predicted effects. The dashed line is that of the best constant.",
            ),
            reference_line=lambda rows, level: rows["pehe_constant"].mean(),
        ),
        Measure("pehe_constant", Display.REPORT | Display.CLI, applies_to_effects=False, prediction_index=1),
        Measure(
            "auuc",
            Display.ALL,
            applies_to_effects=False,
            prediction_index=4,
            figure=FigureText("AUUC", "How well the predictions rank the rows: 1 is perfect, and 0 is a constant."),
        ),
        Measure("regret", Display.REPORT, applies_to_effects=False, prediction_index=2),
        Measure("regret_constant", applies_to_effects=False, prediction_index=3),
        # Rules are judged on the summary, and these are only in `Study.pairs`.
        Measure("estimate_difference", is_allowed_in_rules=False),
        Measure("mse_difference", is_allowed_in_rules=False),
        Measure("pehe_difference", is_allowed_in_rules=False, applies_to_effects=False),
    )
}


def list_displayed_measures(display: Display) -> list[str]:
    return [name for name, measure in MEASURES.items() if display in measure.display]


def list_prediction_measures() -> list[str]:
    """Return the measures of predictions, in the order of their columns in the fits table and the summary."""
    indices = {name: measure.prediction_index for name, measure in MEASURES.items()}
    return [name for _, name in sorted((index, name) for name, index in indices.items() if index is not None)]


def has_prediction_measures(table: pd.DataFrame | pd.Series) -> bool:
    """Return whether a fits table, a summary or a row of either scores predictions rather than effects."""
    return "pehe" in table
