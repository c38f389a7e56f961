"""The fits table, which has a row for each estimator, seed and estimand."""

import warnings
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from dgp_pipeline.estimators.protocol import Estimator, OracleBound
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.scoring.fitting import EvaluationSpec, Fit, StudyCell
from dgp_pipeline.scoring.registry import list_prediction_measures
from dgp_pipeline.scoring.results import EFFECT_FIELDS

MAX_LISTED_RANGES = 8  # of seeds or ids in one message


def build_fits_table(
    fits: Iterable[Fit],
    spec: EvaluationSpec,
    population_truths: Mapping[str, Estimate],
    estimators: Mapping[str, Estimator],
) -> pd.DataFrame:
    """Tabulate `fits`. `population_truths` is empty if they are scored against sample truths or each row's effect."""
    rows = [
        {"estimand": estimand, "estimator": fit.estimator, "seed": fit.seed, **record, "seconds": fit.seconds}
        for fit in fits
        for estimand, record in fit.to_records().items()
    ]
    value_columns = list_prediction_measures() if spec.is_per_row else [*EFFECT_FIELDS, "truth", "truth_mcse"]
    table = pd.DataFrame(rows, columns=["estimand", "estimator", "seed", *value_columns, "error", "ignored", "seconds"])
    table = table.astype({**dict.fromkeys(value_columns, float), "error": "str", "ignored": "str", "seed": int})
    if spec.is_per_row:
        table["top_share"] = spec.top_share
    else:
        table["truth_mcse"] = 0.0
        for estimand, truth in population_truths.items():
            table.loc[table["estimand"] == estimand, ["truth", "truth_mcse"]] = truth.value, truth.error
    oracle_bounds = [name for name, estimator in estimators.items() if isinstance(estimator, OracleBound)]
    return table.assign(level=spec.level, oracle_bound=table["estimator"].isin(oracle_bounds))


def build_cell_table(cell: StudyCell, seeds: Sequence[int], fits: Mapping[tuple[str, int], Fit]) -> pd.DataFrame:
    """Tabulate a cell's finished `fits`, which are keyed by estimator name and seed, in the order of `seeds`."""
    spec = cell.spec
    population_truths = {}
    # The population effects take a numerical integration, so a cell with no finished fit skips them.
    if fits and spec.truth == "population" and not spec.is_per_row:
        population_truths = {estimand: cell.dataset.population.effects[estimand] for estimand in spec.estimands}
    ordered_fits = (fits[name, seed] for seed in seeds for name in cell.estimators if (name, seed) in fits)
    return build_fits_table(ordered_fits, spec, population_truths, cell.estimators)


def add_inference_columns(fits: pd.DataFrame) -> pd.DataFrame:
    """Add each fit's interval as `low` and `high`, whether it `covers` the truth, and whether it `rejects` 0.

    A reported interval or p-value takes precedence over the standard error. A value that cannot be derived is NaN.
    """

    def read_column(name: str, default: float = np.nan) -> Array:
        return fits[name].to_numpy(float) if name in fits else np.full(len(fits), default)

    level = read_column("level", 0.95)
    degrees_of_freedom = read_column("df")
    uses_student_t = np.isfinite(degrees_of_freedom)
    critical_value = special.ndtri((1 + level) / 2)
    critical_value[uses_student_t] = special.stdtrit(
        degrees_of_freedom[uses_student_t], (1 + level[uses_student_t]) / 2
    )

    estimate = read_column("estimate")
    std_error = read_column("std_error")
    has_reported_interval = ~np.isnan(read_column("ci_lower"))
    with np.errstate(all="ignore"):
        low = np.where(has_reported_interval, read_column("ci_lower"), estimate - critical_value * std_error)
        high = np.where(has_reported_interval, read_column("ci_upper"), estimate + critical_value * std_error)

    truth = read_column("truth")
    covers = np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))
    excludes_zero = np.where(np.isnan(low), np.nan, (low > 0) | (high < 0))
    p_value = read_column("p_value")
    alpha = np.round(1 - level, 12)  # unrounded, 1 - 0.95 exceeds 0.05, and a p-value of 0.05 would reject
    rejects = np.where(np.isnan(p_value), excludes_zero, p_value < alpha)
    return fits.assign(
        estimate=estimate, std_error=std_error, low=low, high=high, covers=covers, rejects=rejects, level=level
    )


def iter_groups(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict[str, Hashable], pd.DataFrame]]:
    """Yield each group's key values and rows, in order of appearance. With no `keys`, the table is one group."""
    if not keys:
        yield {}, table
        return
    for values, rows in table.groupby(list(keys), sort=False, dropna=False):
        yield dict(zip(keys, values, strict=True)), rows


def describe_unscored_results(fits: pd.DataFrame) -> list[str]:
    """Return a message for each estimator that has failed fits, and for each that returned unrecognized fields."""
    messages = []
    for name, failed_fits in fits[fits["error"].notna()].groupby("estimator", sort=False):
        seeds = format_seeds(set(failed_fits["seed"]), MAX_LISTED_RANGES)
        messages.append(f"{name} failed on seeds {seeds}; first error: {failed_fits['error'].iloc[0]}")
    if "ignored" in fits:
        for name, labels in fits[fits["ignored"].notna()].groupby("estimator", sort=False)["ignored"]:
            messages.append(f"{name} returned fields that are not scored: {labels.iloc[0]}")
    return messages


def warn_about_unscored_results(fits: pd.DataFrame) -> None:
    for message in describe_unscored_results(fits):
        warnings.warn(message, stacklevel=3)  # attributed to the caller of `evaluate` or `study`
