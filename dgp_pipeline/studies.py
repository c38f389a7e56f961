"""A study: estimators × datasets × a grid of parameters, on shared seeds."""

import functools
import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import pandas as pd

from dgp_pipeline.errors import InputError
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import Seeds
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.scoring import arguments
from dgp_pipeline.scoring.cache import FitCache
from dgp_pipeline.scoring.fits_table import build_cell_table, warn_about_unscored_results
from dgp_pipeline.scoring.grid import Datasets, Grid, apply_grid, expand_grid, list_axes, resolve_datasets
from dgp_pipeline.scoring.measures import build_summary_table
from dgp_pipeline.scoring.pairs import build_pairs_table
from dgp_pipeline.scoring.registry import Display, list_displayed_measures
from dgp_pipeline.scoring.runner import FitRunner
from dgp_pipeline.scoring.thresholds import RequirementError, Verdict, apply_rules, parse_rule
from dgp_pipeline.scoring.verdicts import choose_verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_FITS = 20_000_000


class Study:
    """The fits of a study, with their summary, plots and report. Call `study` to create one.

    Attributes
    ----------
    fits : pandas.DataFrame
        A row for each dataset, grid point, estimator, seed and estimand.
    complete : bool
        False if the study was interrupted.

    Examples
    --------
    >>> from dgp_pipeline import reference_estimators, study
    >>> result = study(reference_estimators("cuped_binary_26")["cuped"], "cuped_binary_26", {"n": [500]}, range(20))
    >>> len(result.fits), len(result.summary), result.complete
    (20, 1, True)
    """

    def __init__(
        self, fits: pd.DataFrame, axes: Sequence[str], dataset_descriptions: Mapping[str, str], complete: bool
    ) -> None:
        self.fits = fits
        self.complete = complete
        self._axes = list(axes)
        self._dataset_descriptions = dict(dataset_descriptions)
        self._keys = ["dataset", *axes, "estimand"]  # with the estimator, these identify a row of the summary

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """The measures and the verdict for each dataset, grid point, estimand and estimator.

        The baseline of `relative_precision` is the first estimator.
        """
        if self.fits.empty:
            return pd.DataFrame(columns=[*self._keys, "estimator", "seeds", "failed"])
        table = build_summary_table(self.fits, self._keys)
        if "relative_precision" in self.pairs:
            table = self._add_relative_precision(table)
        level = self.fits["level"].iloc[0]
        return table.assign(verdict=[choose_verdict(row, level) for _, row in table.iterrows()])

    def _add_relative_precision(self, table: pd.DataFrame) -> pd.DataFrame:
        baseline = self.fits["estimator"].iloc[0]
        keys = [*self._keys, "estimator"]
        columns = ["relative_precision", "relative_precision_mcse"]
        table = table.merge(self.pairs.loc[self.pairs["baseline"] == baseline, keys + columns], how="left", on=keys)
        table.loc[(table["estimator"] == baseline) & table["empirical_se"].notna(), columns] = [1.0, 0.0]
        return table

    @functools.cached_property
    def pairs(self) -> pd.DataFrame:
        """A seed-by-seed comparison of each estimator with each other one, which is in the column `baseline`."""
        has_pairs = self.fits["estimator"].nunique() > 1
        return build_pairs_table(self.fits if has_pairs else self.fits.head(0), self._keys)

    def plot(self, kind: str = "bias", x: str | None = None) -> Figure:
        """Plot a measure along an axis of the grid, with a panel for each dataset and value of the other axes.

        Parameters
        ----------
        kind : str, default "bias"
            A measure of the summary, such as `"coverage"` or `"power"`, or `"zip"` for every seed's interval.
        x : str, optional
            The grid axis for the horizontal axis. The default is the first that varies. For `"power"`, it is the
            first parameter that changes the true effect.

        Returns
        -------
        matplotlib.figure.Figure
            The figure, which a notebook displays and `savefig` writes.

        Raises
        ------
        ValueError
            If `kind` or `x` is unknown, or if the figure would have more than 36 panels.

        Examples
        --------
        >>> from dgp_pipeline import study
        >>> result = study(lambda frame: (0.0, 1.0), "cuped_binary_26", {"n": [100, 200]}, range(10))
        >>> result.plot("coverage").axes[0].get_xlabel()
        'n'
        """
        from dgp_pipeline.reports.study_plots import plot_study  # Matplotlib is slow to import

        return plot_study(self.fits, self.summary, self._axes, kind, x)

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write a self-contained HTML report, which starts with a verdict for each dataset and estimator.

        Parameters
        ----------
        path : str or path-like
            The file to write. Missing parent directories are created.

        Returns
        -------
        pathlib.Path
            The path of the file.

        Raises
        ------
        ValueError
            If the study was interrupted before any fit finished.

        Examples
        --------
        >>> from dgp_pipeline import study
        >>> study(lambda frame: 0.0, "cuped_binary_26", {"n": [100]}, range(10)).report("report.html").name
        'report.html'
        """
        from dgp_pipeline.reports.study_report import render_study_report  # Matplotlib is slow to import

        html = render_study_report(self.fits, self.summary, self._axes, self._dataset_descriptions, self.complete)
        path = Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, encoding="utf-8", errors="replace")
        return path

    def judge(self, *rules: str) -> list[Verdict]:
        """Return whether each rule passes, fails or is undecided on each row of the summary.

        Parameters
        ----------
        *rules : str
            Limits on measures, such as `"coverage>=0.93"` or `"abs(bias)<=0.01"`. A rule passes only if the whole 95%
            Monte Carlo interval of its measure satisfies it.

        Returns
        -------
        list
            Verdicts, each with an `outcome` (`"pass"`, `"fail"` or `"undecided"`) and an explanatory `text`. A row
            with a failed fit has a single `"fail"`, and an interrupted study has an additional `"undecided"`.

        Raises
        ------
        ValueError
            If no rule is given, or if a rule is invalid.

        Examples
        --------
        >>> from dgp_pipeline import study
        >>> result = study(lambda frame: (0.0, 1.0), "cuped_binary_26", {"n": [100]}, range(20))
        >>> [verdict.outcome for verdict in result.judge("coverage>=0.5", "coverage>=0.93", "ci_width<=1")]
        ['pass', 'undecided', 'fail']
        """
        if not rules:
            raise InputError('expected at least one rule, such as "coverage>=0.93"; got none')
        verdicts = apply_rules(self.summary, self._keys, [parse_rule(rule) for rule in rules])
        if not self.complete:
            verdicts.append(Verdict("undecided", "the study was interrupted"))
        return verdicts

    def require(self, *rules: str) -> Self:
        """Assert that every rule passes on every row of the summary, with an allowance for Monte Carlo error.

        Parameters
        ----------
        *rules : str
            Limits on measures, as for `judge`.

        Returns
        -------
        Study
            This study.

        Raises
        ------
        AssertionError
            If a rule fails or is undecided, if a fit failed, or if the study was interrupted.
        ValueError
            If no rule is given, or if a rule is invalid.

        Examples
        --------
        >>> from dgp_pipeline import study
        >>> result = study(lambda frame: (0.0, 1.0), "cuped_binary_26", {"n": [100]}, range(20))
        >>> result.require("coverage>=0.5") is result
        True
        """
        __tracebackhide__ = True  # pytest then reports the failure at the caller's line
        failure_messages = [str(verdict) for verdict in self.judge(*rules) if verdict.outcome != "pass"]
        if failure_messages:
            raise RequirementError("\n".join(failure_messages))
        return self

    def __repr__(self) -> str:
        columns = [*self._keys, "estimator", "seeds", "failed", *list_displayed_measures(Display.REPR), "verdict"]
        return self.summary.filter(columns).to_string(index=False, float_format="{:.4g}".format)


def study(
    estimators: arguments.Estimators,
    datasets: Datasets,
    grid: Grid = None,
    seeds: Seeds = range(200),
    estimand: arguments.Estimands = "ate",
    *,
    level: float = 0.95,
    cache: str | os.PathLike[str] | None = None,
    workers: int = 1,
    truth: str = "population",
    top_share: float = 0.2,
    progress: bool = True,
) -> Study:
    """Fit each estimator to each seed of each dataset, at each point of a grid.

    On Ctrl-C, the study warns and returns the fits that have finished.

    Parameters
    ----------
    estimators : callable, list of callables or dict of callables by name
        The estimators, as for `evaluate`.
    datasets : dataset, iterable of datasets or dict of datasets by label
        Each is a name from `dgp datasets`, a `Dataset` or a process class.
    grid : dict or list of dicts, optional
        A dict maps `n` or any parameter to its values, and every combination is run. A list gives the points.
    seeds : iterable of int or str, default range(200)
        The seeds to fit, such as `range(100)` or `"0-9,42"`.
    estimand : str or list of str, default "ate"
        The estimands to score. `"all"` selects all of each dataset's, and `"cate"` selects each row's effect.
    level : float, default 0.95
        The confidence level of intervals and tests.
    cache : str or path-like, optional
        A directory that stores each successful fit as it finishes, so that later studies do not repeat it.
    workers : int, default 1
        The number of processes that run fits. Inside `joblib.parallel_config(backend="dask")`, fits run on Dask.
    truth : {"population", "sample"}, default "population"
        Whether to score against the population's effect, or against the effect in each seed's rows.
    top_share : float, default 0.2
        The fraction of rows that is treated when computing the `regret` of predictions.
    progress : bool, default True
        Whether to show a progress bar on stderr.

    Returns
    -------
    Study
        The fits, with their summary, plots and report.

    Raises
    ------
    ValueError
        If an argument is invalid, if the study exceeds 20 million fits or 10,000 grid points, or if a user-defined
        process fails its certificate.

    Examples
    --------
    >>> from dgp_pipeline import reference_estimators, study
    >>> cuped = reference_estimators("cuped_binary_26")["cuped"]
    >>> result = study(cuped, "cuped_binary_26", grid={"n": [500, 2000]}, seeds=range(20))
    >>> result.summary[["n", "estimator", "model_se"]].round(2)
          n estimator  model_se
    0   500     cuped      0.03
    1  2000     cuped      0.02
    """
    estimator_by_name = arguments.parse_estimators(estimators)
    seeds = arguments.parse_study_seeds(seeds)
    worker_count = arguments.parse_worker_count(workers)
    dataset_by_label = resolve_datasets(datasets)
    points = expand_grid(grid)
    fit_count = len(estimator_by_name) * len(seeds) * len(dataset_by_label) * len(points)
    if fit_count > MAX_FITS:
        raise InputError(f"a study must have at most {MAX_FITS:,} fits; got {fit_count:,}")
    axes = list_axes(points)
    variants = apply_grid(dataset_by_label, points)
    cells = [
        arguments.create_study_cell(dataset, estimator_by_name, estimand, level, truth, top_share)
        for _, dataset in variants
    ]

    fit_cache = None if cache is None else FitCache(cache, estimator_by_name)
    runner = FitRunner(cells, seeds, fit_cache)
    try:
        runner.run_pending_fits(worker_count, "study", progress)
    except KeyboardInterrupt:
        runner.load_cached_fits()  # workers cache fits before they return them
        warnings.warn(f"interrupted; the study contains the {runner.fit_count:,} fits that finished", stacklevel=2)
    if fit_cache:
        fit_cache.record_fingerprint_aliases()

    tables = [
        _add_dataset_columns(build_cell_table(cell, seeds, cell_fits), label, dataset, axes)
        for (label, dataset), cell, cell_fits in zip(variants, cells, runner.fits_by_cell, strict=True)
    ]
    fits = pd.concat(tables, ignore_index=True)
    warn_about_unscored_results(fits)
    descriptions = {label: dataset.description for label, dataset in dataset_by_label.items()}
    return Study(fits, axes, descriptions, complete=not runner.get_pending_tasks())


def _add_dataset_columns(fits: pd.DataFrame, label: str, dataset: Dataset, axes: Sequence[str]) -> pd.DataFrame:
    """Prepend the dataset's label and its value on each axis, and append its version id."""
    axis_values = {axis: dataset.row_count if axis == "n" else getattr(dataset.params, axis) for axis in axes}
    key_values = {"dataset": label, **axis_values}
    return fits.assign(**key_values, version=compute_version_id(dataset))[[*key_values, *fits, "version"]]
