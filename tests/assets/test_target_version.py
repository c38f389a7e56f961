"""The version that a tick and an unedited Materialize write to, after a rollback or a change of dgp.toml."""

from pathlib import Path

import pytest
from dagster_helpers import NAMES, get_failure_message, read_display_state
from helpers import CUPED, get_latest_directory, replace_in_file, run_dgp, run_generate

from dgp_pipeline import build_definitions, load
from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26


def list_seeds(version="latest"):
    return sorted(set(load(CUPED, version=version).seed))


@pytest.mark.slow
def test_new_seeds_join_the_pinned_release(store_path, instance, materialize, evaluate_tick):
    pinned_version = get_latest_directory(store_path, CUPED).name
    replace_in_file(Path("dgp.toml"), "rows = 2000", "rows = 1000")
    rolled_back_version = run_generate()
    assert run_dgp("release", CUPED, pinned_version).exit_code == 0
    assert f"Nothing to do: version {pinned_version}" in evaluate_tick().skip_message

    replace_in_file(Path("dgp.toml"), 'rows = 1000\nseeds = "0-2"', 'rows = 1000\nseeds = "0-3"')
    (request,) = evaluate_tick().run_requests
    assert materialize(tags=request.tags).success
    assert materialize(["observed"], seed=7).success
    assert list_seeds() == [0, 1, 2, 3, 7]
    assert list_seeds(rolled_back_version) == [0, 1, 2]
    assert read_display_state(instance).seeds == dict.fromkeys([0, 1, 2, 3, 7], pinned_version)


@pytest.mark.slow
def test_pinned_release_that_cannot_be_generated_is_refused(store_path, materialize, evaluate_tick, monkeypatch):
    pinned_version = get_latest_directory(store_path, CUPED).name
    monkeypatch.setattr(CupedBinary26, "revision", 2)
    replace_in_file(Path("dgp.toml"), 'rows = 2000\nseeds = "0-2"', 'rows = 1000\nseeds = "7"')
    rolled_back_version = run_generate()
    assert run_dgp("release", CUPED, pinned_version).exit_code == 0

    expected_reason = f"cannot add seeds to {pinned_version}"
    assert expected_reason in evaluate_tick().skip_message
    assert expected_reason in get_failure_message(materialize(seed=8))
    assert list_seeds() == [0, 1, 2]
    assert list_seeds(rolled_back_version) == [7]


def test_release_of_another_configuration_takes_seeds_but_no_ticks(store_path, instance, materialize, evaluate_tick):
    version_directory = get_latest_directory(store_path, CUPED)
    Path("dgp.toml").unlink()
    assert "was generated from different settings" in evaluate_tick().skip_message
    assert materialize(["observed"], seed=70).success
    assert list(store_path.glob(f"{CUPED}/v*")) == [version_directory]
    assert read_display_state(instance).seeds[70] == version_directory.name


def test_unedited_run_follows_a_changed_configuration(store_path, instance, materialize, evaluate_tick):
    superseded_version = get_latest_directory(store_path, CUPED).name
    replace_in_file(Path("dgp.toml"), "rows = 2000", "rows = 1000")
    (request,) = evaluate_tick().run_requests
    assert materialize(["observed"], tags=request.tags).success
    assert materialize(["observed"], seed=7).success
    assert len(load(CUPED, seeds=[7])) == 1000
    assert list_seeds(superseded_version) == [0, 1, 2]
    assert read_display_state(instance).seeds[7] == get_latest_directory(store_path, CUPED).name


def test_launchpad_has_no_default_parameters(small_store_path):
    resource = build_definitions(datasets=CUPED).resources[NAMES.params_key]
    fields = resource.config_schema.config_type.fields
    assert {"rows", "theta_logit"} <= fields.keys()
    assert not any(field.default_provided or field.is_required for field in fields.values())
