"""Score estimators on one dataset, and look up a dataset's reference estimators."""

import pandas as pd

from dgp_pipeline.config import DatasetLike, resolve_dataset
from dgp_pipeline.errors import create_unknown_name_error
from dgp_pipeline.estimators.protocol import Estimator, supports_estimand
from dgp_pipeline.model.parameters import ParameterValue
from dgp_pipeline.model.seeds import Seeds
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.scoring import arguments
from dgp_pipeline.scoring.fits_table import build_cell_table, warn_about_unscored_results
from dgp_pipeline.scoring.measures import summarize
from dgp_pipeline.scoring.runner import FitRunner


def evaluate(
    estimator: arguments.Estimators,
    dataset: DatasetLike,
    seeds: Seeds = range(200),
    estimand: arguments.Estimands = "ate",
    n: int | None = None,
    *,
    truth: str = "population",
    level: float = 0.95,
    top_share: float = 0.2,
    per_seed: bool = False,
    workers: int = 1,
    progress: bool = True,
    **params: ParameterValue,
) -> pd.DataFrame:
    """Fit estimators to the same seeds of one dataset, and score them against the true effect.

    A fit that raises or returns NaN is counted in the column `failed`, and causes a warning.

    Parameters
    ----------
    estimator : callable, list of callables or dict of callables by name
        Each takes the observed DataFrame, and returns `(estimate, std_error)`, an estimate, or named fields. For
        `estimand="cate"`, it returns a function that predicts the effect for each row of a frame of new covariates.
    dataset : str, Dataset or process class
        The dataset to simulate, such as a name from `dgp datasets`.
    seeds : iterable of int or str, default range(200)
        The seeds to fit, such as `range(100)` or `"0-9,42"`. A single number is rejected as ambiguous.
    estimand : str or list of str, default "ate"
        The estimands to score. `"all"` selects all of the dataset's, and `"cate"` selects each row's effect.
    n : int, optional
        The number of rows in each seed. The default is the dataset's.
    truth : {"population", "sample"}, default "population"
        Whether to score against the population's effect, or against the effect in each seed's rows.
    level : float, default 0.95
        The confidence level of intervals and tests.
    top_share : float, default 0.2
        The fraction of rows that is treated when computing the `regret` of predictions.
    per_seed : bool, default False
        Whether to return a row for each estimator, seed and estimand, which `summarize` reduces.
    workers : int, default 1
        The number of processes that run fits.
    progress : bool, default True
        Whether to show a progress bar on stderr.
    **params
        Values for the parameters of the dataset's process.

    Returns
    -------
    pandas.DataFrame
        The performance measures, indexed by estimator, and by estimand if there are several. With `per_seed=True`,
        the individual fits.

    Raises
    ------
    ValueError
        If an argument is invalid, or if a user-defined process fails its certificate.

    Examples
    --------
    >>> from dgp_pipeline import evaluate
    >>> def difference_in_means(frame):
    ...     arms = frame.groupby("d")["y"]
    ...     return arms.mean()[1] - arms.mean()[0], (arms.var() / arms.size()).sum() ** 0.5
    >>> summary = evaluate(difference_in_means, "cuped_binary_26", range(20), n=500, progress=False)
    >>> summary[["seeds", "failed", "coverage"]].round(2).to_dict("index")
    {'difference_in_means': {'seeds': 20, 'failed': 0, 'coverage': 0.9}}
    """
    estimator_by_name = arguments.parse_estimators(estimator)
    seeds = arguments.parse_study_seeds(seeds)
    worker_count = arguments.parse_worker_count(workers)
    dataset = resolve_dataset(dataset).with_overrides(n, params)
    cell = arguments.create_study_cell(dataset, estimator_by_name, estimand, level, truth, top_share)

    runner = FitRunner([cell], seeds)
    runner.run_pending_fits(worker_count, dataset.name, progress)
    fits = build_cell_table(cell, seeds, runner.fits_by_cell[0]).assign(
        dataset=dataset.name,
        n=dataset.row_count,
        parameters=repr(dataset.params),
        version=compute_version_id(dataset),
        against=truth,
    )
    warn_about_unscored_results(fits)
    return fits if per_seed else summarize(fits)


def reference_estimators(dataset: DatasetLike, estimand: str | None = None) -> dict[str, Estimator]:
    """Return a dataset's reference estimators for one estimand.

    Parameters
    ----------
    dataset : str, Dataset or process class
        The dataset, such as a name from `dgp datasets`.
    estimand : str, optional
        The estimand that the estimators must support. The default is the dataset's first.

    Returns
    -------
    dict
        The estimators by name, as `evaluate` and `study` take them. Those that read the oracle are `OracleBound`s.

    Raises
    ------
    ValueError
        If the dataset or the estimand is unknown.

    Examples
    --------
    >>> from dgp_pipeline import reference_estimators
    >>> list(reference_estimators("cuped_binary_26"))[:2]
    ['difference_in_means', 'cuped']
    """
    population = resolve_dataset(dataset).population
    if estimand is None:
        estimand = next(iter(population.estimands))
    if estimand not in population.estimands:
        raise create_unknown_name_error("estimand", estimand, population.estimands)
    estimators = population.design.get_reference_estimators(population)
    return {name: estimator for name, estimator in estimators.items() if supports_estimand(estimator, estimand)}
