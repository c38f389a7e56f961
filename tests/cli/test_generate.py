"""`dgp generate`, and the files that it writes to the store."""

import dataclasses
import hashlib
import json
import re

import pandas as pd
import pyarrow.parquet as pq
import pytest
from helpers import CUPED, OBS, assert_refused, get_latest_directory, hash_files, replace_in_file, run_dgp, stat_files

from dgp_pipeline import generate, load
from dgp_pipeline.model.streams import ROWS_PER_PART
from dgp_pipeline.pipeline import parts

for_core_datasets = pytest.mark.parametrize("dataset_name", [CUPED, OBS])

# Every file of both core datasets, and none of the Dagster instance.
DATASET_FILES_PATTERN = "[co]*/**/*"
DATA_FILES_PATTERN = "*/v*/*/seed=*/*"
TWO_PART_ROW_COUNT = ROWS_PER_PART + 7
SUMMARY_KEYS = [
    "dataset",
    "version",
    "latest",
    "seeds",
    "made",
    "failed",
    "treated_share",
    "control_correlation",
    "true_ate",
    "true_effects",
    "checks_passed",
    "checks_with_too_few_rows",
    "path",
]


def read_manifest(version_directory, seed):
    return json.loads((version_directory / f"_manifests/seed={seed}.json").read_text())


@for_core_datasets
def test_stored_tables_equal_the_generated_frame(store_path, dataset_name):
    frame = generate(dataset_name, seed=1)
    tables = json.loads((get_latest_directory(store_path, dataset_name) / "_version.json").read_text())["tables"]
    assert ("y_pre" in tables) == (dataset_name == CUPED)
    stored_columns = set()
    for table in tables:
        stored = load(dataset_name, table, seeds=1).drop(columns=["seed", "plan_tier", "region"], errors="ignore")
        pd.testing.assert_frame_equal(stored, frame[list(stored)], check_exact=True)
        stored_columns |= set(stored)
    assert stored_columns == set(frame)


@for_core_datasets
def test_observed_table_has_no_oracle_column(generated_store_path, dataset_name):
    frame = generate(dataset_name, n=10)
    observed = load(dataset_name, root=generated_store_path)
    assert list(observed) == [*frame.columns.drop(frame.attrs["oracle"]), "seed"]


@for_core_datasets
def test_manifest_has_the_sample_effects_and_check_values(store_path, dataset_name):
    manifest = read_manifest(get_latest_directory(store_path, dataset_name), seed=2)
    frame = generate(dataset_name, seed=2)
    expected_effects = {"ate": frame.cate.mean(), "att": frame.cate[frame.d == 1].mean()}
    assert manifest["effects"]["sample"] == pytest.approx(expected_effects)
    check_values = {check["name"]: check["value"] for check in manifest["checks"]}
    assert check_values["treatment_rate"] == frame.d.mean()
    if dataset_name == CUPED:
        assert check_values["control_correlation"] == pytest.approx(frame.y[frame.d == 0].corr(frame.y_pre))


@for_core_datasets
def test_manifest_has_the_size_hash_and_row_count_of_each_file(generated_store_path, dataset_name):
    version_directory = get_latest_directory(generated_store_path, dataset_name)
    file_records = read_manifest(version_directory, seed=2)["files"]
    assert {record["path"] for record in file_records} == set(hash_files(version_directory, "*/seed=2/*"))
    for record in file_records:
        path = version_directory / record["path"]
        content = path.read_bytes()
        assert record["bytes"] == len(content)
        assert record["sha256"] == hashlib.sha256(content).hexdigest()
        assert record["rows"] == pq.read_metadata(path).num_rows


@for_core_datasets
def test_parquet_files_identify_their_seed_and_use_portable_encodings(generated_store_path, dataset_name):
    version_directory = get_latest_directory(generated_store_path, dataset_name)
    for record in read_manifest(version_directory, seed=2)["files"]:
        footer = pq.read_metadata(version_directory / record["path"])
        assert footer.metadata[b"dgp.dataset"].decode() == dataset_name
        assert footer.metadata[b"dgp.version"].decode() == version_directory.name
        assert footer.metadata[b"dgp.seed"] == b"2"
        assert "seed" not in footer.schema.names
        for index in range(footer.num_columns):
            column = footer.row_group(0).column(index)
            assert column.compression == "SNAPPY"
            assert column.is_stats_set
            assert set(column.encodings) <= {"PLAIN", "RLE", "RLE_DICTIONARY"}


@pytest.fixture(scope="module")
def two_part_versions(tmp_path_factory):
    """The directory of a version with one seed of two parts, by the number of threads that generated it."""
    version_directories = {}
    for thread_count in (1, 3):
        root = tmp_path_factory.mktemp("two_parts")
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("DGP_THREADS", str(thread_count))
            result = run_dgp("generate", CUPED, "--seeds", 5, "--rows", TWO_PART_ROW_COUNT, "--root", root, "--json")
        version_directories[thread_count] = root / CUPED / result.json[0]["version"]
    return version_directories


def test_thread_count_does_not_change_the_stored_files(two_part_versions):
    assert hash_files(two_part_versions[1].parents[1]) == hash_files(two_part_versions[3].parents[1])


def test_seed_of_two_parts_equals_the_generated_frame(two_part_versions):
    directory = two_part_versions[3]
    stored = load(CUPED, version=directory.name, root=directory.parents[1]).drop(columns="seed")
    expected = generate(CUPED, TWO_PART_ROW_COUNT, seed=5, include_oracle=False)
    pd.testing.assert_frame_equal(stored, expected, check_exact=True)


def test_score_states_that_it_uses_only_the_first_part(two_part_versions):
    directory = two_part_versions[3]
    result = run_dgp("score", CUPED, "--version", directory.name, "--root", directory.parents[1])
    assert "the first 262,144 of each seed's 262,151 rows" in result.stderr


def test_second_run_prints_the_summary_and_writes_nothing(store_path):
    original_stats = stat_files(store_path, DATASET_FILES_PATTERN)
    result = run_dgp("generate")
    assert result.exit_code == 0
    version = get_latest_directory(store_path, CUPED).name
    assert re.search(rf"{CUPED} +{version} +0-2 +0\.\d+ +0\.6\d+ +ate 0\.00855\d, att \S+ +\d+", result.stdout)
    assert stat_files(store_path, DATASET_FILES_PATTERN) == original_stats


def test_only_missing_seeds_are_generated(store_path):
    original_stats = stat_files(store_path, DATA_FILES_PATTERN)
    (summary,) = run_dgp("generate", CUPED, "--seeds", "2147483647,1-3", "--json").json
    assert list(summary) == SUMMARY_KEYS
    assert summary["made"] == [2147483647, 3]
    assert original_stats.items() < stat_files(store_path, DATA_FILES_PATTERN).items()
    assert set(pd.read_parquet(get_latest_directory(store_path, CUPED) / "scorecard.parquet").seeds) == {5}


def test_trial_does_not_become_the_latest_release(store_path):
    release_directory = get_latest_directory(store_path, CUPED)
    original_stats = stat_files(release_directory)
    (trial,) = run_dgp("generate", CUPED, "--set", "add_pre=false", "--json").json
    assert trial["seeds"] == [0, 1, 2]
    assert trial["latest"] is False
    assert "y_pre" not in load(CUPED, version=trial["version"])
    assert get_latest_directory(store_path, CUPED) == release_directory
    assert stat_files(release_directory) == original_stats


def test_configured_version_is_released_once_it_has_all_its_seeds(store_path, tmp_path):
    first_directory = get_latest_directory(store_path, CUPED)
    original_stats = stat_files(first_directory)

    replace_in_file(tmp_path / "dgp.toml", "rows = 2000", "rows = 1")
    assert run_dgp("generate", CUPED, "--seeds", "0-1").exit_code == 0
    assert get_latest_directory(store_path, CUPED) == first_directory
    assert run_dgp("generate", CUPED).exit_code == 0
    assert len(load(CUPED)) == 3
    assert len(load(CUPED, version=first_directory.name)) == 6000

    replace_in_file(tmp_path / "dgp.toml", "rows = 1", "rows = 2000")
    assert run_dgp("generate", CUPED).exit_code == 0
    assert get_latest_directory(store_path, CUPED) == first_directory
    assert stat_files(first_directory) == original_stats


def test_failed_seeds_are_reported_and_retried_without_blocking_others(store_path, monkeypatch):
    make_valid_part = parts.make_part

    def make_faulty_part(dataset, seed, index):
        part = make_valid_part(dataset, seed, index)
        if seed == 5:
            raise ZeroDivisionError("planted")
        if seed == 4:
            table = part.tables["treatment"]
            untreated_table = table.set_column(1, table.field("d"), [table["d"].to_numpy() * 0])
            return dataclasses.replace(part, tables={**part.tables, "treatment": untreated_table})
        return part

    version_directory = get_latest_directory(store_path, CUPED)
    monkeypatch.setattr(parts, "make_part", make_faulty_part)
    result = run_dgp("generate", CUPED, "--seeds", "3-6")
    assert result.exit_code == 1
    assert "seed 4 failed the check treatment/treatment_rate (treated share: 0, expected 0.5 ±" in result.stderr
    assert "seed 5 could not be made: ZeroDivisionError: planted" in result.stderr
    assert not list(version_directory.glob("*/seed=[45]"))
    assert list(load(CUPED).seed.unique()) == [0, 1, 2, 3, 6]
    assert run_dgp("verify").exit_code == 0

    monkeypatch.setattr(parts, "make_part", make_valid_part)
    assert run_dgp("generate", CUPED, "--seeds", "3-6", "--json").json[0]["made"] == [4, 5]
    assert not list(version_directory.glob("_failures/*"))


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["cuped"], f"expected one of: {CUPED}, {OBS}"),
        (["--seeds", "9-0"], "reversed"),
        (["--seeds", "one"], "0-9,42"),
        (["--seeds", ""], "no seeds"),
        (["--seeds", "2147483648"], "2,147,483,647"),
        (["--seeds", "0-2000000000"], "the limit is 100,000"),
        (["--set", "rows=100"], "use --rows"),
        (["--set", "theta_logit"], "NAME=VALUE"),
        (["--set", "theta_logit=1"], f"a parameter of {CUPED} only"),
        (["--set", "gama_shape=1"], "did you mean 'gamma_shape'"),
        ([OBS, CUPED, "--set", "treatment_rate=0.1", "--set", "treatment_rate=0.2"], "one value; got '0.1' and '0.2'"),
        (["--root", "/dev/null/data"], "cannot write to the root /dev/null/data"),
        (["--root", "ftp://127.0.0.1/data"], "a directory or s3://"),
        (["--root", "s3:/bucket"], "a directory or s3://"),
        (["--root", "a\0b"], "without NUL characters"),
        (["--seed", "1"], "--seeds"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_write(tmp_path, arguments, expected_message):
    assert_refused(run_dgp("generate", *arguments), expected_message)
    assert not list(tmp_path.iterdir())
