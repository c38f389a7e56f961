"""The SQL that selects a view's version at query time and checks that it is complete, in DuckDB and in Spark.

The last release record selects the version. Its seeds are those of `Version.list_recorded_seeds`.
"""

from dataclasses import dataclass

from dgp_pipeline.store import paths
from dgp_pipeline.store.records import VERSION_ID_PATTERN, TableInfo
from dgp_pipeline.store.release_log import LATEST_FILE
from dgp_pipeline.store.version import Version

ALL_VERSIONS_GLOB = "v" + "[0-9a-f]" * 12

# These match the end of a path, or the last occurrence in it, because the root may contain similar text.
_SEED_REGEX = "seed=([0-9]+)(.part-[0-9]+[.]parquet|[.]json)$"
_VERSION_REGEX = f"^.*({VERSION_ID_PATTERN})"
_PART_INDEX_REGEX = "([0-9]+)[.]parquet$"
_RELEASE_NUMBER_REGEX = f"([0-9]+)-{VERSION_ID_PATTERN}[.]json$"

_MISSING_FILE_MESSAGE = "a published file is missing or corrupt; run dgp verify --repair"
_MISSING_RELEASE_MESSAGE = "the record of the latest release is missing; retry, or run dgp verify --repair"
_CHANGED_COLUMNS_MESSAGE = "the view does not match the columns of the latest release; run dgp sql again"


@dataclass(frozen=True)
class Dialect:
    """The expressions that differ between engines, as templates for `str.format`."""

    json_value: str  # the text at JSON path {0} in `content`, or NULL if `content` is not valid JSON
    column_signature: str  # the result of `format_column_signature` for {0}, a JSON array of `ColumnInfo`
    explode: str  # a row for each element of the array {0}
    sequence: str  # the array of the integers from {0} to {1}, inclusive
    collect: str  # the aggregate of {0} into an array
    error: str  # raises an error with the message {0}


DUCKDB = Dialect(
    json_value="try(json_extract_string(content, '{0}'))",
    column_signature="array_to_string([(c->>'name') || ' ' || (c->>'type') FOR c IN json_extract({0}, '$[*]')], ',')",
    explode="unnest({0})",
    sequence="generate_series({0}, {1})",
    collect="list({0})",
    error="error({0})",
)
SPARK = Dialect(
    json_value="get_json_object(content, '{0}')",
    column_signature=(
        "array_join(transform(from_json({0}, 'array<struct<name string, type string>>'), "
        "c -> c.name || ' ' || c.type), ',')"
    ),
    explode="explode({0})",
    sequence="sequence({0}, {1})",
    collect="collect_list({0})",
    error="raise_error({0})",
)


def quote_text(text: str, quote: str = "'") -> str:
    """Return a string literal or, with the dialect's identifier `quote`, a quoted identifier."""
    return quote + text.replace(quote, quote * 2) + quote


def format_column_signature(table: TableInfo) -> str:
    return ",".join(f"{column.name} {column.type}" for column in table.columns)


def build_stored_signature(dialect: Dialect, table_name: str) -> str:
    """Return an expression for a table's column signature, where `content` is a version's metadata."""
    return dialect.column_signature.format(dialect.json_value.format(f"$.tables.{table_name}.columns"))


def list_record_globs(version: Version, is_pinned: bool) -> list[str]:
    """Return the globs of the files whose content the query needs, relative to the dataset's directory."""
    versions_glob = version.id if is_pinned else ALL_VERSIONS_GLOB
    globs = [f"{paths.LEDGERS_DIRECTORY}/{versions_glob}.json", f"{versions_glob}/{paths.METADATA_FILE}"]
    if not is_pinned:
        globs.append(LATEST_FILE)
    if version.read_ledger() is None:  # Release 0.1.0 listed the seeds here. A later write or release adds a ledger.
        globs.append(f"{version.id}/{paths.DATA_PACKAGE_FILE}")
    return globs


def build_release_query(
    dialect: Dialect, entries_query: str, table_name: str, pinned_id: str | None, expected_signature: str
) -> str:
    """Return a query for one row that describes the files to read. It raises an error unless they all exist.

    `entries_query` selects the `path` and `content` of the files of `list_record_globs`, and the `path` of the release
    records, the manifests and the table's parts. It is evaluated once, so that every step sees the same state.
    """
    get_json = dialect.json_value.format
    seed_ranges = f"split(coalesce(CASE WHEN NOT is_metadata THEN {get_json('$.seeds')} END, ''), ',')"
    seeds = dialect.sequence.format(
        f"coalesce({_extract_integer('seed_range', '([0-9]+)')}, path_seed)",
        f"coalesce({_extract_integer('seed_range', '([0-9]+)[^0-9]*$')}, path_seed)",
    )
    missing_file_error = dialect.error.format(quote_text(_MISSING_FILE_MESSAGE))
    missing_release_error = dialect.error.format(quote_text(_MISSING_RELEASE_MESSAGE))
    changed_columns_error = dialect.error.format(quote_text(_CHANGED_COLUMNS_MESSAGE))
    selection = f"version = '{pinned_id}'" if pinned_id else "release_number IS NOT NULL"

    # An entry that belongs to no seed gets seed -1. The version in latest.json ranks just below the release number in
    # its ledger, so it is selected only without that record. That is valid in a 0.1.0 store, which has no numbers.
    # Otherwise the record is lost or newer than the listing, which may then lack some of the version's files too.
    return f"""WITH entries AS (
  SELECT path, content, path LIKE '%{LATEST_FILE}' AS is_pointer, path LIKE '%{paths.METADATA_FILE}' AS is_metadata
  FROM ({entries_query})),
parsed AS (
  SELECT path, is_pointer,
    CASE WHEN is_pointer THEN {get_json("$.version")} ELSE regexp_extract(path, '{_VERSION_REGEX}', 1) END AS version,
    coalesce({_extract_integer("path", _SEED_REGEX)}, -1) AS path_seed,
    {_extract_integer("path", _PART_INDEX_REGEX)} AS part_index,
    {_extract_integer("path", _RELEASE_NUMBER_REGEX)} AS record_number,
    try_cast({get_json("$.release.number")} AS INT) AS backup_number,
    CASE WHEN is_metadata THEN try_cast({get_json("$.parts")} AS INT) END AS parts,
    CASE WHEN is_metadata THEN {build_stored_signature(dialect, table_name)} END AS signature,
    {dialect.explode.format(seed_ranges)} AS seed_range
  FROM entries),
expanded AS (SELECT *, {dialect.explode.format(seeds)} AS seed FROM parsed),
by_seed AS (
  SELECT version, seed, bool_or(seed >= 0 AND part_index IS NULL) AS is_published,
    bool_or(path_seed >= 0 AND part_index IS NULL) AS has_manifest, count_if(part_index < part_count) AS file_count,
    min(CASE WHEN part_index >= 0 THEN path END) AS first_path,
    max(CASE WHEN part_index >= 0 THEN path END) AS last_path,
    max(part_count) AS part_count, max(signature) AS signature, bool_or(is_pointer) AS has_pointer,
    max(record_number) AS record_number, max(backup_number) AS backup_number
  FROM (SELECT *, max(parts) OVER (PARTITION BY version) AS part_count FROM expanded) GROUP BY version, seed),
by_version AS (
  SELECT version, min(first_path) AS first_path, max(last_path) AS last_path, max(signature) AS signature,
    max(part_count) AS part_count, {dialect.collect.format("seed")} FILTER (WHERE is_published) AS seeds,
    bool_and(coalesce(has_manifest AND file_count = part_count, false)) FILTER (WHERE is_published) AS is_complete,
    greatest(max(record_number), CASE WHEN bool_or(has_pointer) THEN coalesce(max(backup_number), 0) - 0.5 END)
      AS release_number,
    max(backup_number) > coalesce(max(record_number), 0) AND bool_or(has_pointer) AS lacks_record
  FROM by_seed GROUP BY version)
SELECT max(version) AS version, max(seeds) AS seeds, max(first_path) AS first_path, max(last_path) AS last_path,
  printf('part-%05d.parquet', max(part_count) - 1) AS last_name
FROM (SELECT * FROM by_version WHERE version IS NOT NULL AND {selection}
  ORDER BY release_number DESC, version DESC LIMIT 1)
HAVING CASE WHEN bool_or(lacks_record) THEN {missing_release_error}
  WHEN bool_and(is_complete) IS NOT TRUE THEN {missing_file_error}
  WHEN max(signature) IS DISTINCT FROM {expected_signature} THEN {changed_columns_error}
  ELSE true END"""


def _extract_integer(column: str, regex: str) -> str:
    """Return an expression for the first group of `regex` in `column` as an integer, or NULL without a match."""
    return f"try_cast(regexp_extract({column}, '{regex}', 1) AS INT)"
