"""The metadata that Dagster displays for tables, the data card and the scorecard."""

import base64
from pathlib import Path

import pytest
from dagster_helpers import open_store_instance, read_asset_metadata
from helpers import CUPED, OBS, copy_fixture_store, get_latest_directory, replace_in_file, run_generate

from dgp_pipeline import generate
from dgp_pipeline.assets.metadata import build_card_metadata
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

CARD_KEYS = ["data card", "causal graph and plots", "certificate", "parameters", "calibrated constants", "columns"]


def copy_stored_version(fixture_name, dataset_name):
    """Copy a store that an earlier release wrote, and return the latest version of one dataset."""
    root = Path("data").absolute()
    copy_fixture_store(f"data/{fixture_name}", root)
    return Version(Store(str(root)).filesystem, dataset_name, get_latest_directory(root, dataset_name).name)


def build_card_entries(version, declared_dataset_name):
    metadata = build_card_metadata(version, resolve_dataset(declared_dataset_name))
    return {key: entry.value for key, entry in metadata.items()}


def test_each_partition_has_the_values_of_its_seed(store_path, instance):
    for seed in range(3):
        metadata = read_asset_metadata(instance, "treatment", seed)
        assert metadata["dagster/row_count"] == 2000
        assert (store_path / metadata["path"]).name == f"seed={seed}"
        treated_share = generate(CUPED, seed=seed).d.mean()
        assert f"{treated_share:.4g}, expected 0.5 ± 0.0" in metadata["check treatment_rate"]
        assert "expected 0.65 ±" in read_asset_metadata(instance, "y_pre", seed)["check control_correlation"]


def test_scorecard_states_why_a_fit_failed(small_store_path):
    replace_in_file(Path("dgp.toml"), "rows = 2000", "rows = 12")
    run_generate()
    with open_store_instance(small_store_path) as instance:
        assert "an arm has fewer than" in read_asset_metadata(instance, "scorecard")["why fits failed"]


def test_card_has_the_sections_of_the_stored_file(store_path, instance):
    metadata = read_asset_metadata(instance, "data_card")
    assert list(metadata) == [*CARD_KEYS, "version", "path"]
    stored_card = (store_path / metadata["path"]).read_text("utf-8")
    assert metadata["data card"].replace("###", "##") in stored_card
    for title in ("Certificate", "Parameters", "Calibrated constants", "Columns"):
        assert f"## {title}\n\n{metadata[title.lower()]}\n" in stored_card


def test_card_of_a_0_1_0_version_has_its_stored_values_and_plots():
    version = copy_stored_version("store_0_1_0", CUPED)
    entries = build_card_entries(version, CUPED)
    assert list(entries) == [key for key in CARD_KEYS if key != "certificate"]
    assert "40 rows per seed" in entries["data card"]
    assert "| ATE | 0.00855144 | 4e-07 |" in entries["data card"]
    assert "U → y_pre" in entries["causal graph and plots"]
    assert base64.b64encode(version.read_file("data_card.png")).decode() in entries["causal graph and plots"]


@pytest.mark.parametrize(
    ("fixture_name", "dataset_name", "expected_effect", "expected_parameter"),
    [
        ("store_0_1_0", CUPED, "| ATE | 0.00855144 |", "| `theta_logit` | 0.38 |"),
        ("store_0_2_0", "cluster_trial", "| CLUSTER_ATE | 1.22716 |", "| `icc` | 0.1 |"),
    ],
)
def test_card_of_a_version_that_cannot_be_generated_comes_from_its_records(
    fixture_name, dataset_name, expected_effect, expected_parameter
):
    version = copy_stored_version(fixture_name, dataset_name)
    entries = build_card_entries(version, declared_dataset_name=OBS)
    assert f"Process `{dataset_name}`" in entries["data card"]
    assert expected_effect in entries["data card"]
    assert expected_parameter in entries["parameters"]
    assert "| `d` | treatment | treatment | int32 |" in entries["columns"]
    assert entries["data_card.md"] == version.read_file("data_card.md").decode()


def test_card_of_a_version_without_metadata_is_the_stored_file():
    version = copy_stored_version("store_0_2_0", "cluster_trial")
    Path("data", version.get_path("_version.json")).unlink()
    assert build_card_entries(version, "cluster_trial") == {"data card": version.read_file("data_card.md").decode()}
