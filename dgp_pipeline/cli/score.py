"""`dgp score`: score a results file, or the reference estimators, against a published version."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dgp_pipeline.cli.output import format_cell, print_message, print_records, print_table, print_verdicts
from dgp_pipeline.config import Config, read_config
from dgp_pipeline.errors import InputError, format_truncated_list
from dgp_pipeline.model.seeds import parse_seeds
from dgp_pipeline.pipeline.planning import resolve_stored_dataset
from dgp_pipeline.reports.scorecard import collect_reference_fits
from dgp_pipeline.scoring.arguments import create_evaluation_spec, parse_estimand_options
from dgp_pipeline.scoring.fits_table import describe_unscored_results
from dgp_pipeline.scoring.fitting import CATE, EvaluationSpec
from dgp_pipeline.scoring.measures import build_summary_table
from dgp_pipeline.scoring.published import score_results
from dgp_pipeline.scoring.results_file import ResultsFile, read_results_file
from dgp_pipeline.scoring.thresholds import apply_rules, parse_rule
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

MAX_LISTED_COLUMNS = 12


def run_score(
    name: str,
    file: Path | None,
    estimands: Sequence[str],
    truth: str,
    level: float,
    seeds: str | None,
    top_share: float,
    rules: Sequence[str],
    version: str | None,
    root: str | None,
    as_json: bool,
) -> int:
    """Print the measures, and return the exit code, which is 1 unless every rule passes."""
    config = read_config(root)
    parsed_rules = [parse_rule(rule) for rule in rules]
    store = Store(config.root)
    selected_seeds = None if seeds is None else parse_seeds(seeds)
    store.select_datasets([name])  # raises if the store does not have the dataset

    results = None
    if file:
        other_datasets = {*config.dataset_names, *store.list_datasets()} - {name}
        results = read_results_file(file, level, other_datasets)
        version = _resolve_results_version(store, name, results, version)
    stored_version = store.open_version(name, version or "latest")

    available_estimands = _list_estimands(stored_version)
    requested_estimands = parse_estimand_options(estimands) or available_estimands[0]
    if results and results.is_per_row:
        requested_estimands = CATE
    spec = create_evaluation_spec(available_estimands, requested_estimands, level, truth, top_share)
    if results:
        fits = _score_file(stored_version, results, selected_seeds, spec, available_estimands)
    else:
        fits = _score_reference_estimators(config, stored_version, selected_seeds, spec)

    summary = build_summary_table(fits, ["estimand"])
    if as_json:
        print_records(summary)
    else:
        _print_summary(summary)
    target = "each row's cate" if spec.is_per_row else f"the {truth} {format_truncated_list(spec.estimands).upper()}"
    print_message(f"Scored against {target} of {name}, version {stored_version.id}; ± is the Monte Carlo error.")
    for message in describe_unscored_results(fits):
        print_message(message)
    return print_verdicts(apply_rules(summary, ["estimand"], parsed_rules)) if parsed_rules else 0


def _resolve_results_version(store: Store, dataset_name: str, results: ResultsFile, version_option: str | None) -> str:
    """Return the version from which `results` were computed. Raise InputError if that is ambiguous."""
    if version_option and results.version_id:
        option_version_id = store.open_version(dataset_name, version_option).id
        if option_version_id != results.version_id:
            raise InputError(
                f"{results.path}: the version column must match --version, {option_version_id}; "
                f"got {results.version_id}"
            )
    if explicit_version := results.version_id or version_option:
        return explicit_version

    release_log = store.read_release_log(dataset_name)
    # A version with the status "unknown" has no ledger to prove that it was a trial, so it may have been a release.
    possible_release_ids = [
        version.id
        for version in store.list_versions(dataset_name)
        if release_log.get_version_status(version) == "unknown"
    ]
    logged_release_ids = [release.version for release in release_log.releases]
    release_ids = list(dict.fromkeys([*possible_release_ids, *logged_release_ids]))
    if len(release_ids) > 1:
        raise InputError(
            f"{dataset_name} has several releases ({format_truncated_list(release_ids[::-1])}); "
            f"specify the one that {results.path} was computed from, with --version or a version column"
        )
    return "latest"


def _list_estimands(version: Version) -> list[str]:
    metadata = version.read_metadata()
    estimands = list(metadata.effects.population)
    if metadata.row_effect:
        estimands.append(CATE)
    return estimands


def _score_file(
    version: Version,
    results: ResultsFile,
    seeds: Sequence[int] | None,
    spec: EvaluationSpec,
    available_estimands: Sequence[str],
) -> pd.DataFrame:
    """Return the fits table for `results`, and report the rows and columns that are not scored."""
    if spec.is_per_row and not results.is_per_row:
        raise InputError(f"{results.path}: --estimand cate needs the columns seed, user_id and cate")
    rows, skipped_estimands = results.select_estimands(spec.estimands, available_estimands)
    fits = score_results(version, rows, seeds, spec)
    if skipped_estimands:
        print_message(
            f"The rows for {format_truncated_list(skipped_estimands)} are not scored; add them with --estimand."
        )
    if results.ignored_columns:
        message = f"These columns are not scored: {format_truncated_list(results.ignored_columns, MAX_LISTED_COLUMNS)}."
        if "estimate" not in rows:
            message += " If one of them is the estimate, name it estimate."
        print_message(message)
    return fits


def _score_reference_estimators(
    config: Config, version: Version, seeds: Sequence[int] | None, spec: EvaluationSpec
) -> pd.DataFrame:
    if spec.truth == "sample" or spec.is_per_row:
        raise InputError(
            "--truth sample and --estimand cate need a FILE; "
            "the reference estimators are scored against the population's effects only"
        )
    fits = collect_reference_fits(resolve_stored_dataset(config, version), version, version.select_seeds(seeds))
    is_requested = fits["estimand"].isin(spec.estimands)
    if not is_requested.any():
        raise InputError(
            f"the reference estimators support only {format_truncated_list(list(fits['estimand'].unique()))}; "
            f"got --estimand {format_truncated_list(spec.estimands)}"
        )
    fitted_row_count = fits["rows"].iloc[0]
    seed_row_count = version.read_metadata().rows
    if fitted_row_count < seed_row_count:
        print_message(
            f"The reference estimators use the first {fitted_row_count:,} of each seed's {seed_row_count:,} rows."
        )
    return fits[is_requested].assign(level=spec.level)


def _print_summary(summary: pd.DataFrame) -> None:
    """Print a table for each estimand. Measures are rows, because there are too many to fit across a terminal."""
    for estimand, estimand_summary in summary.groupby("estimand", sort=False):
        rows = []
        for name in estimand_summary.columns.drop(["estimand", "estimator", "oracle_bound", "first_error"]):
            if f"{name}_mcse" in estimand_summary:
                cells = map(format_cell, estimand_summary[name], estimand_summary[f"{name}_mcse"], strict=True)
                rows.append([name, *cells])
            elif not name.endswith("_mcse"):
                rows.append([name, *estimand_summary[name]])
        print_table([str(estimand), *estimand_summary["estimator"]], rows)
