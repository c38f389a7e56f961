"""What `dgp prune` deletes and what it keeps."""

import contextlib
import shutil

import pytest
from helpers import CUPED, OBS, SMALL_CONFIG, get_latest_directory, hash_files, run_dgp, run_generate

from dgp_pipeline.store.staging import open_staging
from dgp_pipeline.store.store import Store


@pytest.fixture(scope="module")
def template_trial_directory(tmp_path_factory, generated_store_path):
    """The directory of a trial version, in a store that also holds a release of both datasets."""
    project_directory = tmp_path_factory.mktemp("trial")
    (project_directory / "dgp.toml").write_text(SMALL_CONFIG)
    shutil.copytree(generated_store_path, project_directory / "data", symlinks=True)
    with contextlib.chdir(project_directory):
        version_id = run_generate("--rows", 50, "--seeds", 0)
    return project_directory / "data" / CUPED / version_id


@pytest.fixture
def store_path(small_store_path, template_trial_directory):
    """A test's private copy of the store with the trial version."""
    shutil.copytree(template_trial_directory.parents[1], small_store_path, symlinks=True)
    return small_store_path


@pytest.fixture
def trial_directory(store_path, template_trial_directory):
    return store_path / CUPED / template_trial_directory.name


@pytest.mark.parametrize(
    ("options", "answer"),
    [([], "n\n"), ([], ""), (["--dry-run", "--yes"], "")],
    ids=["declined", "end_of_input", "dry_run"],
)
def test_prune_deletes_nothing_without_confirmation(store_path, trial_directory, options, answer):
    original_hashes = hash_files(store_path)
    result = run_dgp("prune", *options, answer=answer)
    assert result.exit_code == 0
    assert trial_directory.name in result.stdout
    assert hash_files(store_path) == original_hashes


def test_prune_skips_version_in_progress(store_path, trial_directory):
    with open_staging(Store(str(store_path)).open_version(CUPED, trial_directory.name)):
        assert run_dgp("prune", "--yes", "--json").json == []


def test_prune_deletes_trial_and_keeps_foreign_files(store_path, trial_directory):
    (trial_directory / "oracle/seed=0/foreign.parquet").write_text("user data")
    (store_path / CUPED / "notes.txt").write_text("user data")
    expected_hashes = {
        path: digest
        for path, digest in hash_files(store_path).items()
        if trial_directory.name not in path or path.endswith("foreign.parquet")
    }

    assert run_dgp("prune", answer="y\n").exit_code == 0
    assert hash_files(store_path) == expected_hashes
    assert [entry["dataset"] for entry in run_dgp("list", "--json").json] == [CUPED, OBS]
    assert run_dgp("verify").exit_code == 0


def test_prune_does_not_follow_symbolic_links(store_path, trial_directory, tmp_path):
    shutil.move(trial_directory, tmp_path / "archive")
    trial_directory.symlink_to(tmp_path / "archive")
    (store_path / CUPED / "v000000000000").symlink_to(get_latest_directory(store_path, CUPED))
    original_hashes = hash_files(tmp_path)
    assert run_dgp("prune", "--keep", 1, "--yes", "--json").json == []
    assert hash_files(tmp_path) == original_hashes


def test_prune_deletes_nothing_when_latest_file_is_corrupt(store_path):
    latest_path = store_path / CUPED / "latest.json"
    latest_path.write_text("")
    original_hashes = hash_files(store_path)
    assert run_dgp("prune", "--yes").exit_code == 1
    assert hash_files(store_path) == original_hashes

    verification = run_dgp("verify", "--json")
    assert verification.exit_code == 1
    assert verification.json["problems"] == [{"state": "damaged", "path": str(latest_path), "repaired": False}]
