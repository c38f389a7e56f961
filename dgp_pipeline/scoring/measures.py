"""Reduce a fits table to a summary: each estimator's performance measures, with their Monte Carlo errors."""

import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from dgp_pipeline.errors import InputError
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.scoring.fits_table import add_inference_columns, iter_groups
from dgp_pipeline.scoring.monte_carlo import (
    MonteCarloEstimate,
    estimate_mean,
    estimate_proportion,
    estimate_root_mean_square,
    estimate_standard_deviation,
    flatten_estimates,
)
from dgp_pipeline.scoring.registry import TARGET_POWER, has_prediction_measures, list_prediction_measures

# `summarize` never pools fits that differ in any of these columns. `against` is the kind of truth that was used.
GROUP_COLUMNS = ("dataset", "n", "parameters", "version", "against", "level", "top_share", "estimand")
ZERO_EFFECT_TOLERANCE = 1e-12


def summarize(per_seed: pd.DataFrame) -> pd.DataFrame:
    """Reduce a table of individual fits to a row of performance measures for each estimator.

    Fits of different datasets, sizes, parameters or estimands are never pooled. Each column in which they differ
    becomes a level of the index.

    Parameters
    ----------
    per_seed : pandas.DataFrame
        A table from `evaluate(..., per_seed=True)`, or several such tables concatenated.

    Returns
    -------
    pandas.DataFrame
        The measures, indexed by estimator. The Monte Carlo error of each is in a column that ends in `_mcse`.

    Raises
    ------
    ValueError
        If an estimator has the same seed twice for the same dataset, size, parameters and estimand.

    Examples
    --------
    >>> from dgp_pipeline import evaluate, reference_estimators, summarize
    >>> estimator = reference_estimators("cuped_binary_26")["cuped"]
    >>> fits = evaluate(estimator, "cuped_binary_26", range(20), n=500, per_seed=True, progress=False)
    >>> summarize(fits[fits["seed"] < 10])[["seeds", "failed"]].to_dict("index")
    {'cuped': {'seeds': 10, 'failed': 0}}
    """
    fits = per_seed.reset_index(drop=True)
    keys = _find_varying_columns(fits)
    if "top_share" in fits:
        is_prediction = fits["top_share"].notna()
    else:
        is_prediction = pd.Series(has_prediction_measures(fits), fits.index)
    prediction_fits = fits[is_prediction]
    # `has_prediction_measures` tests for the column pehe (the RMSE of per-row effects), so effect fits must drop it.
    effect_fits = fits[~is_prediction].drop(columns="pehe", errors="ignore")
    summaries = [build_summary_table(table, keys) for table in (prediction_fits, effect_fits) if len(table)]
    return pd.concat(summaries).set_index([*keys, "estimator"])


def _find_varying_columns(fits: pd.DataFrame) -> list[str]:
    """Return the GROUP_COLUMNS that vary. `version` is omitted if the others determine it."""
    keys = [key for key in GROUP_COLUMNS if key in fits and fits[key].nunique(dropna=False) > 1]
    if "version" not in keys:
        return keys
    other_keys = [key for key in keys if key != "version"]
    version_count = fits.groupby(other_keys)["version"].nunique().max() if other_keys else fits["version"].nunique()
    return other_keys if version_count == 1 else keys


@np.errstate(all="ignore")  # an estimator that diverges gets infinite measures
def build_summary_table(fits: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Return a row of measures for each combination of the `keys` columns and the estimator."""
    row_keys = [*keys, "estimator"]
    _require_unique_seeds(fits, row_keys)
    has_effects = not has_prediction_measures(fits)
    if has_effects:
        fits = add_inference_columns(fits)

    rows = []
    for _, dataset_fits in iter_groups(fits, [key for key in keys if key != "estimand"]):
        joint_measures: dict[Hashable, dict[str, MonteCarloEstimate]] = {}
        if has_effects and "estimand" in keys and dataset_fits["estimand"].nunique() > 1:
            for key_values, estimator_fits in iter_groups(dataset_fits, ["estimator"]):
                joint_measures[key_values["estimator"]] = _compute_joint_measures(estimator_fits)
        for key_values, group_fits in iter_groups(dataset_fits, row_keys):
            row = _build_summary_row(group_fits, joint_measures.get(key_values["estimator"], {}))
            rows.append({**key_values, **row})
    return pd.DataFrame(rows)


def _require_unique_seeds(fits: pd.DataFrame, keys: Sequence[str]) -> None:
    is_duplicate = fits.duplicated([*keys, "seed"])
    if is_duplicate.any():
        duplicate = fits[is_duplicate].iloc[0]
        raise InputError(
            f"seed {duplicate['seed']} occurs more than once for the estimator {duplicate['estimator']}; "
            "summarize each study separately"
        )


def _build_summary_row(fits: pd.DataFrame, joint_measures: Mapping[str, MonteCarloEstimate]) -> dict[str, object]:
    """Summarize one estimator's fits for one estimand. Failed fits are counted, and excluded from the measures."""
    is_failed = fits["error"].notna()
    failed_count = int(is_failed.sum())
    valid_fits = fits[~is_failed] if failed_count else fits

    row: dict[str, object] = {"seeds": len(fits), "failed": failed_count}
    if has_prediction_measures(fits):
        row |= flatten_estimates(_aggregate_prediction_measures(valid_fits))
    else:
        row["truth"] = fits["truth"].mean()
        row["estimate"] = valid_fits["estimate"].mean()
        row |= flatten_estimates({**_compute_effect_measures(valid_fits), **joint_measures})
    if "seconds" in fits:
        row["seconds_per_fit"] = fits["seconds"].mean()
    row["oracle_bound"] = bool(fits["oracle_bound"].any())
    row["first_error"] = None
    if failed_count:
        first_failure = fits[is_failed].iloc[0]
        row["first_error"] = f"seed {first_failure['seed']}: {first_failure['error']}"
    return row


def _compute_effect_measures(fits: pd.DataFrame) -> dict[str, MonteCarloEstimate]:
    """Compute the measures of successful fits, in the order of the summary's columns."""
    errors = _drop_nan(fits["estimate"].to_numpy() - fits["truth"].to_numpy(float))
    bias = estimate_mean(errors)
    empirical_se = estimate_standard_deviation(errors)
    # The minimum detectable effect of a two-sided test, in standard errors.
    mde_factor = special.ndtri((1 + fits["level"].max()) / 2) + special.ndtri(TARGET_POWER)
    return {
        # The truth is integrated numerically, and its error adds to that of the bias.
        "bias": MonteCarloEstimate(bias.value, math.hypot(bias.mcse, fits["truth_mcse"].max())),
        "empirical_se": empirical_se,
        "model_se": estimate_root_mean_square(_drop_nan(fits["std_error"])),
        "rmse": estimate_root_mean_square(errors),
        "coverage": estimate_proportion(_drop_nan(fits["covers"])),
        "ci_width": estimate_mean(_drop_nan(fits["high"].to_numpy() - fits["low"].to_numpy())),
        "power": estimate_proportion(_drop_nan(fits["rejects"])),
        "mde": MonteCarloEstimate(mde_factor * empirical_se.value, mde_factor * empirical_se.mcse),
    }


def _compute_joint_measures(fits: pd.DataFrame) -> dict[str, MonteCarloEstimate]:
    """Compute the measures across one estimator's estimands, on the seeds where none of them failed."""
    failed_seeds = fits["seed"][fits["error"].notna()]
    complete_fits = fits[~fits["seed"].isin(failed_seeds)]
    zero_effect_fits = complete_fits[complete_fits["truth"].abs() < ZERO_EFFECT_TOLERANCE]
    all_cover = complete_fits.groupby("seed")["covers"].min(skipna=False)
    any_rejects = zero_effect_fits.groupby("seed")["rejects"].max(skipna=False)
    return {
        "joint_coverage": estimate_proportion(_drop_nan(all_cover)),
        "familywise_error": estimate_proportion(_drop_nan(any_rejects)),
    }


def _aggregate_prediction_measures(fits: pd.DataFrame) -> dict[str, MonteCarloEstimate]:
    return {name: estimate_mean(_drop_nan(fits[name])) for name in list_prediction_measures() if name in fits}


def _drop_nan(values: Array | pd.Series) -> Array:
    array = np.asarray(values, float)
    return np.asarray(array[~np.isnan(array)])
