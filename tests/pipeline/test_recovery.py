"""After a signal, an I/O error or a concurrent run, no data is lost or partly visible, and a rerun completes."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest
from helpers import (
    CUPED,
    DGP_COMMAND,
    SIGNALLED_GENERATE_SCRIPT,
    get_latest_directory,
    hash_files,
    run_command,
    run_dgp,
    start_background_process,
    stat_files,
)

from dgp_pipeline.store.local import LocalFileSystem

TABLE_COUNT = 7
SEED_COUNT = 3


def assert_rerun_recovers(store_path, reference_store_path):
    """Assert that the visible files match a clean run, and that a rerun adds the rest without rewriting any seed."""
    reference_hashes = hash_files(reference_store_path)
    expected_hashes = {path: digest for path, digest in reference_hashes.items() if path.startswith(CUPED)}
    visible_hashes = hash_files(store_path, "*/v*/[!_]*/**/*")
    assert visible_hashes.items() <= expected_hashes.items()

    published_file_stats = {}
    for manifest_path in store_path.glob("*/v*/_manifests/*"):
        seed_file_stats = stat_files(store_path, f"*/v*/*/{manifest_path.stem}/*")
        assert len(seed_file_stats) == TABLE_COUNT
        published_file_stats |= seed_file_stats
    if (store_path / CUPED / "latest.json").exists():
        assert len(published_file_stats) == TABLE_COUNT * SEED_COUNT

    result = run_dgp("generate", CUPED)
    assert result.exit_code == 0, result.stderr
    assert hash_files(store_path) == expected_hashes
    assert published_file_stats.items() <= stat_files(store_path).items()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method_name", "path_fragment", "signal_number"),
    [
        ("write_bytes", "oracle/seed=1", signal.SIGKILL),
        ("move_path", "observed/seed=1", signal.SIGKILL),
        ("move_path", "_manifests/seed=2", signal.SIGKILL),
        ("move_path", "current", signal.SIGKILL),
        ("move_path", "latest.json", signal.SIGKILL),
        ("move_path", "treatment/seed=1", signal.SIGINT),
    ],
)
def test_rerun_recovers_from_signal(small_store_path, generated_store_path, method_name, path_fragment, signal_number):
    script_arguments = [method_name, path_fragment, int(signal_number)]
    result = run_command(sys.executable, "-c", SIGNALLED_GENERATE_SCRIPT, *script_arguments)
    assert result.exit_code == (130 if signal_number == signal.SIGINT else -signal_number), result.stderr
    assert "Traceback" not in result.stderr
    assert_rerun_recovers(small_store_path, generated_store_path)
    with dg.DagsterInstance.from_config(str(small_store_path / ".dagster")) as instance:
        assert all(run.is_finished for run in instance.get_runs())


@pytest.mark.parametrize(
    ("raises_error", "expected_message"), [(True, "No space left"), (False, "is incomplete")], ids=["error", "silent"]
)
def test_rerun_recovers_from_truncated_write(
    small_store_path, generated_store_path, monkeypatch, raises_error, expected_message
):
    original_write = LocalFileSystem.write_bytes

    def write_truncated(self, path, data):
        should_truncate = "outcomes/seed=1" in path
        original_write(self, path, data[:100] if should_truncate else data)
        if should_truncate and raises_error:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(LocalFileSystem, "write_bytes", write_truncated)
        result = run_dgp("generate", CUPED)
    assert result.exit_code == 1
    assert expected_message in result.stderr
    assert_rerun_recovers(small_store_path, generated_store_path)


@pytest.mark.server
@pytest.mark.parametrize("disk_kilobytes", [100, 1500, 2600, 4000])
def test_rerun_recovers_from_full_disk(small_store_path, generated_store_path, disk_kilobytes):
    small_store_path.mkdir()
    mount_command = ["mount", "-t", "tmpfs", "-o", f"size={disk_kilobytes}k", "tmpfs", small_store_path]
    if not shutil.which("mount") or run_command(*mount_command).exit_code != 0:
        pytest.skip("mounting a tmpfs requires root on Linux")
    try:
        result = run_command(*DGP_COMMAND, "generate", CUPED)
        assert result.exit_code == 1
        assert "Traceback" not in result.stderr, result.stderr
        # The path is removed because it contains the test's name, and with it the word "full".
        message = result.stderr.replace(str(small_store_path.parent), "")
        assert "full" in message or "No space left" in message or "I/O error" in message
        assert run_command("mount", "-o", "remount,size=100m", small_store_path).exit_code == 0
        assert_rerun_recovers(small_store_path, generated_store_path)
    finally:
        run_command("umount", "--lazy", small_store_path)


@pytest.mark.slow
def test_concurrent_runs_on_empty_store_match_single_run(small_store_path, generated_store_path):
    command = [*DGP_COMMAND, "generate", CUPED]
    with (
        start_background_process(*command, stderr=subprocess.PIPE) as first_process,
        start_background_process(*command, stderr=subprocess.PIPE) as second_process,
    ):
        for process in (first_process, second_process):
            _, stderr = process.communicate()
            assert process.returncode == 0, stderr
    expected_hashes = hash_files(get_latest_directory(generated_store_path, CUPED))
    assert hash_files(get_latest_directory(small_store_path, CUPED)) == expected_hashes
    assert not list(small_store_path.glob("*/_staging/*"))


def test_transient_error_is_retried_and_logged(small_store_path, monkeypatch):
    original_write = LocalFileSystem.write_bytes
    pending_errors = [OSError("transient error")]

    def write_with_error(self, path, data):
        if "oracle/seed=1" in path and pending_errors:
            raise pending_errors.pop()
        original_write(self, path, data)

    monkeypatch.setattr(LocalFileSystem, "write_bytes", write_with_error)
    result = run_dgp("generate", CUPED, "--json", "-v")
    assert result.json[0]["made"] == [0, 1, 2]
    assert not pending_errors
    assert "Retried seed 1 after 0.2 s; cause: transient error" in result.stderr


def test_data_is_synced_before_its_manifest_is_published(small_store_path, monkeypatch):
    original_fsync = os.fsync
    original_replace = os.replace
    synced_inodes = set()
    observations = []  # for each manifest, its data file count and whether all were synced before its rename

    def record_fsync(descriptor):
        original_fsync(descriptor)
        synced_inodes.add(os.fstat(descriptor).st_ino)

    def record_replace(source, target):
        if "_manifests" in str(target):
            manifest_path = Path(target)
            data_paths = list(manifest_path.parent.parent.glob(f"*/{manifest_path.stem}/*"))
            directories = [directory for path in data_paths for directory in path.parents[:2]]
            is_synced = all(path.stat().st_ino in synced_inodes for path in [Path(source), *data_paths, *directories])
            observations.append((len(data_paths), is_synced))
        original_replace(source, target)

    monkeypatch.setattr(os, "fsync", record_fsync)
    monkeypatch.setattr(os, "replace", record_replace)
    assert run_dgp("generate", CUPED).exit_code == 0
    assert observations == [(TABLE_COUNT, True)] * SEED_COUNT


@pytest.mark.parametrize("database", ["history/runs.db", "history/runs/index.db", "schedules/schedules.db"])
def test_corrupt_dagster_database_error_states_fix(store_path, database):
    dagster_home = store_path / ".dagster"
    for path in dagster_home.glob(f"{database}*"):
        path.write_bytes(b"not SQLite" * 999)
    result = run_command(*DGP_COMMAND, "generate", CUPED, "--seeds", 5)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[-1].endswith(f"delete {dagster_home}, which holds no data")
    assert "Traceback" not in result.stderr

    shutil.rmtree(dagster_home)
    assert run_dgp("generate", CUPED, "--seeds", 5).exit_code == 0


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.EROFS, "Read-only file system")], ids=repr)
def test_seed_that_is_stopped_before_its_manifest_leaves_no_files(store_path, monkeypatch, error):
    original_move = LocalFileSystem.move_path

    def move_unless_manifest(self, source, target):
        if target.endswith("_manifests/seed=9.json"):
            raise error
        original_move(self, source, target)

    monkeypatch.setattr(LocalFileSystem, "move_path", move_unless_manifest)
    assert run_dgp("generate", CUPED, "--seeds", 9).exit_code != 0
    assert not list(store_path.glob(f"{CUPED}/current/*/seed=9"))
    assert run_dgp("verify").exit_code == 0
