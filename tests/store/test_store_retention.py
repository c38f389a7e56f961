"""Which versions `dgp prune` deletes."""

import shutil
from datetime import timedelta

import pytest
from helpers import CUPED, assert_refused, hash_files, run_dgp, run_generate
from store_helpers import DATASET_DIRECTORY, ROOT, list_versions

from dgp_pipeline import load
from dgp_pipeline.store.records import get_current_time


def list_prunable_versions(*options):
    return {entry["version"] for entry in run_dgp("prune", "--dry-run", "--json", *options).json}


def test_prune_selects_only_trials_by_default(versions):
    assert list_prunable_versions() == {versions.trial}


def test_keep_retains_newest_releases(versions):
    assert list_prunable_versions("--keep", 2) == {versions.first, versions.trial}


@pytest.mark.parametrize("options", [["--older-than", "1d"], ["--older-than", "2020-01-01", "--keep", 1]], ids=str)
def test_older_than_retains_newer_versions(versions, options):
    assert list_prunable_versions(*options) == set()


def test_older_than_retains_latest_release(versions):
    future_date = f"{get_current_time() + timedelta(days=2):%Y-%m-%d}"
    assert list_prunable_versions("--older-than", future_date) == set(versions) - {versions.latest}


def test_older_than_rejects_invalid_age(versions):
    assert_refused(run_dgp("prune", "--older-than", "soon"), "30d")


def test_pruned_store_passes_verification(versions):
    assert run_dgp("prune", "--keep", 1, "--yes").exit_code == 0
    assert list(list_versions()) == [versions.latest]
    assert run_dgp("verify").exit_code == 0


def test_prune_retains_trial_that_is_released_during_confirmation(versions, monkeypatch):
    def release_trial_and_confirm(*args, **kwargs):
        for version_id in (versions.trial, versions.latest):
            assert run_dgp("release", CUPED, version_id).exit_code == 0
        return True

    monkeypatch.setattr("click.confirm", release_trial_and_confirm)
    assert [entry["deleted"] for entry in run_dgp("prune", "--json").json] == [False]
    assert len(load(CUPED, version=versions.trial)) == 10


def test_prune_deletes_nothing_while_latest_release_is_missing(versions):
    shutil.rmtree(DATASET_DIRECTORY / versions.latest)
    hashes_before = hash_files(ROOT)

    assert run_dgp("prune", "--keep", 1, "--yes").exit_code == 1

    assert hash_files(ROOT) == hashes_before
    assert run_dgp("verify", "--repair").exit_code == 0
    assert set(load(CUPED).seed) == {0, 1, 77}


def test_prune_retains_versions_of_unknown_status(versions):
    shutil.rmtree(DATASET_DIRECTORY / "_releases")
    shutil.rmtree(DATASET_DIRECTORY / "_versions")
    for _ in range(2):  # The first iteration's `generate` recreates the release log for the second.
        assert run_dgp("prune", "--yes", "--json").json == []
        assert run_generate() == versions.latest
    assert list_versions()[versions.trial]["status"] == "unknown"
