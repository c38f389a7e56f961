"""The release log, and the rules for which version is the latest release."""

import errno
import logging
import os
import shutil
from pathlib import Path

import pytest
from helpers import CUPED, assert_refused, get_latest_directory, run_dgp, run_generate, write_config
from store_helpers import (
    DATASET_DIRECTORY,
    ROOT,
    append_to_config,
    assert_latest_release,
    assert_repair_succeeds,
    list_versions,
)

from dgp_pipeline import load
from dgp_pipeline.store.local import LocalFileSystem
from dgp_pipeline.store.releases import commit_release
from dgp_pipeline.store.staging import open_staging
from dgp_pipeline.store.store import Store

ROLLBACK_MESSAGE = "`dgp release` selected"


def test_list_shows_version_statuses(versions):
    entries = list_versions()
    assert [entries[version_id]["status"] for version_id in versions] == ["release", "release", "latest", "trial"]


def test_list_shows_release_record(versions, released_project):
    entry = list_versions()[versions.second]
    (release,) = entry["releases"]
    assert entry["rows"] == 20
    assert release["number"] == 2
    assert release["seeds"] == "0-1"
    assert release["configuration"]["file"] == str(released_project.directory / "dgp.toml")
    release_date = entry["released"][:10]
    assert release_date in run_dgp("list").stdout


@pytest.mark.parametrize("config_text", [None, 'cron = "0 3 * * *"'], ids=["no config", "unrelated config"])
def test_run_from_another_directory_keeps_releases(versions, tmp_path, monkeypatch, config_text):
    (tmp_path / "other_project").mkdir()
    monkeypatch.chdir("other_project")
    if config_text:
        Path("dgp.toml").write_text(config_text)

    assert "was generated from different settings" in run_dgp("generate", CUPED, "--root", "../data").stderr
    assert run_dgp("prune", "--yes", "--root", "../data").exit_code == 0

    assert_latest_release(versions.latest, tmp_path / "data")
    assert {versions.first, versions.second, versions.latest} <= set(list_versions("--root", "../data"))


def test_rollback_persists_until_new_version_is_generated(versions):
    for version_id in (versions.first, versions.trial):
        assert run_dgp("release", CUPED, version_id).exit_code == 0
        assert ROLLBACK_MESSAGE in run_dgp("generate", CUPED).stderr
        assert_latest_release(version_id)
    assert run_dgp("prune", "--yes", "--json").json == []

    write_config(40)
    assert "the latest release changed" in run_dgp("generate", CUPED).stderr
    assert_latest_release(run_generate())


@pytest.mark.parametrize("deleted_records", ["000003-*", "*"])
def test_rollback_persists_when_release_records_are_lost(versions, deleted_records):
    assert run_dgp("release", CUPED, versions.first).exit_code == 0
    for path in (DATASET_DIRECTORY / "_releases").glob(deleted_records):
        path.unlink()
    assert run_dgp("verify").exit_code == 1

    assert ROLLBACK_MESSAGE in run_dgp("generate", CUPED).stderr

    assert_latest_release(versions.first)
    assert run_dgp("verify").exit_code == 0


def test_release_rejects_unknown_version(versions):
    assert_refused(run_dgp("release", CUPED, "v000000000000"), "unknown version")


def test_release_logs_recovered_records_and_pointer_updates(versions, caplog):
    (record_path,) = DATASET_DIRECTORY.glob("_releases/000002-*")
    record_path.unlink()
    store = Store(str(ROOT.absolute()))

    with (
        caplog.at_level(logging.INFO, "dgp_pipeline"),
        open_staging(store.open_version(CUPED, versions.first)) as staging,
    ):
        commit_release(staging, [0, 1], None, delta=False)

    assert caplog.messages == [
        f"Recovered the missing or corrupt release record {record_path.relative_to(ROOT).as_posix()}",
        f"Released version {versions.first} of {CUPED} as release 4",
        f"Pointed {CUPED}/current at version {versions.first}",
        f"Pointed {CUPED}/latest.json at version {versions.first}",
    ]


@pytest.mark.parametrize("preserve_symlinks", [True, False])
def test_current_link_works_in_copied_store(versions, preserve_symlinks):
    copied_root = Path(shutil.copytree(ROOT, "copy", symlinks=preserve_symlinks))
    shutil.rmtree(ROOT)
    assert_latest_release(versions.latest, copied_root)
    assert run_dgp("verify", "--root", copied_root).exit_code == 0

    assert run_dgp("release", CUPED, versions.first, "--root", copied_root).exit_code == 0

    assert_latest_release(versions.first, copied_root)
    assert [path.name for path in (copied_root / CUPED).glob("current*")] == ["current"]


def test_fresh_option_requires_fresh_seeds_setting(versions):
    assert_refused(run_dgp("generate", "--fresh"), "fresh_seeds")


def test_only_fresh_runs_add_seeds_to_latest_release(versions):
    existing_seed_count = 3
    append_to_config("fresh_seeds = 2")
    run_generate("--fresh")
    run_generate("--fresh")
    run_generate()
    assert load(CUPED).seed.nunique() == existing_seed_count + 2 * 2


def test_new_seeds_join_the_release_after_a_rollback(versions):
    assert run_dgp("release", CUPED, versions.first).exit_code == 0
    assert run_generate("--seeds", 8) == versions.first
    assert_latest_release(versions.first)
    assert load(CUPED).seed.value_counts().to_dict() == {0: 10, 1: 10, 8: 10}
    assert set(load(CUPED, version=versions.latest).seed) == {0, 1, 77}


def test_release_succeeds_without_symbolic_links(versions, monkeypatch):
    def refuse_link(*arguments, **options):
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))

    with monkeypatch.context() as patch:
        patch.setattr(os, "symlink", refuse_link)
        assert run_dgp("release", CUPED, versions.first).exit_code == 0
        assert get_latest_directory(ROOT, CUPED).name == (DATASET_DIRECTORY / "current").read_text() == versions.first
        assert run_dgp("verify").exit_code == 0
        assert run_dgp("prune", "--yes").exit_code == 0

    assert_repair_succeeds()  # The store is now on a file system that has them.
    assert_latest_release(versions.first)


@pytest.mark.parametrize(
    ("method_name", "path_fragment", "is_released"), [("copy_file", "delta/", False), ("move_path", "current", True)]
)
def test_release_on_full_disk_changes_nothing_or_says_what_is_stale(
    versions, monkeypatch, method_name, path_fragment, is_released
):
    append_to_config("delta = true")
    original_method = getattr(LocalFileSystem, method_name)

    def call_on_full_disk(self, source, target):
        if path_fragment in target:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        original_method(self, source, target)

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, method_name, call_on_full_disk)
        result = run_dgp("release", CUPED, versions.first)
    assert result.exit_code == 1
    assert "No space left" in result.stderr
    assert (f"{versions.first} is the latest release of {CUPED}, but" in result.stderr) == is_released
    assert_repair_succeeds()
    assert_latest_release(versions.first if is_released else versions.latest)


def test_release_of_killed_trial_omits_its_unpublished_seed(versions):
    directory = DATASET_DIRECTORY / versions.trial
    ledger_path = DATASET_DIRECTORY / f"_versions/{versions.trial}.json"
    ledger_bytes = ledger_path.read_bytes()
    run_generate("--rows", 5, "--seeds", 9)
    # This is what a kill just before the seed's manifest leaves.
    (directory / "_manifests/seed=9.json").unlink()
    ledger_path.write_bytes(ledger_bytes)

    assert run_dgp("release", CUPED, versions.trial).exit_code == 0

    assert_latest_release(versions.trial)
    assert run_dgp("verify").exit_code == 0


def test_release_that_cannot_be_generated_does_not_block_other_datasets(versions, monkeypatch):
    assert run_dgp("release", CUPED, versions.first).exit_code == 0
    monkeypatch.setattr("dgp_pipeline.pipeline.planning.find_generating_dataset", lambda *_: None)
    append_to_config(f'[datasets.other]\nprocess = "{CUPED}"\nrows = 10')

    result = run_dgp("generate", CUPED, "other", "--seeds", 8, "--json")

    assert result.exit_code == 1
    assert f"cannot add seeds to {versions.first}" in result.stderr
    assert [(entry["dataset"], entry["made"]) for entry in result.json] == [("other", [8])]
