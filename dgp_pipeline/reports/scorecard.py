"""A version's scorecard: the performance of the reference estimators on its published seeds."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from dgp_pipeline.errors import RunError
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.scoring.fits_table import MAX_LISTED_RANGES
from dgp_pipeline.scoring.fitting import Fit
from dgp_pipeline.scoring.measures import build_summary_table
from dgp_pipeline.scoring.published import build_reference_table
from dgp_pipeline.store.commit import commit_report
from dgp_pipeline.store.parquet import decode_parquet, encode_parquet
from dgp_pipeline.store.paths import SCORECARD_ESTIMATES_FILE, SCORECARD_FILE
from dgp_pipeline.store.staging import Staging
from dgp_pipeline.store.version import Version


def read_scorecard_table(version: Version, file_name: str) -> pd.DataFrame | None:
    """Read SCORECARD_FILE or SCORECARD_ESTIMATES_FILE, or return None if the version has no intact copy."""
    data = version.read_report(file_name)
    return decode_parquet(data).to_pandas() if data else None


def is_scorecard_current(version: Version) -> bool:
    """Return whether the stored scorecard covers as many seeds as are published."""
    scorecard = read_scorecard_table(version, SCORECARD_FILE)
    return scorecard is not None and bool((scorecard["seeds"] == len(version.list_seeds())).all())


def collect_reference_fits(
    dataset: Dataset | None, version: Version, seeds: Sequence[int], precomputed_fits: Sequence[Fit] = ()
) -> pd.DataFrame:
    """Return the reference estimators' fits for `seeds`, running only those that are neither stored nor precomputed.

    `dataset` is None if the installed code cannot reproduce `version`.
    """
    tables = []
    missing_seeds = set(seeds)
    stored_fits = read_scorecard_table(version, SCORECARD_ESTIMATES_FILE)
    if stored_fits is not None:
        tables.append(stored_fits[stored_fits["seed"].isin(seeds)])
        missing_seeds -= set(stored_fits["seed"])
    if missing_seeds:
        if dataset is None:
            raise RunError(
                f"{version.url} has no scorecard for seeds {format_seeds(missing_seeds, MAX_LISTED_RANGES)}, "
                "and the installed code cannot reproduce that version"
            )
        tables.append(build_reference_table(dataset, version, sorted(missing_seeds), precomputed_fits))
    return pd.concat(tables).sort_values("seed", kind="stable", ignore_index=True)


def write_scorecard(dataset: Dataset, staging: Staging, precomputed_fits: Sequence[Fit] = ()) -> None:
    """Publish the reference estimators' fits for every published seed, and their summary."""
    version = staging.version
    fits = collect_reference_fits(dataset, version, version.list_seeds(), precomputed_fits)
    scorecard = _build_scorecard(dataset, fits)
    for file_name, table in ((SCORECARD_ESTIMATES_FILE, fits), (SCORECARD_FILE, scorecard)):
        data = encode_parquet(pa.Table.from_pandas(table), {"dataset": version.dataset, "version": version.id})
        commit_report(staging, file_name, bytes(data))


def _build_scorecard(dataset: Dataset, fits: pd.DataFrame) -> pd.DataFrame:
    summaries = []
    # Each estimand is a separate fit, so it is summarized separately, without joint measures.
    for estimand in dataset.population.estimands:
        estimand_fits = fits[fits["estimand"] == estimand]
        if not estimand_fits.empty:
            summaries.append(build_summary_table(estimand_fits, ["estimand"]))
    scorecard = pd.concat(summaries, ignore_index=True)
    scorecard.insert(2, "rows", fits["rows"].iloc[0])  # the estimators are fitted to the first part of a seed only
    scorecard.insert(3, "rows_in_seed", dataset.row_count)
    return scorecard.astype({"first_error": "str"})
