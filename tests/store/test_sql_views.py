"""The views that `dgp sql` prints, in DuckDB and Spark."""

import shutil

import pytest
from helpers import (
    CUPED,
    DGP_COMMAND,
    OBS,
    assert_refused,
    connect_duckdb,
    copy_fixture_store,
    get_latest_directory,
    run_command,
    run_dgp,
    run_generate,
    write_config,
)
from store_helpers import ROOT, assert_same_rows, from_spark

from dgp_pipeline import load

# Quotes, glob characters, a Spark variable, a statement separator and a comment marker.
SPECIAL_DIRECTORY_NAME = 'it\'s a "x" `y` [z]* {a} ${b};'
SPECIAL_PREFIX = "a'b\"c; -- "


def assert_view_matches(view_frame, expected):
    """Assert that a view has the rows that `load` returned, and a `version` column with their version id."""
    assert set(view_frame["version"]) == {expected.attrs["version"]}
    assert_same_rows(view_frame.drop(columns="version"), expected)


@pytest.fixture
def special_root(store_path, tmp_path):
    """A store with special characters in its path. Seed 9 of `CUPED` has data files but no manifest."""
    table_directory = get_latest_directory(store_path, CUPED) / "observed"
    shutil.copytree(table_directory / "seed=1", table_directory / "seed=9")
    return shutil.move(store_path, tmp_path / SPECIAL_DIRECTORY_NAME)


def test_duckdb_views_read_only_published_files(special_root):
    part_path = get_latest_directory(special_root, OBS) / "oracle/seed=0/part-00000.parquet"
    shutil.copy(part_path, part_path.with_name("part-00000 copy.parquet"))
    connection = connect_duckdb()
    connection.execute(run_dgp("sql", "--root", special_root).stdout)
    assert_view_matches(connection.sql(f"FROM {OBS}_oracle").df(), load(OBS, "oracle", root=special_root))
    assert_view_matches(connection.sql(f"FROM {CUPED}_observed").df(), load(CUPED, root=special_root))


def test_duckdb_view_with_special_prefix_has_column_comments(special_root):
    connection = connect_duckdb()
    connection.execute(run_dgp("sql", CUPED, "--root", special_root, "--prefix", SPECIAL_PREFIX).stdout)
    query = "SELECT comment FROM duckdb_columns() WHERE table_name = ? AND column_name = 'd'"
    assert connection.execute(query, [SPECIAL_PREFIX + "observed"]).fetchall() == [("1 if treated.",)]


def test_sql_rejects_root_that_duckdb_would_read_as_partition(store_path, tmp_path):
    root = shutil.move(store_path, tmp_path / "y=2024")
    assert_refused(run_dgp("sql", "--root", root), "the directory y=")


def test_sql_prints_utf_8_regardless_of_console_encoding(store_path):
    assert "τ(X)" in run_command(*DGP_COMMAND, "sql", env={"PYTHONIOENCODING": "cp1252"}).stdout


def create_spark_views(spark, root):
    for statement in run_dgp("sql", "--dialect", "spark", "--root", root, "--json").json:
        spark.sql(statement)


@pytest.mark.java
def test_spark_views_read_only_published_seeds(special_root, spark):
    create_spark_views(spark, special_root)
    assert_view_matches(from_spark(spark.table(f"{OBS}_oracle")), load(OBS, "oracle", root=special_root))
    assert_view_matches(from_spark(spark.table(f"{CUPED}_observed")), load(CUPED, root=special_root))


@pytest.mark.java
def test_spark_views_have_column_comments(special_root, spark):
    create_spark_views(spark, special_root)
    comments = {row.col_name: row.comment for row in spark.sql(f"DESCRIBE {OBS}_oracle").collect()}
    assert comments["tau_link"] == "The effect on the log of a positive outcome's mean, τ(X)."


@pytest.mark.slow
@pytest.mark.parametrize("dialect", ["duckdb", pytest.param("spark", marks=pytest.mark.java)])
@pytest.mark.parametrize("initial_store", ["new", "0.1.0"])  # A 0.1.0 store has no `current` link.
def test_existing_views_track_store_changes_unless_pinned(request, dialect, initial_store):
    write_config(40)
    if initial_store == "new":
        run_generate()
    else:
        copy_fixture_store("data/store_0_1_0", ROOT)
    first_id = get_latest_directory(ROOT, CUPED).name
    session = connect_duckdb() if dialect == "duckdb" else request.getfixturevalue("spark")
    for options in (["--prefix", "latest_"], ["--prefix", "pinned_", "--version", first_id]):
        for statement in run_dgp("sql", CUPED, "--dialect", dialect, "--json", *options).json:
            session.sql(statement)

    def read_view(name):
        if dialect == "duckdb":
            return session.sql(f"FROM {name}").df()
        return from_spark(session.table(name))

    write_config(30)
    run_generate()  # a new release
    run_generate("--seeds", 7)  # a new seed in that release
    run_generate("--rows", 20)  # a trial, which the views must ignore
    assert_view_matches(read_view("latest_observed"), load(CUPED))
    assert_view_matches(read_view("pinned_observed"), load(CUPED, version=first_id))

    assert run_dgp("prune", "--keep", 1, "--yes").exit_code == 0
    assert len(read_view("latest_oracle")) == 90

    (get_latest_directory(ROOT, CUPED) / "oracle/seed=7/part-00000.parquet").unlink()
    with pytest.raises(Exception, match="a published file is missing"):
        read_view("latest_oracle")


@pytest.mark.server
def test_duckdb_view_on_s3_tracks_release_despite_corrupt_version(s3, s3_root):
    write_config(40)
    first_id = run_generate()
    connection = connect_duckdb()
    connection.register_filesystem(s3)
    connection.execute("SET autoload_known_extensions = false;" + run_dgp("sql").stdout)

    write_config(30)
    latest_id = run_generate()
    s3.pipe_file(f"{s3_root}/{CUPED}/{first_id}/oracle/seed=0/part-00000.parquet", b"corrupt")
    assert_view_matches(connection.sql(f"FROM {CUPED}_oracle").df(), load(CUPED, "oracle"))

    s3.rm_file(f"{s3_root}/{CUPED}/{latest_id}/_manifests/seed=1.json")
    with pytest.raises(Exception, match="a published file is missing"):
        connection.sql(f"FROM {CUPED}_oracle").df()


@pytest.mark.server
def test_spark_views_use_s3a_scheme(s3_root):
    write_config(40)
    run_generate()
    assert "s3a://bench/" in run_dgp("sql", "--dialect", "spark").stdout
