"""Verification and repair of a store, through `dgp verify`."""

import shutil

import pytest
from helpers import CUPED, assert_refused, get_latest_directory, hash_files, replace_in_file, run_dgp, stat_files

from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26

ORACLE_FILE = "oracle/seed=0/part-00000.parquet"


def run_verify(*options):
    """Return each reported problem as (state, path in its version's or dataset's directory, whether repaired)."""
    result = run_dgp("verify", "--json", *options)
    assert result.exit_code == (0 if result.json["ok"] else 1)
    problems = set()
    for problem in result.json["problems"]:
        path_in_store = problem["path"].split("/data/")[1]
        problems.add((problem["state"], path_in_store.split("/", 2)[-1], problem["repaired"]))
    return problems


def corrupt_file(path):
    """Flip one bit, which keeps the file's size."""
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.fixture
def version_directory(store_path):
    return get_latest_directory(store_path, CUPED)


def test_intact_store_has_no_problems(store_path):
    assert run_verify() == set()


def test_empty_store_is_refused():
    assert_refused(run_dgp("verify", "--root", "nowhere"), "no dataset")


def test_summary_counts_files_and_problems(version_directory):
    corrupt_file(version_directory / ORACLE_FILE)
    assert run_dgp("verify", CUPED).stdout.splitlines() == [
        f"damaged: {version_directory / ORACLE_FILE}",
        "Checked 21 files; found 1 problem.",
    ]


def test_repair_restores_identical_bytes_and_leaves_intact_files_untouched(store_path, version_directory):
    original_hashes = hash_files(store_path)
    corrupt_file(version_directory / ORACLE_FILE)
    shutil.rmtree(version_directory / "y_pre/seed=0")
    (version_directory / "_manifests/seed=1.json").write_text("{")
    (version_directory / "_manifests/seed=2.json").unlink()
    (version_directory / "_version.json").unlink()
    intact_file_stats = stat_files(version_directory, "observed/*/*")
    expected_problems = {
        ("damaged", ORACLE_FILE),
        ("missing", "y_pre/seed=0/part-00000.parquet"),
        ("damaged", "_manifests/seed=1.json"),
        ("missing", "_manifests/seed=2.json"),
        ("missing", "_version.json"),
    }

    assert run_verify() == {(state, path, False) for state, path in expected_problems}
    assert run_verify("--repair") == {(state, path, True) for state, path in expected_problems}
    assert hash_files(store_path) == original_hashes
    assert stat_files(version_directory, "observed/*/*") == intact_file_stats


@pytest.mark.parametrize(
    "file_name", ["scorecard.parquet", "scorecard_estimates.parquet", "data_card.png", "datapackage.json"]
)
def test_corrupt_report_is_repaired(store_path, version_directory, file_name):
    original_hashes = hash_files(store_path)
    corrupt_file(version_directory / file_name)
    assert run_verify("--repair") == {("damaged", file_name, True)}
    assert hash_files(store_path) == original_hashes


def test_edited_or_misplaced_records_are_repaired(store_path, version_directory):
    original_hashes = hash_files(store_path)
    replace_in_file(version_directory / "_version.json", '"value": 0.0085', '"value": 0.1085')
    shutil.copy(version_directory / "_manifests/seed=0.json", version_directory / "_manifests/seed=1.json")
    replace_in_file(version_directory / "_manifests/seed=2.json", '"format": 1', '"format": 3')
    assert run_dgp("sql", CUPED).exit_code == 1

    corrupt_paths = ("_version.json", "_manifests/seed=1.json", "_manifests/seed=2.json")
    assert run_verify("--repair") == {("damaged", path, True) for path in corrupt_paths}
    assert hash_files(store_path) == original_hashes


def test_foreign_files_are_reported_and_kept(version_directory):
    (version_directory / "observed/.DS_Store").write_text("file manager metadata, which is not reported")
    (version_directory / "observed/notes.txt").write_text("user data")
    shutil.copytree(version_directory / "observed/seed=0", version_directory / "observed/seed=9")
    expected = {("foreign", "observed/notes.txt", False), ("foreign", "observed/seed=9/part-00000.parquet", False)}
    assert run_verify("--repair") == expected
    assert run_verify() == expected


def test_repair_fails_when_code_generates_another_version(store_path, version_directory, monkeypatch):
    corrupt_file(version_directory / ORACLE_FILE)
    original_hashes = hash_files(store_path)
    monkeypatch.setattr(CupedBinary26, "revision", 2)
    result = run_dgp("verify", "--repair")
    assert result.exit_code == 1
    assert "no longer generates that version" in result.stderr
    assert hash_files(store_path) == original_hashes
