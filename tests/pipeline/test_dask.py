"""Generation on a real Dask scheduler and worker processes, on loopback."""

import os
import shutil
import subprocess

import joblib
import pytest
from helpers import (
    CUPED,
    DGP_COMMAND,
    OBS,
    REPOSITORY_ROOT,
    assert_refused,
    copy_package,
    find_free_port,
    hash_files,
    replace_in_file,
    run_command,
    run_dgp,
    start_background_process,
    wait_until,
)
from servers import start_cluster, start_worker

from dgp_pipeline import study

pytestmark = pytest.mark.server


def count_executed_tasks(client):
    """Return the number of tasks that each worker has executed."""
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def count_manifests(store_path):
    return len(list(store_path.glob("*/*/_manifests/*")))


def test_output_matches_local_run_when_worker_is_killed(tmp_path):
    many_seeds = [CUPED, "--seeds", "0-11"]
    large_seed = [OBS, "--seeds", 3, "--rows", 4_000_000]
    for arguments in many_seeds, large_seed:
        assert run_dgp("generate", *arguments, "--root", "local_store").exit_code == 0

    with start_cluster(2) as (address, client, workers):
        cluster_options = ["--root", "cluster_store", "--scheduler", address]
        assert run_dgp("generate", *many_seeds, *cluster_options).exit_code == 0
        initial_counts = count_executed_tasks(client)
        assert min(initial_counts) > 0
        assert sum(initial_counts) >= 3

        def has_every_worker_progressed():
            counts = count_executed_tasks(client)
            return all(count > initial for count, initial in zip(counts, initial_counts, strict=True))

        command = [*DGP_COMMAND, "generate", *large_seed, *cluster_options]
        with start_background_process(*command, stderr=subprocess.PIPE) as driver:
            wait_until(has_every_worker_progressed, interval=0.05)
            workers[0].kill()
            assert not list(tmp_path.glob(f"cluster_store/{OBS}/*/_manifests/*"))
            _, stderr = driver.communicate()
            assert driver.returncode == 0, stderr
    assert hash_files(tmp_path / "cluster_store") == hash_files(tmp_path / "local_store")


def test_unreachable_scheduler_is_refused(tmp_path):
    result = run_dgp("generate", "--scheduler", f"tcp://127.0.0.1:{find_free_port()}")
    assert_refused(result, "cannot reach a Dask scheduler")
    assert not (tmp_path / "data").exists()


def test_invalid_scheduler_address_is_refused(tmp_path):
    result = run_command(*DGP_COMMAND, "generate", "--scheduler", "foo://127.0.0.1")
    assert_refused(result, "cannot reach a Dask scheduler")
    assert not (tmp_path / "data").exists()


def test_scheduler_without_workers_is_refused(tmp_path):
    with start_cluster(0) as (address, _, _):
        assert_refused(run_dgp("generate", "--scheduler", address), "has no workers")
    assert not (tmp_path / "data").exists()


def test_worker_with_different_code_is_refused(tmp_path):
    package_directory, env = copy_package(tmp_path / "copy")
    replace_in_file(package_directory / f"processes/{CUPED}.py", "Poisson(1.8)", "Poisson(1.9)")
    with start_cluster(1, env) as (address, _, _):
        result = run_dgp("generate", CUPED, "--scheduler", address)
    assert result.exit_code == 1
    assert "a worker computes version" in result.stderr
    assert not list(tmp_path.glob("data/**/*.parquet"))


def test_worker_retry_is_logged_by_parent_process():
    def inject_transient_error():
        from dgp_pipeline.store.local import LocalFileSystem

        original_write = LocalFileSystem.write_bytes
        pending_errors = [OSError("transient error")]

        def write_with_error(self, path, data):
            if "oracle/seed=0" in path and pending_errors:
                raise pending_errors.pop()
            original_write(self, path, data)

        LocalFileSystem.write_bytes = write_with_error

    with start_cluster(1) as (address, client, _):
        client.run(inject_transient_error)
        result = run_dgp("generate", CUPED, "--seeds", 0, "--rows", 100, "--scheduler", address, "--json", "-v")
    assert result.exit_code == 0, result.stderr
    assert result.json[0]["made"] == [0]
    assert "Retried seed 0 after 0.2 s; cause: transient error" in result.stderr


def test_worker_that_joins_during_run_receives_tasks(tmp_path):
    store_path = tmp_path / "data"
    unblock_path = tmp_path / "unblock"

    def patch_write_to_block():
        import time

        from dgp_pipeline.store.local import LocalFileSystem

        original_write = LocalFileSystem.write_bytes

        def write_when_unblocked(self, path, data):
            while "/seed=1/" in path and not unblock_path.exists():
                time.sleep(0.05)
            original_write(self, path, data)

        LocalFileSystem.write_bytes = write_when_unblocked

    with start_cluster(1) as (address, client, _):
        client.run(patch_write_to_block)
        command = [*DGP_COMMAND, "generate", CUPED, "--seeds", "0-59", "--rows", 100, "--scheduler", address]
        with start_background_process(*command) as driver:
            wait_until(lambda: list(store_path.glob("*/*/_manifests/seed=0.json")))
            with start_worker(address):
                # The first worker is blocked, so only the new one can publish these seeds.
                wait_until(lambda: count_manifests(store_path) > 10)
                unblock_path.touch()
                assert driver.wait() == 0
    assert count_manifests(store_path) == 60


class TestCodeThatWorkersCannotImport:
    @pytest.fixture(scope="class")
    @classmethod
    def shared_cluster(cls):
        with start_cluster(2) as (address, client, _):
            yield address, client

    def test_custom_process_is_sent_to_workers(self, shared_cluster, tmp_path):
        address, _ = shared_cluster
        shutil.copy(REPOSITORY_ROOT / "tests/mine.py", tmp_path / "local_module.py")
        (tmp_path / "dgp.toml").write_text('[datasets.custom]\nprocess = "local_module:Mine"')
        result = run_command(*DGP_COMMAND, "generate", "custom", "--scheduler", address)
        assert result.exit_code == 0, result.stderr

    def test_study_estimator_runs_on_workers(self, shared_cluster):
        _, client = shared_cluster
        with client.as_current(), joblib.parallel_config(backend="dask", client=client):
            result = study(lambda frame: os.getpid(), CUPED, {"n": [50]}, range(40), cache="cache")
        assert set(result.fits.estimate) <= set(client.run(os.getpid).values())
        assert len(result.fits) == 40
