"""Datasets built from a user's table, given as a DataFrame or a path."""

import functools
import logging
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from dgp_pipeline.errors import InputError
from dgp_pipeline.inputs.covariate_encoding import MAX_ROWS, encode_table
from dgp_pipeline.inputs.readers import read_table
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.parameters import ParameterValue
from dgp_pipeline.processes.encoded_table import EncodedTable
from dgp_pipeline.processes.semi_synthetic import DrawnParams, RealParams, create_table_process

logger = logging.getLogger(__name__)


def semi_synthetic(
    table: pd.DataFrame | str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    outcome: str | None = None,
    pre_period: str | None = None,
    n: int | None = None,
    **params: ParameterValue,
) -> Dataset:
    """Create a dataset that samples the rows of your table, and adds a treatment with a known effect.

    Rows are sampled with replacement, so each true effect is an exact mean over the table. The generated data contains
    the table's real rows, and needs the same access controls.

    Parameters
    ----------
    table : DataFrame, str or path
        The table, or the path of a CSV, Excel or Parquet file. It must have 10 to 5,000,000 rows.
    columns : sequence of str, optional
        The covariates. The default is every column except `outcome` and `pre_period`. Text becomes indicators, dates
        become days since 1970, and nulls are replaced by the median and marked by an indicator.
    outcome : str, optional
        The numeric column to use as the untreated outcome, `y0`. By default the outcome is synthetic.
    pre_period : str, optional
        The numeric column to publish as `y_pre`.
    n : int, optional
        The number of rows in each seed. The default is the number of rows in the table.
    **params
        The parameters of the process: `surface`, `nonlinearity`, `treatment_rate` and `selection_strength`. With
        `outcome` there is also `lift`; without it, `outcome_type`, `base_rate`, `r_squared`, `effect` and
        `heterogeneity`.

    Returns
    -------
    Dataset
        A dataset that can be passed wherever a dataset name is accepted.

    Raises
    ------
    ValueError
        If the table cannot be read or exceeds a size limit, if a column is unknown or looks like an identifier or free
        text, or if a parameter is invalid or infeasible for this table.

    Examples
    --------
    >>> import pandas as pd
    >>> from dgp_pipeline import generate, semi_synthetic, true_effects
    >>> users = pd.DataFrame({"plan": ["free", "pro"] * 50, "revenue": [10.0, 30.0] * 50})
    >>> dataset = semi_synthetic(users, outcome="revenue", lift=0.1)
    >>> generate(dataset).attrs["confounders"]
    ['plan_pro']
    >>> true_effects(dataset)["value"].round(3).to_dict()
    {'ate': 2.0, 'att': 2.0, 'lift': 0.1}
    """
    _reject_inapplicable_params(params, outcome)
    dataset = create_table_dataset(table, columns, outcome, pre_period).with_overrides(n, params)
    _ = dataset.population  # calibrate now, so that this call raises if a parameter is infeasible
    return dataset


def create_table_dataset(
    table: object, columns: Sequence[str] | None, outcome: str | None, pre_period: str | None
) -> Dataset:
    """Read and encode `table`, and return its dataset with default parameters."""
    for role, name in (("outcome", outcome), ("pre_period", pre_period)):
        if not isinstance(name, Hashable):
            raise InputError(f"{role} must be the name of one column of the table; got a {type(name).__name__}")
    if isinstance(columns, str):
        columns = [columns]
    column_names = None if columns is None else tuple(columns)

    if isinstance(table, pd.DataFrame):
        # Error messages locate a value by the index's name and label, as in "row 3".
        frame = table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))
        encoded_table = encode_table(frame, column_names, outcome, pre_period)
    elif isinstance(table, str | os.PathLike):
        path = Path(table).absolute()
        encoded_table = _load_table(path, _read_file_stats(path), column_names, outcome, pre_period)
    else:
        raise InputError(f"table must be a pandas DataFrame or a path; got a {type(table).__name__}")
    return Dataset.from_process(create_table_process(encoded_table))


def _reject_inapplicable_params(params: Mapping[str, object], outcome: str | None) -> None:
    """Raise InputError for a parameter that exists only with a real outcome, or only with a synthetic one."""
    drawn_names = DrawnParams.get_specs().keys()
    real_names = RealParams.get_specs().keys()
    for name in params:
        if outcome is None and name in real_names - drawn_names:
            raise InputError(f"{name} applies only with `outcome`; got outcome=None")
        if outcome is not None and name in drawn_names - real_names:
            raise InputError(f"{name} applies only without `outcome`; got outcome={outcome!r}")


def _read_file_stats(path: Path) -> tuple[tuple[int, int], ...]:
    """Return the modification time and size of the file at `path`, or of each file under it."""
    stats = [file.stat() for file in (path, *path.rglob("*")) if file.is_file()]
    return tuple((stat.st_mtime_ns, stat.st_size) for stat in stats)


@functools.lru_cache(maxsize=4)
def _load_table(
    path: Path, file_stats: Hashable, columns: tuple[str, ...] | None, outcome: str | None, pre_period: str | None
) -> EncodedTable:
    """Read and encode a file. `file_stats` is only part of the cache key, so that a modified file is read again."""
    frame = read_table(path, max_row_count=MAX_ROWS)
    logger.debug("Read %d rows and %d columns from %s", *frame.shape, path)
    try:
        return encode_table(_drop_export_artifacts(frame), columns, outcome, pre_period)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _drop_export_artifacts(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the blank rows and columns that spreadsheets leave, and the unnamed row numbers that R and pandas write."""
    if frame.shape[1] > 1:  # in a table with one column, a blank row is a null value
        is_blank = frame.isna() | frame.isin([""])
        frame = frame[~is_blank.all(axis=1)]
    is_artifact = [not str(label).strip() and _is_blank_or_row_numbers(values) for label, values in frame.items()]
    return frame.loc[:, ~np.array(is_artifact, bool)]


def _is_blank_or_row_numbers(values: pd.Series) -> bool:
    text = values.astype(str).fillna("").str.strip()
    return bool((text == "").all() or (text.is_unique and text.str.fullmatch("[0-9]+").all()))
