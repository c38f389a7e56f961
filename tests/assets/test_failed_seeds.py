"""What Dagster displays after a run of seeds 3 to 5, in which seed 4 failed a check."""

import dataclasses
import shutil

import dagster as dg
import pytest
from dagster_helpers import NAMES, read_asset_metadata, read_display_state
from helpers import CUPED, SMALL_CONFIG, get_latest_directory, run_dgp, run_generate

from dgp_pipeline.pipeline import parts


@pytest.fixture(scope="module")
def failed_store_path(tmp_path_factory, generated_store_path):
    """A store in which seed 4 was generated with no treated unit."""
    make_valid_part = parts.make_part

    def make_faulty_part(dataset, seed, index):
        part = make_valid_part(dataset, seed, index)
        if seed != 4:
            return part
        table = part.tables["treatment"]
        untreated_table = table.set_column(1, table.field("d"), [table["d"].to_numpy() * 0])
        return dataclasses.replace(part, tables={**part.tables, "treatment": untreated_table})

    directory = tmp_path_factory.mktemp("failed")
    (directory / "dgp.toml").write_text(SMALL_CONFIG)
    shutil.copytree(generated_store_path, directory / "data", symlinks=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setattr(parts, "make_part", make_faulty_part)
        assert run_dgp("generate", CUPED, "--seeds", "3-5").exit_code == 1
    return directory / "data"


@pytest.fixture
def store_path(small_store_path, failed_store_path):
    shutil.copytree(failed_store_path, small_store_path, symlinks=True)
    return small_store_path


def test_only_the_failed_seed_and_check_are_displayed_as_failed(store_path, instance):
    state = read_display_state(instance)
    version = get_latest_directory(store_path, CUPED).name
    assert state.seeds == dict.fromkeys(range(6), version) | {4: "FAILED"}
    assert "treatment/treatment_rate" in state.unsuccessful_checks
    assert "raw_confounders/schema" not in state.unsuccessful_checks
    assert state.report_versions == {version}
    assert state.unsynced_assets == []


def test_scorecard_covers_the_five_published_seeds(instance):
    assert "| 5 |" in read_asset_metadata(instance, "scorecard")["scorecard"]


def test_observation_states_why_the_seed_failed(instance):
    records_filter = dg.AssetRecordsFilter(NAMES.get_asset_key("treatment"), asset_partitions=["4"])
    (record,) = instance.fetch_observations(records_filter, limit=1).records
    assert "treated share: 0, expected 0.5" in record.asset_observation.description


def test_successful_trial_does_not_clear_the_failure(instance, materialize):
    failed_checks = read_display_state(instance).unsuccessful_checks
    run_generate("--seeds", 4, "--rows", 50)
    assert materialize(seed=4, rows=60).success
    state = read_display_state(instance)
    assert state.unsuccessful_checks == failed_checks
    assert state.seeds[4] in (None, "FAILED")
