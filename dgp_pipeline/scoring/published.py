"""Score against a published version: its reference estimators, or the results in a user's file."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits

from dgp_pipeline.errors import InputError
from dgp_pipeline.estimators.protocol import OracleBound, supports_estimand
from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.frames import to_frame
from dgp_pipeline.model.columns import OBSERVED, ORACLE
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.scoring.fits_table import MAX_LISTED_RANGES, build_fits_table
from dgp_pipeline.scoring.fitting import CATE, EvaluationSpec, Fit, estimate_effects, run_fit
from dgp_pipeline.scoring.labels import SCORABLE_FIELDS
from dgp_pipeline.scoring.predictions import PREDICTION_FIELDS, Predictions, score_predictions
from dgp_pipeline.scoring.results import (
    EFFECT_FIELDS,
    EffectResult,
    capture_failure,
    create_undefined_truth_error,
    validate_effect,
)
from dgp_pipeline.store.parquet import decode_parquet, read_files
from dgp_pipeline.store.version import Version

# The columns of the fits table that a scorecard stores.
_STORED_COLUMNS = [
    "estimand",
    "estimator",
    "seed",
    "estimate",
    "std_error",
    "error",
    "oracle_bound",
    "truth",
    "truth_mcse",
]


def fit_references(dataset: Dataset, seed: int, tables: Mapping[str, pa.Table]) -> list[Fit]:
    """Fit each reference estimator, for the estimands that it supports, to one part of a seed's `tables`."""
    table_by_column = {name: tables[table] for table in (OBSERVED, ORACLE) for name in tables[table].column_names}
    values = {name: table[name].to_numpy() for name, table in table_by_column.items()}
    part_dataset = dataset.with_overrides(tables[OBSERVED].num_rows)
    observed_frame = to_frame(part_dataset, values, tables[OBSERVED].column_names)
    oracle_frame = to_frame(part_dataset, values, list(values))

    population = dataset.population
    fits = []
    for name, estimator in population.design.get_reference_estimators(population).items():
        estimands = tuple(estimand for estimand in population.estimands if supports_estimand(estimator, estimand))
        if not estimands:
            continue
        spec = EvaluationSpec(estimands)
        frame = oracle_frame if isinstance(estimator, OracleBound) else observed_frame
        frame.attrs.update(spec.frame_attrs)
        fits.append(run_fit(name, seed, spec, functools.partial(estimate_effects, estimator, frame, spec, estimands)))
    return fits


def build_reference_table(
    dataset: Dataset, version: Version, seeds: Sequence[int], precomputed_fits: Sequence[Fit] = ()
) -> pd.DataFrame:
    """Tabulate the reference estimators' fits to the first part of each seed, running those not precomputed."""

    def fit_stored_seed(seed: int) -> list[Fit]:
        manifest = version.read_manifest(seed)
        first_parts = {
            table: decode_parquet(version.read_verified_file(manifest.get_table_files(table)[0]))
            for table in (OBSERVED, ORACLE)
        }
        return fit_references(dataset, seed, first_parts)

    requested_seeds = set(seeds)
    fits = [fit for fit in precomputed_fits if fit.seed in requested_seeds]
    if missing_seeds := sorted(requested_seeds - {fit.seed for fit in fits}):
        # Fits during generation use one BLAS thread. Another thread count would change the last digits.
        with threadpool_limits(1):
            fits += itertools.chain.from_iterable(map_threads(fit_stored_seed, missing_seeds))

    truths = version.read_metadata().effects.population
    estimators = dataset.population.design.get_reference_estimators(dataset.population)
    table = build_fits_table(fits, EvaluationSpec(tuple(truths)), truths, estimators)
    return table[_STORED_COLUMNS].assign(rows=min(dataset.row_count, dataset.rows_per_part))


def score_results(
    version: Version, results: pd.DataFrame, seeds: Sequence[int] | None, spec: EvaluationSpec
) -> pd.DataFrame:
    """Return the fits table for a file's `results`. Each estimator must cover `seeds`, or else all published seeds."""
    expected_seeds = version.select_seeds(seeds)
    version.select_seeds(sorted(set(results["seed"])))  # raises if the file has a seed that is not published
    _require_expected_seeds(results, expected_seeds, spec)

    results = results[results["seed"].isin(expected_seeds)]
    iter_fits = _iter_prediction_fits if spec.is_per_row else _iter_effect_fits
    fits = list(iter_fits(version, results, spec))
    population_truths = version.read_metadata().effects.population if spec.truth == "population" else {}
    return build_fits_table(fits, spec, population_truths, estimators={}).drop(columns="seconds")


def _require_expected_seeds(results: pd.DataFrame, expected_seeds: Sequence[int], spec: EvaluationSpec) -> None:
    for (name, estimand), seeds in results.groupby(["estimator", "estimand"], sort=False)["seed"]:
        context = f"for the estimator {name!r}"
        if len(spec.estimands) > 1:
            context += f" and the estimand {estimand}"
        if missing_seeds := set(expected_seeds) - set(seeds.unique()):
            raise InputError(
                f"missing seeds {format_seeds(missing_seeds, MAX_LISTED_RANGES)} {context}; "
                "add them (NA marks a failed fit), or select the seeds to score with --seeds"
            )
        if not spec.is_per_row and seeds.duplicated().any():
            repeated_seeds = format_seeds(set(seeds[seeds.duplicated()]), MAX_LISTED_RANGES)
            raise InputError(f"repeated seeds {repeated_seeds} {context}; expected one row for each seed")


def _list_reported_fields(results: pd.DataFrame) -> list[str]:
    """Return the fields that one estimator reports. A column that is null in all its rows belongs to another one."""
    file_fields = [field for field in EFFECT_FIELDS if field in results]
    reported_fields = {field for field in file_fields if results[field].notna().any()}
    if reported_fields & {"ci_lower", "ci_upper"}:
        reported_fields |= {"ci_lower", "ci_upper"}
    if SCORABLE_FIELDS.isdisjoint(reported_fields):
        return file_fields  # the null values then mark every fit as failed
    return [field for field in file_fields if field in reported_fields]


def _iter_effect_fits(version: Version, results: pd.DataFrame, spec: EvaluationSpec) -> Iterator[Fit]:
    sample_truths_by_seed = {}
    if spec.truth == "sample":
        manifests = version.read_manifests(sorted(set(results["seed"])))
        sample_truths_by_seed = {manifest.seed: manifest.effects.sample for manifest in manifests}

    for estimand in spec.estimands:
        for name, rows in results[results["estimand"] == estimand].groupby("estimator", sort=False):
            records = rows[_list_reported_fields(rows)].to_dict("records")
            for seed, record in zip(rows["seed"], records, strict=True):
                effect = EffectResult(**{str(field): value for field, value in record.items()})
                result = validate_effect(effect)
                sample_truths = sample_truths_by_seed.get(seed, {})
                if spec.truth == "sample" and sample_truths[estimand] is None:
                    result = create_undefined_truth_error(estimand, effect)
                yield Fit(str(name), seed, 0.0, {estimand: result}, sample_truths)


def _iter_prediction_fits(version: Version, results: pd.DataFrame, spec: EvaluationSpec) -> Iterator[Fit]:
    fields_by_estimator = {
        name: {"estimate", *_list_reported_fields(rows)}.intersection(PREDICTION_FIELDS)
        for name, rows in results.groupby("estimator")
    }
    for _, seed_rows in results.groupby("seed"):
        seed = int(seed_rows["seed"].iloc[0])
        manifest = version.read_manifest(seed)
        for name, rows in seed_rows.groupby("estimator", sort=False):
            _require_each_user_once(rows["user_id"], manifest.rows, f"in seed {seed} for the estimator {name!r}")

        cate = read_files(version, manifest.get_table_files(ORACLE), [CATE])[CATE].to_numpy()
        for name, rows in seed_rows.groupby("estimator", sort=False):
            arrays = {field: rows[field].to_numpy() for field in fields_by_estimator[name]}
            predictions = Predictions(**arrays, ignored=None)
            true_effects = cate[rows["user_id"].to_numpy() - 1]  # user ids start at 1
            compute_score = functools.partial(score_predictions, predictions, true_effects, spec.top_share, spec.level)
            yield Fit(str(name), seed, 0.0, {CATE: capture_failure(compute_score)})


def _require_each_user_once(user_ids: pd.Series, row_count: int, context: str) -> None:
    """Raise InputError unless `user_ids` is a permutation of 1 to `row_count`."""
    unknown_ids = set(user_ids[(user_ids < 1) | (user_ids > row_count)])
    if unknown_ids:
        raise InputError(
            f"unknown user_id {format_seeds(unknown_ids, MAX_LISTED_RANGES)} {context}; "
            f"expected ids from 1 to {row_count:,}"
        )
    repeated_ids = set(user_ids[user_ids.duplicated()])
    if repeated_ids:
        raise InputError(f"repeated user_id {format_seeds(repeated_ids, MAX_LISTED_RANGES)} {context}")
    if len(user_ids) < row_count:
        # The first missing ids are within this range, which can be far smaller than the seed.
        candidate_ids = np.arange(1, min(row_count, len(user_ids) + MAX_LISTED_RANGES) + 1)
        first_missing_ids = np.setdiff1d(candidate_ids, user_ids)[:MAX_LISTED_RANGES]
        missing_count = row_count - len(user_ids)
        raise InputError(f"missing user_id {format_seeds(first_missing_ids)} {context} ({missing_count:,} in total)")
