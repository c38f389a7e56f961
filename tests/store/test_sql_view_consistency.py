"""A saved view returns exactly the latest release's rows or an error, after damage and during a release."""

import shutil

import duckdb
import pytest
from fsspec.implementations.local import LocalFileSystem
from helpers import CUPED, connect_duckdb, copy_fixture_store, get_latest_directory, run_dgp, run_generate, write_config
from store_helpers import DATASET_DIRECTORY, ROOT, append_to_config, assert_same_rows, from_spark

from dgp_pipeline import load
from dgp_pipeline.model.streams import ROWS_PER_PART
from dgp_pipeline.store.store import Store

MISSING_FILE = "a published file is missing"
DIALECTS = ["duckdb", pytest.param("spark", marks=pytest.mark.java)]


class SavedView:
    """The view of `CUPED`'s observed table in one engine."""

    def __init__(self, dialect, session):
        self.dialect = dialect
        self.session = session

    def create(self, *options):
        statements = run_dgp("sql", CUPED, "--dialect", self.dialect, "--prefix", "saved_", "--json", *options).json
        self.session.sql(next(statement for statement in statements if "saved_observed" in statement))

    def read(self, condition="true"):
        result = self.session.sql(f"SELECT * FROM saved_observed WHERE {condition}")
        return result.df() if self.dialect == "duckdb" else from_spark(result)

    def assert_returns(self, version_id):
        frame = self.read()
        assert set(frame["version"]) == {version_id}
        assert_same_rows(frame.drop(columns="version"), load(CUPED, version=version_id))

    def assert_raises(self, message, condition="true"):
        with pytest.raises(Exception, match=message):
            self.read(condition)


@pytest.fixture(params=DIALECTS)
def view(request):
    session = connect_duckdb() if request.param == "duckdb" else request.getfixturevalue("spark")
    return SavedView(request.param, session)


@pytest.fixture
def duckdb_view():
    return SavedView("duckdb", connect_duckdb())


def create_view_without_link(view):
    """Create the view as on S3, or on a filesystem without symbolic links."""
    (DATASET_DIRECTORY / "current").unlink()
    (DATASET_DIRECTORY / "current").write_text(get_latest_directory(ROOT, CUPED).name)
    view.create()


@pytest.mark.slow
def test_lost_last_part_of_every_seed_raises(duckdb_view):
    write_config(ROWS_PER_PART + 1, "0")
    version_id = run_generate()
    duckdb_view.create()
    assert list(duckdb_view.read(f"user_id > {ROWS_PER_PART}").seed) == [0]
    (DATASET_DIRECTORY / version_id / "observed/seed=0/part-00001.parquet").unlink()
    duckdb_view.assert_raises(MISSING_FILE)


def test_lost_manifest_raises(versions, view):
    view.create()
    (DATASET_DIRECTORY / versions.latest / "_manifests/seed=77.json").unlink()
    view.assert_raises(MISSING_FILE)


@pytest.mark.parametrize("options", [[], ["--version"]], ids=["latest", "pinned"])
@pytest.mark.parametrize("condition", ["true", "seed = 77", "seed = 77 AND y >= 0"])
def test_lost_seed_raises_under_any_filter(versions, duckdb_view, options, condition):
    duckdb_view.create(*options and [*options, versions.latest])
    shutil.rmtree(DATASET_DIRECTORY / versions.latest / "observed/seed=77")
    duckdb_view.assert_raises(MISSING_FILE, condition)


@pytest.mark.java
def test_lost_seed_raises_under_seed_filter_in_spark(versions, spark):
    view = SavedView("spark", spark)
    view.create()
    shutil.rmtree(DATASET_DIRECTORY / versions.latest / "observed/seed=77")
    view.assert_raises(MISSING_FILE, "seed = 77")


def test_lost_manifest_of_0_1_0_store_raises(duckdb_view):
    copy_fixture_store("data/store_0_1_0", ROOT)
    duckdb_view.create()
    (get_latest_directory(ROOT, CUPED) / "_manifests/seed=1.json").unlink()
    duckdb_view.assert_raises(MISSING_FILE)


def test_view_ignores_parts_beyond_part_count(versions, view):
    view.create()
    part_path = DATASET_DIRECTORY / versions.latest / "observed/seed=0/part-00000.parquet"
    shutil.copy(part_path, part_path.with_name("part-00001.parquet"))
    view.assert_returns(versions.latest)


def test_view_tracks_release_log_while_pointers_are_stale(versions, view):
    """A release writes its record, then replaces `current`, then `latest.json`."""
    view.create()
    latest_file = (DATASET_DIRECTORY / "latest.json").read_bytes()
    assert run_dgp("release", CUPED, versions.first).exit_code == 0
    (DATASET_DIRECTORY / "latest.json").write_bytes(latest_file)
    replace_current_link(versions.second)
    view.assert_returns(versions.first)


@pytest.mark.parametrize("pattern", ["_releases/000002-*", "latest.json", "_versions/*"])
def test_view_selects_same_release_as_load_after_lost_records(versions, duckdb_view, pattern):
    duckdb_view.create()
    paths = list(DATASET_DIRECTORY.glob(pattern))
    assert paths
    for path in paths:
        path.unlink()
    assert Store(str(ROOT)).open_version(CUPED).id == versions.latest
    duckdb_view.assert_returns(versions.latest)


@pytest.mark.parametrize("pattern", ["000003-*", "*"])
def test_lost_last_release_record_raises(versions, duckdb_view, pattern):
    duckdb_view.create()
    for path in (DATASET_DIRECTORY / "_releases").glob(pattern):
        path.unlink()
    duckdb_view.assert_raises("the record of the latest release is missing")


def replace_current_link(version_id):
    (DATASET_DIRECTORY / "current").unlink()
    (DATASET_DIRECTORY / "current").symlink_to(version_id)


@pytest.mark.slow
def test_release_during_scan_does_not_change_rows(versions, duckdb_view):
    write_config(2048, "0-39")  # More rows and files than DuckDB buffers.
    latest_id = run_generate()
    duckdb_view.create()
    connection = duckdb_view.session
    released_ids = []

    def release_once(seed: int) -> int:
        if not released_ids:
            released_ids.append(versions.first)
            assert run_dgp("release", CUPED, versions.first).exit_code == 0
        return seed

    connection.execute("SET threads = 1")
    connection.create_function("release_once", release_once, side_effects=True)
    rows = connection.sql("SELECT version, count(release_once(seed)) FROM saved_observed GROUP BY 1").fetchall()

    assert rows == [(latest_id, 40 * 2048)]
    duckdb_view.assert_returns(versions.first)


@pytest.mark.parametrize("listing_index", range(7))  # A query expands seven globs.
def test_release_between_listings_returns_whole_version_or_raises(versions, listing_index, tmp_path):
    """The last seed of another version appears, and that version is released, while DuckDB lists the store."""
    seed_directory = DATASET_DIRECTORY / versions.first / "observed/seed=1"
    listings = []

    class ReleasingFileSystem(LocalFileSystem):
        protocol = "releasing"

        def glob(self, path, **options):
            matches = super().glob(path.removeprefix("releasing://"), **options)
            listings.append(path)
            if len(listings) == listing_index + 1 and not seed_directory.exists():
                shutil.move("unpublished", seed_directory)
                assert run_dgp("release", CUPED, versions.first).exit_code == 0
            return matches

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("releasing://"))

    (DATASET_DIRECTORY / "current").unlink()
    (DATASET_DIRECTORY / "current").write_text(versions.latest)
    connection = connect_duckdb()
    connection.register_filesystem(ReleasingFileSystem(skip_instance_cache=True))
    statement = next(text for text in run_dgp("sql", "--json").json if f"{CUPED}_observed" in text)
    connection.execute(statement.replace(str(tmp_path), f"releasing://{tmp_path}"))
    shutil.move(seed_directory, "unpublished")
    listings.clear()

    try:
        outcome = connection.execute(f"SELECT version, count(*) FROM {CUPED}_observed GROUP BY 1").fetchall()
    except duckdb.InvalidInputException as error:
        outcome = "error" if "run dgp verify --repair" in str(error) else error

    assert seed_directory.exists()
    assert outcome in ([(versions.latest, 90)], [(versions.first, 20)], "error")


def corrupt_other_versions(version_id):
    """Overwrite every part and record of the other versions, and add copies that sort first and last."""
    for name in ("v000000000000", "vffffffffffff"):
        shutil.copytree(DATASET_DIRECTORY / version_id, DATASET_DIRECTORY / name)
    for pattern in ("v*/observed/*/*", "v*/_version.json", "_versions/*"):
        for path in DATASET_DIRECTORY.glob(pattern):
            if version_id not in str(path):
                path.write_text("corrupt")


def test_corrupt_versions_do_not_affect_view(versions, view):
    view.create()
    corrupt_other_versions(versions.latest)
    view.assert_returns(versions.latest)


def test_corrupt_versions_do_not_affect_view_without_link(versions, view):
    corrupt_other_versions(versions.latest)
    create_view_without_link(view)
    view.assert_returns(versions.latest)


@pytest.mark.parametrize("has_link", [True, False])
def test_duckdb_skips_corrupt_versions_in_any_query_after_release(versions, duckdb_view, has_link):
    if has_link:
        duckdb_view.create()
    else:
        create_view_without_link(duckdb_view)
    assert run_dgp("release", CUPED, versions.first).exit_code == 0
    corrupt_other_versions(versions.first)
    row_counts = {
        "FROM saved_observed LIMIT 3": 3,
        "FROM saved_observed ORDER BY y_pre LIMIT 3": 3,
        "FROM saved_observed WHERE seed = 1": 10,
        "SELECT count(*) FROM saved_observed GROUP BY seed": 2,
        "FROM saved_observed a JOIN saved_observed b USING (seed, user_id) WHERE a.seed = 0": 10,
        "FROM saved_observed JOIN range(100000) ON user_id = range": 20,
    }
    assert {query: len(duckdb_view.session.sql(query).fetchall()) for query in row_counts} == row_counts


def release_without_pre_period(row_count):
    write_config(row_count)
    append_to_config("parameters = { add_pre = false }")
    return run_generate()


@pytest.mark.slow
def test_view_without_link_requires_columns_of_latest_release(view):
    other_id = release_without_pre_period(10)
    write_config(10)
    latest_id = run_generate()
    shutil.copytree(DATASET_DIRECTORY / other_id, DATASET_DIRECTORY / "v000000000000")
    create_view_without_link(view)
    view.assert_returns(latest_id)

    assert run_dgp("release", CUPED, other_id).exit_code == 0
    view.assert_raises("run dgp sql again")


@pytest.mark.slow
def test_duckdb_view_with_link_tracks_columns(versions, duckdb_view):
    duckdb_view.create()
    duckdb_view.assert_returns(release_without_pre_period(10))
