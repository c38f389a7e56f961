"""Compare estimators in pairs, seed by seed."""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dgp_pipeline.model.numerics import Array
from dgp_pipeline.scoring.fits_table import iter_groups
from dgp_pipeline.scoring.monte_carlo import (
    MonteCarloEstimate,
    estimate_mean,
    estimate_variance_ratio,
    flatten_estimates,
)
from dgp_pipeline.scoring.registry import has_prediction_measures


@np.errstate(all="ignore")  # an estimator that diverges gets infinite measures
def build_pairs_table(fits: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return a row for each group of `keys` and ordered pair of estimators, from the seeds where both succeeded."""
    has_predictions = has_prediction_measures(fits)
    compare_errors = _compare_prediction_errors if has_predictions else _compare_effect_errors
    rows = []
    for key_values, group_fits in iter_groups(fits[fits["error"].isna()], keys):
        errors = group_fits["pehe"] if has_predictions else group_fits["estimate"] - group_fits["truth"]
        errors_by_estimator = group_fits.assign(value=errors).pivot(index="seed", columns="estimator", values="value")
        for baseline, estimator in itertools.permutations(group_fits["estimator"].unique(), 2):
            baseline_errors, estimator_errors = errors_by_estimator[[baseline, estimator]].dropna().to_numpy().T
            pair = {"estimator": estimator, "baseline": baseline, "seeds": len(estimator_errors)}
            measures = compare_errors(estimator_errors, baseline_errors)
            rows.append({**key_values, **pair, **flatten_estimates(measures)})
    if not rows:
        return pd.DataFrame([], columns=[*keys, "estimator", "baseline", "seeds"])
    return pd.DataFrame(rows)


def _compare_effect_errors(errors: Array, baseline_errors: Array) -> dict[str, MonteCarloEstimate]:
    return {
        "estimate_difference": estimate_mean(errors - baseline_errors),
        # A value of 2 means that the estimator matches the baseline's precision with half the rows.
        "relative_precision": estimate_variance_ratio(baseline_errors, errors),
        "mse_difference": estimate_mean(errors**2 - baseline_errors**2),
    }


def _compare_prediction_errors(errors: Array, baseline_errors: Array) -> dict[str, MonteCarloEstimate]:
    return {"pehe_difference": estimate_mean(errors - baseline_errors)}
