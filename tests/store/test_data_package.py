"""The Frictionless library reads and exports a version's data package, and `dgp verify` checks it."""

import contextlib
import json
import sqlite3

import frictionless
import pytest
from helpers import CUPED, copy_fixture_store, get_latest_directory, hash_files, run_dgp, run_generate, write_config
from store_helpers import ROOT, assert_repair_succeeds

from dgp_pipeline import load
from dgp_pipeline.model.streams import ROWS_PER_PART
from dgp_pipeline.store.commit import commit_index
from dgp_pipeline.store.data_package import build_data_package
from dgp_pipeline.store.staging import Staging, open_staging
from dgp_pipeline.store.store import Store


def get_package_path(dataset=CUPED):
    return get_latest_directory(ROOT, dataset) / "datapackage.json"


def assert_zip_export_has_all_rows(dataset, column):
    frictionless.Package(str(get_package_path(dataset))).publish("export.zip")
    resources = frictionless.Package("export.zip").resources
    rows = [row for resource in resources if resource.name.startswith("observed-seed") for row in resource.read_rows()]
    assert [float(row[column]) for row in rows] == list(load(dataset)[column])


def assert_package_lists_all_data_files():
    directory = get_package_path().parent
    resources = json.loads(get_package_path().read_bytes())["resources"]
    listed_paths = [directory / resource["path"] for resource in resources]
    assert sorted(listed_paths) == sorted(directory.glob("*/seed=*/*.parquet"))


def test_zip_export_has_all_rows(versions):
    assert_zip_export_has_all_rows(CUPED, "y_pre")


@pytest.mark.slow
def test_package_is_valid_and_exports_to_sqlite(versions):
    package = frictionless.Package(str(get_package_path()))
    report = package.validate()
    assert report.valid, report.flatten(["message"])

    package.publish("sqlite:///export.db")

    with contextlib.closing(sqlite3.connect("export.db")) as connection:
        rows = connection.execute('SELECT y_pre FROM "observed-seed-77-part-0" ORDER BY user_id').fetchall()
    assert [value for (value,) in rows] == pytest.approx(list(load(CUPED, seeds=77).y_pre))


@pytest.mark.slow
def test_package_lists_every_part():
    write_config(ROWS_PER_PART + 1, "0")
    run_generate()
    assert_package_lists_all_data_files()


def test_package_lists_concurrently_published_seed(versions, monkeypatch):
    write_atomic = Staging.write_atomic

    def publish_seed_then_write(self, path, data):
        monkeypatch.setattr(Staging, "write_atomic", write_atomic)
        run_generate("--seeds", 9)
        write_atomic(self, path, data)

    get_package_path().unlink()
    monkeypatch.setattr(Staging, "write_atomic", publish_seed_then_write)
    with open_staging(Store(str(ROOT.absolute())).open_version(CUPED)) as staging:
        commit_index(staging)

    assert 9 in set(load(CUPED).seed)
    assert_package_lists_all_data_files()


def test_repair_adds_seed_that_package_omits(versions):
    expected_package = get_package_path().read_bytes()
    version = Store(str(ROOT.absolute())).open_version(CUPED)
    get_package_path().write_bytes(build_data_package(CUPED, version.read_metadata(), seeds=[0, 1]))
    assert run_dgp("verify").exit_code == 1

    assert_repair_succeeds()

    assert get_package_path().read_bytes() == expected_package


@pytest.mark.parametrize("fixture_name", ["store_0_1_0", "store_0_2_0"])
def test_package_of_earlier_release_remains_valid(fixture_name):
    copy_fixture_store(f"data/{fixture_name}", ROOT)
    expected_hashes = hash_files(ROOT, "*/v*/datapackage.json")
    assert run_dgp("verify").exit_code == 0
    assert hash_files(ROOT, "*/v*/datapackage.json") == expected_hashes


def test_repair_upgrades_deleted_0_2_0_package():
    copy_fixture_store("data/store_0_2_0", ROOT)
    get_package_path("panel_rollout").unlink()
    assert run_dgp("verify", "panel_rollout", "--repair").exit_code == 0
    assert_zip_export_has_all_rows("panel_rollout", "y")
