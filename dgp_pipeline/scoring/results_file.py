"""Read a file of results that were computed elsewhere: effect estimates, or predictions of each row's effect."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from dgp_pipeline.errors import InputError, format_error, format_truncated_list
from dgp_pipeline.inputs.numbers import parse_float_columns, parse_integer_column, raise_on_invalid
from dgp_pipeline.inputs.readers import normalize_label, read_table
from dgp_pipeline.scoring.labels import (
    EFFECT_SPELLINGS,
    PREDICTION_SPELLINGS,
    SCORABLE_FIELDS,
    match_estimand,
    match_fields,
)
from dgp_pipeline.scoring.results import EFFECT_FIELDS
from dgp_pipeline.store.records import VERSION_ID_PATTERN

# The spellings of the columns that identify a row. `inquiry` is a field of its own here, because DeclareDesign writes
# the estimand's name in `inquiry` and its value in `estimand`.
_KEY_SPELLINGS = {
    "seed": "seed",
    "estimator": "estimator",
    "method": "estimator",
    "model": "estimator",
    "dataset": "dataset",
    "version": "version",
    "inquiry": "inquiry",
}
_NUMBER_PATTERN = r"[-+−]?[0-9.,]+([eE][-+]?[0-9]+)?"


@dataclass(frozen=True)
class ResultsFile:
    """A parsed file. `table` has the columns estimator and seed, some result fields, and user_id or estimand if any."""

    path: Path
    table: pd.DataFrame
    version_id: str | None
    ignored_columns: list[str]

    @property
    def is_per_row(self) -> bool:
        return "user_id" in self.table

    def select_estimands(self, requested: Sequence[str], available: Sequence[str]) -> tuple[pd.DataFrame, list[str]]:
        """Return the rows for the `requested` estimands, and the file's other estimands."""
        if "estimand" not in self.table:
            if len(requested) > 1:
                raise InputError(f"{self.path}: an estimand column is required to score several estimands")
            return self.table.assign(estimand=requested[0]), []

        labels = self.table["estimand"]
        estimands = labels.map({label: match_estimand(label, available) for label in labels.unique()})
        try:
            reason = f"is not an estimand of this dataset; expected one of {format_truncated_list(available)}"
            raise_on_invalid(labels, estimands.isna(), reason)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

        file_estimands = list(estimands.unique())
        if missing_estimands := [name for name in requested if name not in file_estimands]:
            raise InputError(
                f"{self.path}: expected rows for the estimand {format_truncated_list(missing_estimands)}; "
                f"got only {format_truncated_list(file_estimands)}; select one with --estimand"
            )
        rows = self.table.assign(estimand=estimands)[estimands.isin(requested)]
        return rows, [name for name in file_estimands if name not in requested]


def read_results_file(path: Path, level: float, other_datasets: Collection[str]) -> ResultsFile:
    """Read and validate the file. A row at another `level`, or for one of `other_datasets`, is an error."""
    raw_table = read_table(path, key="seed")
    try:
        return _parse_table(path, raw_table, level, other_datasets)
    except ValueError as error:
        raise InputError(f"{path}: {format_error(error)}") from None


def _parse_table(path: Path, raw_table: pd.DataFrame, level: float, other_datasets: Collection[str]) -> ResultsFile:
    headers = [str(header) for header in raw_table.columns]
    header_by_field = _match_headers(headers)
    cells = _select_cells(raw_table, {field: headers.index(header) for field, header in header_by_field.items()})
    # An `estimand` column that holds the true value rather than a name, as in DeclareDesign, is ignored.
    if "estimand" in cells and ("inquiry" in cells or _is_numeric(cells["estimand"])):
        del cells["estimand"], header_by_field["estimand"]
    if "dataset" in cells:
        is_other_dataset = cells["dataset"].astype(str).str.lower().isin(other_datasets)
        reason = "is not the dataset being scored; use a separate file for each dataset"
        raise_on_invalid(cells["dataset"], is_other_dataset, reason)

    table = _parse_numeric_columns(cells, level)
    estimand_column = "inquiry" if "inquiry" in cells else "estimand"
    if estimand_column in cells and "user_id" not in cells:
        table["estimand"] = cells[estimand_column].astype(str).fillna("")
    default_estimator = path.name.partition(".")[0] or "results"
    table["estimator"] = _parse_estimator_names(cells.get("estimator", pd.Series(default_estimator, cells.index)))

    version_id = _parse_version_id(cells["version"]) if "version" in cells else None
    ignored_columns = [header for header in headers if header.strip() and header not in header_by_field.values()]
    return ResultsFile(path, table, version_id, ignored_columns)


def _match_headers(headers: Sequence[str]) -> dict[str, str]:
    """Map each recognized field to its header. A file with a user_id column holds predictions."""
    is_per_row = "userid" in map(normalize_label, headers)
    spellings = PREDICTION_SPELLINGS if is_per_row else EFFECT_SPELLINGS
    header_by_field = match_fields(headers, spellings | _KEY_SPELLINGS)
    scorable_fields = {"estimate"} if is_per_row else SCORABLE_FIELDS
    if "seed" not in header_by_field or scorable_fields.isdisjoint(header_by_field):
        raise InputError(
            "the columns must include seed and an estimate, an interval or a p_value, or else seed, user_id and cate; "
            f"got {format_truncated_list([header for header in headers if header])}"
        )
    return header_by_field


def _select_cells(raw_table: pd.DataFrame, index_by_field: Mapping[str, int]) -> pd.DataFrame:
    """Return these columns under their field names, without surrounding whitespace or blank rows."""
    columns = {}
    for field, index in index_by_field.items():
        column = raw_table.iloc[:, index]
        columns[field] = column.str.strip() if pd.api.types.is_string_dtype(column) else column
    cells = pd.DataFrame(columns)
    is_blank = cells.isna() | (cells == "")
    cells = cells[~is_blank.all(axis=1)]
    if cells.empty:
        raise InputError("there are no results below the header")
    return cells


def _is_numeric(column: pd.Series) -> bool:
    return bool(column.astype(str).str.fullmatch(_NUMBER_PATTERN).all())


def _parse_numeric_columns(cells: pd.DataFrame, level: float) -> pd.DataFrame:
    """Parse the result fields, seed and user_id. A level column is verified against `level`, and dropped."""
    table = parse_float_columns(cells[[field for field in (*EFFECT_FIELDS, "level") if field in cells]])
    if "level" in table:
        is_other_level = (table.pop("level") - level).abs() > 1e-9
        raise_on_invalid(cells["level"], is_other_level, f"is not the level scored, {level:g}; pass it as --level")
    integer_columns = {field: parse_integer_column(cells[field]) for field in ("seed", "user_id") if field in cells}
    return table.assign(**integer_columns)


def _parse_estimator_names(column: pd.Series) -> pd.Series:
    """Return the names, with those that differ only in letter case merged under the first spelling."""
    raise_on_invalid(column, column.isna() | (column == ""), "is empty")
    names = column.astype(str)
    first_spellings: dict[str, str] = {}
    for name in names.unique():
        first_spellings.setdefault(name.casefold(), name)
    return names.str.casefold().map(first_spellings)


def _parse_version_id(column: pd.Series) -> str | None:
    """Return the version id in `column`, or None if it has none, as when it numbers the user's own code."""
    labels = column.astype(str).str.lower()
    version_id = next((label for label in labels.dropna().unique() if re.fullmatch(VERSION_ID_PATTERN, label)), None)
    if version_id is not None:
        is_other_version = pd.Series(np.asarray(labels != version_id), labels.index)
        raise_on_invalid(column, is_other_version, f"is not {version_id}; score one version at a time")
    return version_id
