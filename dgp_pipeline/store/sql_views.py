"""DuckDB and Spark statements that create a view for each table, with column comments.

A view resolves its version and its published seeds at query time, so it stays valid after new seeds and releases.
Neither engine can compute a path at query time, so a view lists every version's directory and filters the files.
It never reads rows through `current`, because a release can replace that link between two files.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from dgp_pipeline.errors import InputError
from dgp_pipeline.store.data_package import SEED_DESCRIPTION
from dgp_pipeline.store.parquet import read_parquet_labels
from dgp_pipeline.store.paths import MANIFESTS_DIRECTORY, METADATA_FILE, RELEASES_DIRECTORY
from dgp_pipeline.store.records import VERSION_ID_PATTERN, TableInfo, VersionMetadata
from dgp_pipeline.store.release_log import CURRENT_LINK
from dgp_pipeline.store.sql_release import (
    ALL_VERSIONS_GLOB,
    DUCKDB,
    SPARK,
    build_release_query,
    build_stored_signature,
    format_column_signature,
    list_record_globs,
    quote_text,
)
from dgp_pipeline.store.version import Version, read_or_none


@dataclass(frozen=True)
class ViewOptions:
    version: Version
    pinned: bool  # whether the views always read `version`, rather than the latest release
    prefix: str  # prepended to a table's name to form the view's name

    @property
    def pinned_id(self) -> str | None:
        return self.version.id if self.pinned else None

    @property
    def dataset_url(self) -> str:
        return self.version.filesystem.get_url(self.version.dataset)

    @cached_property
    def metadata(self) -> VersionMetadata:
        return self.version.read_metadata()

    @cached_property
    def record_globs(self) -> list[str]:
        return list_record_globs(self.version, self.pinned)

    @cached_property
    def has_schema_link(self) -> bool:
        """Whether `current` can supply the first file of a scan, from which both engines infer the columns."""
        return not self.pinned and bool(self.version.filesystem.read_link(f"{self.version.dataset}/{CURRENT_LINK}"))


def _build_column_comments(table: TableInfo) -> dict[str, str]:
    """Return the comment for each column of the table, and for the two columns that its view adds."""
    comments = {column.name: column.description for column in table.columns}
    return comments | {"seed": SEED_DESCRIPTION, "version": "The version that the row is from."}


# DuckDB

_DUCKDB_TYPES = {"double": "DOUBLE", "int32": "INTEGER", "int64": "BIGINT", "string": "VARCHAR"}


def build_duckdb_statements(options: ViewOptions) -> Iterator[str]:
    for table_name, table in options.metadata.tables.items():
        comments = _build_column_comments(table)
        for column_name in comments:
            _reject_partition_directory(options.dataset_url, column_name)
        view_name = quote_text(options.prefix + table_name, '"')
        yield f"CREATE OR REPLACE VIEW {view_name} AS\n{_build_duckdb_query(options, table_name, table)}"
        yield f"COMMENT ON VIEW {view_name} IS {quote_text(table.description)}"
        for column_name, comment in comments.items():
            quoted_column = quote_text(column_name, '"')
            yield f"COMMENT ON COLUMN {view_name}.{quoted_column} IS {quote_text(comment)}"


def _build_duckdb_query(options: ViewOptions, table_name: str, table: TableInfo) -> str:
    escaped_url = re.sub(r"[*?\[]", r"[\g<0>]", options.dataset_url)  # Escape glob characters.

    def format_globs(*globs: str) -> str:
        return "[" + ", ".join(quote_text(f"{escaped_url}/{glob}") for glob in globs) + "]"

    versions_glob = options.pinned_id or ALL_VERSIONS_GLOB
    parts_glob = f"{versions_glob}/{table_name}/seed=*/part-{'[0-9]' * 5}.parquet"
    if options.has_schema_link:
        schema_glob = f"{CURRENT_LINK}/{table_name}/seed=*/part-00000.parquet"
        source = format_globs(schema_glob, parts_glob)
        columns_query = f"FROM read_parquet({format_globs(schema_glob)}, hive_partitioning = false)"
        linked_metadata = format_globs(f"{CURRENT_LINK}/{METADATA_FILE}")
        signature = f"(SELECT {build_stored_signature(DUCKDB, table_name)} FROM read_text({linked_metadata}))"
    else:
        source = f"{format_globs(parts_glob)}, schema = {_format_duckdb_schema(table)}"
        columns_query = "SELECT " + ", ".join(
            f"NULL::{_DUCKDB_TYPES[column.type]} AS {quote_text(column.name, '"')}" for column in table.columns
        )
        signature = quote_text(format_column_signature(table))

    # One call for each glob, because DuckDB expands only the start of a list when it binds the query.
    file_globs = [f"{RELEASES_DIRECTORY}/*.json", f"{versions_glob}/{MANIFESTS_DIRECTORY}/seed=*.json", parts_glob]
    entries_query = "\n  UNION ALL ".join(
        [
            f"SELECT filename AS path, content FROM read_text({format_globs(*options.record_globs)})",
            *(f"SELECT file, NULL FROM glob({format_globs(glob)})" for glob in file_globs),
        ]
    )
    release_query = build_release_query(DUCKDB, entries_query, table_name, options.pinned_id, signature)

    # The first branch returns no rows. It makes DuckDB list the records before the files to scan, which are written
    # first, and evaluate `release` even if a filter on `seed` eliminates the scan.
    # DuckDB skips the files outside a range of `filename` without opening them, but not for an IN or a regex.
    return f"""WITH release AS MATERIALIZED ({release_query})
SELECT any_value(COLUMNS(*))
FROM (({columns_query} LIMIT 0) UNION ALL BY NAME SELECT seeds[1] AS seed, version FROM release)
HAVING max(version) = ''
UNION ALL SELECT *, (SELECT version FROM release) AS version
FROM read_parquet({source}, hive_partitioning = true, hive_types = {{'seed': INTEGER}})
WHERE filename >= (SELECT first_path FROM release) AND filename <= (SELECT last_path FROM release)
  AND seed IN (SELECT unnest(seeds) FROM release) AND parse_filename(filename) <= (SELECT last_name FROM release)"""


def _format_duckdb_schema(table: TableInfo) -> str:
    """Return the `schema` argument of `read_parquet`, without which DuckDB opens a file of an arbitrary version."""
    entries = []
    for column in table.columns:
        name = quote_text(column.name)
        entries.append(f"{name}: {{name: {name}, type: '{_DUCKDB_TYPES[column.type]}', default_value: NULL}}")
    return "MAP {" + ", ".join(entries) + "}"


def _reject_partition_directory(dataset_url: str, column_name: str) -> None:
    """Raise InputError if DuckDB would take a directory in the URL as a Hive partition, and overwrite the column."""
    if f"/{column_name}=" in dataset_url.lower():
        raise InputError(
            f"DuckDB would read the directory {column_name}=… in {dataset_url} as the value of column {column_name}; "
            "rename the directory"
        )


# Spark


def build_spark_statements(options: ViewOptions) -> Iterator[str]:
    for table_name, table in options.metadata.tables.items():
        view_name = quote_text(options.prefix + table_name, "`")
        column_definitions = ",\n".join(
            f"  {quote_text(column_name, '`')} COMMENT {_quote_spark_string(comment)}"
            for column_name, comment in _build_column_comments(table).items()
        )
        yield (
            f"CREATE OR REPLACE VIEW {view_name} (\n"
            f"{column_definitions}\n"
            f") COMMENT {_quote_spark_string(table.description)} AS\n"
            f"{_build_spark_query(options, table_name, table)}"
        )


def _build_spark_query(options: ViewOptions, table_name: str, table: TableInfo) -> str:
    dataset_url = re.sub("^s3://", "s3a://", options.dataset_url)
    escaped_url = re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", dataset_url)  # Escape glob characters.
    dataset_directory = quote_text(escaped_url, "`")
    records_glob = quote_text(escaped_url + "/{" + ",".join(options.record_globs) + "}", "`")

    versions_pattern = options.pinned_id or VERSION_ID_PATTERN
    table_patterns = [table_name, "seed=[0-9]+", "part-[0-9]{5}[.]parquet"]
    record_patterns = [RELEASES_DIRECTORY, "[0-9]+-v.*[.]json", MANIFESTS_DIRECTORY, "seed=[0-9]+[.]json"]
    entries_query = (
        f"SELECT path, CAST(content AS STRING) AS content FROM binaryFile.{records_glob}\n"
        f"    WITH ({_format_spark_name_filter('.*')})\n"
        f"  UNION ALL SELECT path, NULL FROM binaryFile.{dataset_directory} WITH (recursiveFileLookup = true,\n"
        f"    {_format_spark_name_filter(versions_pattern, *record_patterns, *table_patterns)})"
    )

    signature = _quote_spark_string(format_column_signature(table))
    if options.has_schema_link:
        versions_pattern += f"|{CURRENT_LINK}"
    elif not options.pinned and (excluded_ids := "|".join(_find_unusable_versions(options, table_name, table))):
        versions_pattern = f"(?!{excluded_ids}){versions_pattern}"
        signature = f"CASE WHEN max(version) NOT RLIKE '{excluded_ids}' THEN {signature} END"
    release_query = build_release_query(SPARK, entries_query, table_name, options.pinned_id, signature)

    # Spark evaluates identical subqueries once. It skips files by a constant path, and whole scans by a condition on
    # `seed`, so the first branch reads the version that is the latest now without opening a file of any other.
    release = "(SELECT struct(version, seeds, last_name) FROM release)"
    version_id = options.version.id
    columns = ", ".join(quote_text(column.name, "`") for column in table.columns)
    path_version = "substring_index(substring_index(_metadata.file_path, '/', -4), '/', 1)"
    row_filter = f"array_contains({release}.seeds, seed) AND _metadata.file_name <= {release}.last_name"
    query = f"""WITH release AS ({release_query}),
parts AS (SELECT *, _metadata FROM parquet.{dataset_directory}
  WITH (ignoreInvalidPartitionPaths = true, {_format_spark_name_filter(versions_pattern, *table_patterns)}))
SELECT {columns}, seed, '{version_id}' AS version FROM parts
WHERE {path_version} = '{version_id}' AND {row_filter}
  AND seed >= CASE WHEN {release}.version = '{version_id}' THEN 0 END"""
    if options.pinned:
        return query
    return f"""{query}
UNION ALL SELECT {columns}, seed, {path_version} AS version FROM parts
WHERE {path_version} NOT IN ('{version_id}', '{CURRENT_LINK}') AND {row_filter}
  AND seed >= CASE WHEN {release}.version != '{version_id}' THEN 0 END AND {path_version} = {release}.version"""


def _format_spark_name_filter(*patterns: str) -> str:
    """Return the option that lists only the files and directories whose name matches one of `patterns`.

    It replaces the default, which ignores names that start with an underscore.
    """
    return f"ignoredPathSegmentRegex = '^(?!({'|'.join(patterns)})$)'"


def _find_unusable_versions(options: ViewOptions, table_name: str, table: TableInfo) -> Iterator[str]:
    """Yield the ids of the versions to exclude, so that the first file by path is intact and has `table`'s columns."""
    filesystem = options.version.filesystem
    dataset = options.version.dataset
    for name in sorted(filesystem.list_names(dataset)):
        if not re.fullmatch(VERSION_ID_PATTERN, name) or name >= options.version.id:
            continue
        version = Version(filesystem, dataset, name)
        seed_directories = filesystem.list_names(version.get_path(table_name))
        if not seed_directories:
            continue
        metadata = read_or_none(version.read_metadata)
        stored_table = metadata.tables.get(table_name) if metadata else None
        if stored_table and format_column_signature(stored_table) == format_column_signature(table):
            first_part = read_or_none(version.read_file, f"{table_name}/{min(seed_directories)}/part-00000.parquet")
            if first_part and read_parquet_labels(first_part):
                return
        yield name


def _quote_spark_string(text: str) -> str:
    # Escape "{" too, because Spark substitutes ${name} anywhere in a statement before parsing it.
    return "'" + re.sub(r"['\\{]", r"\\\g<0>", text) + "'"


DIALECTS = {"duckdb": build_duckdb_statements, "spark": build_spark_statements}
