"""Compatibility with a store that release 0.2.0 wrote, with one dataset per design. Never regenerate that fixture."""

import contextlib
from pathlib import Path

import pytest
from helpers import connect_duckdb, copy_fixture_store, run_dgp
from store_helpers import ROOT

from dgp_pipeline import load
from dgp_pipeline.store.records import Certificate, Ledger, Manifest, Release, VersionMetadata

# The row count and the sum of `y` in each dataset.
EXPECTED_TOTALS = {
    "ab_revenue": (160, 8472.95936346931),
    "multi_arm": (160, 5990.4196183502045),
    "iv_offer": (160, 4053.38970821591),
    "cluster_trial": (256, 5774.39161707437),
    "panel_rollout": (160, 4384.793445717029),
}
each_dataset = pytest.mark.parametrize("dataset", EXPECTED_TOTALS)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    path = tmp_path_factory.mktemp("store_0_2_0") / "data"
    copy_fixture_store("data/store_0_2_0", path)
    return path


@each_dataset
def test_verify_finds_no_problem(root, dataset):
    assert run_dgp("verify", dataset, "--root", root).exit_code == 0


@each_dataset
def test_load_returns_stored_values(root, dataset):
    row_count, outcome_sum = EXPECTED_TOTALS[dataset]
    assert len(load(dataset, "oracle", root=root)) == row_count
    assert load(dataset, root=root).y.sum() == pytest.approx(outcome_sum, rel=1e-12)


@each_dataset
def test_sql_view_returns_stored_values(root, dataset):
    row_count, outcome_sum = EXPECTED_TOTALS[dataset]
    with contextlib.closing(connect_duckdb()) as connection:
        connection.execute(run_dgp("sql", dataset, "--root", root).stdout)
        totals = connection.sql(f"SELECT count(*), sum(y) FROM {dataset}_observed").fetchall()
    assert totals == [(row_count, pytest.approx(outcome_sum))]


@each_dataset
def test_score_reads_stored_seed(root, dataset):
    assert run_dgp("score", dataset, "--root", root, "--json").json[0]["seeds"] == 1


@pytest.mark.parametrize(
    ("record_type", "pattern"),
    [
        (Release, "*/_releases/*.json"),
        (Ledger, "*/_versions/*.json"),
        (VersionMetadata, "*/v*/_version.json"),
        (Certificate, "*/v*/_certificate.json"),
        (Manifest, "*/v*/_manifests/*.json"),
    ],
)
def test_records_serialize_to_their_stored_bytes(root, record_type, pattern):
    paths = list(root.glob(pattern))
    assert len(paths) == len(EXPECTED_TOTALS)
    for path in paths:
        stored_bytes = path.read_bytes()
        assert record_type.from_bytes(stored_bytes).to_bytes() == stored_bytes


def test_store_accepts_new_release_and_retains_old_one():
    copy_fixture_store("data/store_0_2_0", ROOT)
    old_version = load("iv_offer").attrs["version"]
    Path("dgp.toml").write_text('[datasets.iv_offer]\nrows = 200\nseeds = "0"')

    assert run_dgp("generate", "iv_offer").exit_code == 0

    assert len(load("iv_offer")) == 200
    assert load("iv_offer", version=old_version).y.sum() == pytest.approx(EXPECTED_TOTALS["iv_offer"][1], rel=1e-12)
    assert run_dgp("verify").exit_code == 0
