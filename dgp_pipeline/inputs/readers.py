"""Readers for a user's table: Parquet, Excel, delimited text, or a directory of such files."""

import collections
import csv
import gzip
import io
import math
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import unquote
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from dgp_pipeline.errors import InputError, format_error

MAX_BYTES = 2_000_000_000
HEADER_SEARCH_LINE_COUNT = 100
_HEADER_SEARCH_CHARACTER_COUNT = 5_000_000
_SEPARATORS = "\t;|,"  # in order of preference; the comma is last because it may be a decimal mark
_MALFORMED_FILE_ERRORS = (
    ValueError,
    EOFError,
    KeyError,
    csv.Error,
    ParseError,
    zlib.error,
    zipfile.BadZipFile,
    pa.ArrowException,
)


def normalize_label(label: object) -> str:
    """Return a label in lower case without spaces or punctuation, for comparison."""
    return re.sub(r"[^a-z0-9]", "", str(label).lower())


def read_table(path: Path, key: str | None = None, max_row_count: float = math.inf) -> pd.DataFrame:
    """Read a table without parsing its text cells. The index holds 1-based line or row numbers, for error messages.

    The header is the first line that has the column name `key` or, if `key` is None, the first mostly filled line.
    """
    try:
        files = _list_data_files(path) if path.is_dir() else [path]
        _require_size_limit(sum(file.stat().st_size for file in files))
        if not path.is_dir():
            return _read_file(path, key, max_row_count)
        return _number_rows(pd.concat([_read_partition(file, path, key) for file in files]))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8, or as .parquet") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or format_error(error)}") from error
    except _MALFORMED_FILE_ERRORS as error:
        raise InputError(f"{path}: {format_error(error)}") from error


def _require_size_limit(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"the table is too large; the limit is {MAX_BYTES / 1e9:g} GB")


def _require_row_limit(row_count: int, max_row_count: float) -> None:
    if row_count > max_row_count:
        raise InputError(f"the table has about {row_count:,} rows; the limit is {max_row_count:,}")


def _number_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table.set_axis(pd.RangeIndex(1, len(table) + 1, name="row"))


def _list_data_files(directory: Path) -> list[Path]:
    """Return the non-empty files below `directory`, except metadata such as Spark's, which starts with _ or a dot."""
    files = []
    for path in sorted(directory.rglob("*")):
        is_metadata = any(name[0] in "._" for name in path.relative_to(directory).parts)
        if path.is_file() and path.stat().st_size and not is_metadata:
            files.append(path)
    if not files:
        raise InputError("the directory holds no data file")
    return files


def _read_partition(path: Path, directory: Path, key: str | None) -> pd.DataFrame:
    """Read one file of a directory, and add a column for each Hive partition (`name=value`) in its path."""
    partitions = {}
    for directory_name in path.relative_to(directory).parent.parts:
        name, equals_sign, value = directory_name.partition("=")
        if equals_sign:
            partitions[unquote(name)] = unquote(value)
    key_is_in_path = any(normalize_label(name) == key for name in partitions)
    table = _read_file(path, None if key_is_in_path else key)
    return table.assign(**{name: value for name, value in partitions.items() if name not in table})


def _read_file(path: Path, key: str | None, max_row_count: float = math.inf) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        _require_row_limit(pq.read_metadata(path).num_rows, max_row_count)
        table = pq.ParquetFile(path).read().to_pandas(date_as_object=False)
        return _number_rows(table.reset_index(drop=not any(table.index.names)))
    if suffix == ".xlsx":
        return _read_workbook(path, key)
    open_file = gzip.open if suffix == ".gz" else open
    with open_file(path, "rt", encoding="utf-8-sig") as file:
        text = file.read(MAX_BYTES + 1)
    _require_size_limit(len(text))
    _require_row_limit(text.count("\n") - HEADER_SEARCH_LINE_COUNT, max_row_count)
    return _parse_delimited_text(unicodedata.normalize("NFKC", text), key)


def _find_header_index(lines: Sequence[Sequence[object]], key: str | None) -> int | None:
    filled_lines = [[cell for cell in line if str(cell).strip()] for line in lines]
    max_cell_count = max(map(len, filled_lines), default=0)
    for index, cells in enumerate(filled_lines):
        if key and len(cells) > 1 and key in map(normalize_label, cells):
            return index
        if not key and len(cells) > max_cell_count / 2:
            return index
    return None


def _read_workbook(path: Path, key: str | None) -> pd.DataFrame:
    """Read the only sheet that has a header."""
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False)
    header_indices = {}
    for name, cells in sheets.items():
        index = _find_header_index(cells.head(HEADER_SEARCH_LINE_COUNT).to_numpy().tolist(), key)
        if index is not None:
            header_indices[name] = index
    if len(header_indices) != 1:
        expected = f"a {key} column" if key else "a table"
        actual = ", ".join(map(str, header_indices)) or "none"
        raise InputError(f"exactly one sheet must have {expected}; found it in {actual}")
    ((name, header_index),) = header_indices.items()
    cells = _number_rows(sheets[name])
    body = cells.iloc[header_index + 1 :]
    return body.mask(body == "").infer_objects().set_axis(list(cells.iloc[header_index]), axis=1)


def _split_lines(lines: Iterable[str], separator: str) -> list[list[str]]:
    return [next(csv.reader([line], delimiter=separator, skipinitialspace=True), []) for line in lines]


def _detect_layout(lines: Sequence[str], key: str | None) -> tuple[str, int]:
    """Return the separator and the index of the header line."""

    def count_consistent_lines(separator: str) -> int:
        """Count the lines that `separator` splits into the most common number of fields, if that is above 1."""
        field_counts = collections.Counter(len(cells) for cells in _split_lines(lines, separator) if len(cells) > 1)
        return max(field_counts.values(), default=0)

    # R's write.table separates fields by spaces, but a title has spaces too, so that separator is tried last.
    for separator in [*sorted(_SEPARATORS, key=count_consistent_lines, reverse=True), " "]:
        if not key and not count_consistent_lines(separator):
            separator = " " if lines[0].startswith('"') else ","  # R's output, or else a single column
        header_index = _find_header_index(_split_lines(lines, separator), key)
        if header_index is not None:
            return separator, header_index
    expected = f" with a {key} column, separated by commas, semicolons, tabs, bars or spaces" if key else ""
    raise InputError(f"found no header{expected}; the first line is {lines[0].strip()[:80]!r}")


def _parse_header(lines: Sequence[str], separator: str, header_index: int) -> list[str]:
    """Return the column names, with an empty name added if every row has one field more than the header."""
    header, *body = _split_lines(lines[header_index:], separator)
    rows = [row for row in body if any(row)]
    if not rows:
        return header
    complete_rows = rows[:-1] or rows  # the last sampled line may be truncated
    if all(len(row) == len(header) + 1 for row in complete_rows):
        if not any(row[-1] for row in rows):  # a trailing separator
            return [*header, ""]
        # R writes row names with no header. In an unquoted CSV file, the extra field could be a decimal comma.
        if separator != "," or lines[header_index + 1].startswith('"'):
            return ["", *header]
    if len(rows[0]) > len(header):
        raise InputError(f"line {header_index + 2}: expected {len(header)} fields, saw {len(rows[0])}")
    return header


def _parse_delimited_text(text: str, key: str | None) -> pd.DataFrame:
    first_lines = text[:_HEADER_SEARCH_CHARACTER_COUNT].split("\n")[:HEADER_SEARCH_LINE_COUNT]
    separator, header_index = _detect_layout(first_lines, key)
    header = _parse_header(first_lines, separator, header_index)
    cells = pd.read_csv(
        io.BytesIO(text.encode()),
        sep=separator,
        names=range(len(header)),
        skiprows=header_index + 1,
        dtype=str,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )
    first_line_number = header_index + 2
    line_numbers = pd.RangeIndex(first_line_number, first_line_number + len(cells), name="line")
    return cells.set_axis(line_numbers).set_axis(header, axis=1)
