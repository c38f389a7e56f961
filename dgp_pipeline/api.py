"""The public functions that return DataFrames, generated in memory or read from a store. None uses Dagster."""

import dataclasses

import numpy as np
import pandas as pd

from dgp_pipeline import frames
from dgp_pipeline.checks.certification import certify_population, require_certified
from dgp_pipeline.config import DatasetLike, RootLike, read_config, resolve_dataset
from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.execution.resources import require_memory
from dgp_pipeline.integers import parse_integer
from dgp_pipeline.model.columns import OBSERVED
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.parameters import ParameterValue
from dgp_pipeline.model.seeds import Seeds, parse_seeds
from dgp_pipeline.processes import certify_user_process, get_built_in_datasets
from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26, CupedParams
from dgp_pipeline.processes.obs_hte_26_rich import ObsHte26Rich, ObsParams
from dgp_pipeline.store.parquet import read_files
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

MAX_IN_MEMORY_SEED = 2**64 - 1
LOAD_BYTES_PER_CELL = 16  # 8 bytes in Arrow and 8 in pandas, both alive during the conversion


def make_cuped_binary_26(
    n: int = CupedBinary26.default_rows,
    seed: int = 42,
    add_pre: bool = CupedParams.add_pre,
    pre_name: str = "y_pre",
    pre_target_corr: float = CupedParams.pre_target_corr,
    theta_logit: float = CupedParams.theta_logit,
    include_oracle: bool = True,
    *,
    treatment_rate: float = CupedParams.treatment_rate,
    latent_strength: float = CupedParams.latent_strength,
    baseline_gain: float = CupedParams.baseline_gain,
    **_unknown_params: object,
) -> pd.DataFrame:
    """Generate a randomised experiment with a binary outcome and a pre-period covariate.

    Parameters
    ----------
    n : int
        The number of rows.
    seed : int
        The replication, from 0 to 2**64 - 1.
    add_pre : bool
        Whether to add the pre-period covariate, and the latent variable that it shares with the outcome.
    pre_name : str
        The column name of the pre-period covariate.
    pre_target_corr : float
        The correlation between the pre-period covariate and the outcome among controls.
    theta_logit : float
        The scale of the effect on the log-odds. 0 means no effect.
    include_oracle : bool
        Whether to include the ground-truth columns, such as `cate`.
    treatment_rate : float
        The probability of treatment.
    latent_strength : float
        The coefficient of the latent variable in the outcome's log-odds.
    baseline_gain : float
        How strongly the confounders predict the outcome.

    Returns
    -------
    DataFrame
        One row for each user. `attrs` names the `outcome`, `treatment`, `confounders`, `pre_period` and `oracle`
        columns.

    Raises
    ------
    ValueError
        If an argument is out of range, or the other parameters cannot reach `pre_target_corr`.

    Examples
    --------
    >>> from dgp_pipeline import make_cuped_binary_26
    >>> controls = make_cuped_binary_26(n=50_000).query("d == 0")
    >>> print(round(controls["y"].corr(controls["y_pre"]), 2))
    0.65
    """
    params = {
        "add_pre": add_pre,
        "pre_target_corr": pre_target_corr,
        "theta_logit": theta_logit,
        "treatment_rate": treatment_rate,
        "latent_strength": latent_strength,
        "baseline_gain": baseline_gain,
    }
    # Unknown keywords are passed on, so that the error suggests the closest parameter.
    dataset = get_built_in_datasets()[CupedBinary26.name].with_overrides(n, params | _unknown_params)
    other_columns = dataset.population.columns.keys() - {"y_pre"}
    if not isinstance(pre_name, str) or not pre_name or pre_name in other_columns:
        raise InputError(f"pre_name must be a non-empty string that is not already a column name; got {pre_name!r}")
    frame = _generate_frame(dataset, seed, include_oracle)
    if pre_name != "y_pre" and "y_pre" in frame:
        frame = frame.rename(columns={"y_pre": pre_name})
        frame.attrs["pre_period"] = pre_name
    return frame


def generate_obs_hte_26_rich(
    n: int = ObsHte26Rich.default_rows,
    seed: int = 42,
    include_oracle: bool = True,
    *,
    treatment_rate: float = ObsParams.treatment_rate,
    selection_strength: float = ObsParams.selection_strength,
    score_bound: float = ObsParams.score_bound,
    effect_scale: float = ObsParams.effect_scale,
    gamma_shape: float = ObsParams.gamma_shape,
    **_unknown_params: object,
) -> pd.DataFrame:
    """Generate an observational study with rare, adversely selected treatment and a heavy-tailed outcome.

    Parameters
    ----------
    n : int
        The number of rows.
    seed : int
        The replication, from 0 to 2**64 - 1.
    include_oracle : bool
        Whether to include the ground-truth columns, such as `cate`.
    treatment_rate : float
        The treated share of the population.
    selection_strength : float
        The weight of the confounders in the propensity. 0 randomises treatment.
    score_bound : float
        The maximum shift that the confounders can make in the log-odds of treatment.
    effect_scale : float
        A multiplier of the effect. 0 means no effect.
    gamma_shape : float
        The shape of the gamma distribution of positive outcomes. Lower values give heavier tails.

    Returns
    -------
    DataFrame
        One row for each user. `attrs` names the `outcome`, `treatment`, `confounders` and `oracle` columns.

    Raises
    ------
    ValueError
        If an argument is out of range.

    Examples
    --------
    >>> from dgp_pipeline import generate_obs_hte_26_rich
    >>> print(round(generate_obs_hte_26_rich()["d"].mean(), 2))
    0.05
    """
    params = {
        "treatment_rate": treatment_rate,
        "selection_strength": selection_strength,
        "score_bound": score_bound,
        "effect_scale": effect_scale,
        "gamma_shape": gamma_shape,
    }
    dataset = get_built_in_datasets()[ObsHte26Rich.name].with_overrides(n, params | _unknown_params)
    return _generate_frame(dataset, seed, include_oracle)


def generate(
    dataset: DatasetLike, n: int | None = None, seed: int = 42, include_oracle: bool = True, **params: ParameterValue
) -> pd.DataFrame:
    """Generate one seed of a dataset in memory.

    Parameters
    ----------
    dataset : str, process class or dataset
        The name of a process, a scenario or a dataset in `dgp.toml`; a subclass of `Model`; or the result of
        `semi_synthetic`.
    n : int, optional
        The number of rows, rounded up to complete units. The default is the dataset's.
    seed : int
        The replication, from 0 to 2**64 - 1.
    include_oracle : bool
        Whether to include the ground-truth columns, such as `cate`.
    **params
        Values for the process's parameters.

    Returns
    -------
    DataFrame
        The rows. `attrs` names the columns of each role, such as `outcome` and `confounders`.

    Raises
    ------
    ValueError
        If an argument is invalid, the frame would not fit in memory, or a user's process fails certification.

    Examples
    --------
    >>> from dgp_pipeline import generate
    >>> frame = generate("cuped_no_effect", n=100, seed=1, include_oracle=False)
    >>> len(frame), frame.attrs["outcome"], "cate" in frame
    (100, 'y', False)
    """
    return _generate_frame(resolve_dataset(dataset).with_overrides(n, params), seed, include_oracle)


def true_effects(dataset: DatasetLike, **params: ParameterValue) -> pd.DataFrame:
    """Certify a dataset, and return the population value of each of its estimands.

    Parameters
    ----------
    dataset : str, process class or dataset
        As in `generate`.
    **params
        Values for the process's parameters.

    Returns
    -------
    DataFrame
        Indexed by estimand, with its `value`, the numerical `error` of that value and a `description`.

    Raises
    ------
    ValueError
        If an argument is invalid, or the process fails certification.

    Examples
    --------
    >>> from dgp_pipeline import true_effects
    >>> print(round(true_effects("cuped_binary_26").loc["ate", "value"], 5))
    0.00855
    """
    population = resolve_dataset(dataset).with_overrides(params=params).population
    require_certified(population)
    rows = [
        (effect.value, effect.error, population.estimands[name].description)
        for name, effect in population.effects.items()
    ]
    index = pd.Index(list(population.effects), name="estimand")
    return pd.DataFrame(rows, index, columns=["value", "error", "description"])


def certify(dataset: DatasetLike, **params: ParameterValue) -> pd.DataFrame:
    """Test that a dataset's stated effects and oracle columns agree with the outcomes that it generates.

    Parameters
    ----------
    dataset : str, process class or dataset
        As in `generate`.
    **params
        Values for the process's parameters.

    Returns
    -------
    DataFrame
        One row for each `check`, with its `verdict` and the comparison that came closest to failing. `attrs["rows"]`
        is the number of rows that were generated. A failed check is a row, and raises nothing.

    Raises
    ------
    ValueError
        If an argument is invalid, or an equation raises an exception.

    Examples
    --------
    >>> from dgp_pipeline import certify
    >>> set(certify("cuped_binary_26")["verdict"])
    {'passed'}
    """
    certification = certify_population(resolve_dataset(dataset).with_overrides(params=params).population)
    rows = [
        dataclasses.asdict(result) | {"description": certification.descriptions[result.table, result.name]}
        for result in certification.results
    ]
    frame = pd.DataFrame(rows).rename(columns={"name": "check"})
    frame.attrs["rows"] = certification.row_count
    return frame


def load(
    dataset: DatasetLike,
    table: str = OBSERVED,
    seeds: Seeds | None = None,
    version: str = "latest",
    root: RootLike = None,
) -> pd.DataFrame:
    """Read a published table, and verify each file's SHA-256 against its manifest.

    Parameters
    ----------
    dataset : str, process class or dataset
        The dataset whose name to look up in the store.
    table : str
        The table, such as "observed" or "oracle".
    seeds : str, int or iterable of int, optional
        The seeds to read, such as "0-9,42". The default is all published seeds.
    version : str
        A version id from `dgp list`, or "latest" for the latest release.
    root : str or path, optional
        The store: a directory or `s3://bucket/prefix`. The default is `$DGP_ROOT`, then `root` in `dgp.toml`, then
        `./data`.

    Returns
    -------
    DataFrame
        The table with a `seed` column. `attrs` names the columns of each role, and the `version`.

    Raises
    ------
    ValueError
        If the dataset, table, version or a seed is not in the store, or the frame would not fit in memory.
    RuntimeError
        If a file is missing or corrupt.

    Examples
    --------
    >>> from dgp_pipeline import load
    >>> load("cuped_binary_26", "oracle", seeds="0-1")["seed"].unique().tolist()  # after `dgp generate`
    [0, 1]
    """
    stored_version = _open_version(dataset, version, root)
    metadata = stored_version.read_metadata()
    if table not in metadata.tables:
        raise create_unknown_name_error("table", table, metadata.tables)
    columns = metadata.tables[table].columns
    selected_seeds = stored_version.select_seeds(None if seeds is None else parse_seeds(seeds))
    require_memory(
        len(selected_seeds) * metadata.rows * len(columns) * LOAD_BYTES_PER_CELL,
        f"{len(selected_seeds):,} seeds of {table}",
        "load fewer seeds, or query the files with DuckDB (see dgp sql)",
    )

    manifests = stored_version.read_manifests(selected_seeds)
    files = [file for manifest in manifests for file in manifest.get_table_files(table)]
    frame: pd.DataFrame = read_files(stored_version, files).to_pandas()
    frame["seed"] = np.repeat(selected_seeds, metadata.rows)
    frame.attrs = frames.build_role_attrs((column.name, column.role) for column in columns)
    frame.attrs["version"] = stored_version.id
    return frame


def _open_version(dataset: DatasetLike, version: str, root: RootLike) -> Version:
    config = read_config(root)
    store = Store(config.root)
    name = dataset if isinstance(dataset, str) else resolve_dataset(dataset).name
    stored_names = store.list_datasets()
    if name in stored_names:
        return store.open_version(name, version)
    if name in config.dataset_names:
        raise InputError(f"{name} is not in the store at {store.root}; run dgp generate {name}")
    raise create_unknown_name_error("dataset", name, [*stored_names, *config.dataset_names])


def _generate_frame(dataset: Dataset, seed: object, include_oracle: object) -> pd.DataFrame:
    seed = parse_integer("seed", seed, 0, MAX_IN_MEMORY_SEED)
    if not isinstance(include_oracle, bool | np.bool_):
        raise InputError(f"include_oracle must be True or False; got {include_oracle!r}")
    certify_user_process(dataset)
    column_names = frames.get_frame_columns(dataset, bool(include_oracle))
    sample = frames.draw_sample(dataset, seed, column_names)
    return frames.to_frame(dataset, sample.values, column_names)
