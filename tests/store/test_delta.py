"""Delta tables track the latest release, in a local directory and on S3."""

import errno
import shutil
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import polars as pl
import pytest
from deltalake import DeltaTable
from helpers import CUPED, hash_files, run_dgp, run_generate, write_config
from store_helpers import DATASET_DIRECTORY, ROOT, append_to_config, assert_repair_succeeds

from dgp_pipeline import load
from dgp_pipeline.config import read_config
from dgp_pipeline.pipeline.runner import run_dataset
from dgp_pipeline.store.delta import commit_delta, copy_delta_files, is_delta_current, repair_delta_file
from dgp_pipeline.store.delta_log import DeltaSnapshot
from dgp_pipeline.store.staging import open_staging
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import StoreCorruptionError, Version


@dataclass(frozen=True)
class DeltaClient:
    """Reads the Delta tables of `CUPED` as an external consumer would."""

    root: str
    storage_options: dict[str, str] | None = None

    def get_url(self, table):
        return f"{self.root}/{CUPED}/delta/{table}"

    def read_table(self, table, delta_version=None):
        frame = pl.read_delta(self.get_url(table), version=delta_version, storage_options=self.storage_options)
        return frame.sort("seed", "user_id").to_pandas()

    def open_table(self, table):
        return DeltaTable(self.get_url(table), storage_options=self.storage_options)


@pytest.fixture(params=[pytest.param("local", marks=pytest.mark.slow), pytest.param("s3", marks=pytest.mark.server)])
def client(request, tmp_path, monkeypatch):
    if request.param == "local":
        return DeltaClient(str(tmp_path / "data"))
    root = request.getfixturevalue("s3_root").replace(" ", "-")  # Polars misreads a space in an S3 URL.
    monkeypatch.setenv("DGP_ROOT", root)
    return DeltaClient(root, {"allow_http": "true"})


def publish_release(row_count, has_pre_period=True):
    write_config(row_count, more="delta = true")
    if not has_pre_period:
        append_to_config("parameters = { add_pre = false }")
    return run_generate()


def publish_three_releases():
    return [publish_release(10), publish_release(20, has_pre_period=False), publish_release(30)]


def assert_delta_matches_version(client, version_id, delta_version=None):
    expected = load(CUPED, version=version_id).assign(version=version_id)
    assert client.read_table("observed", delta_version).to_dict("list") == expected.to_dict("list")


def test_tables_track_releases_with_different_schemas(client):
    seed_count = 2
    for row_count, has_pre_period in [(10, True), (20, False), (30, True)]:
        assert_delta_matches_version(client, publish_release(row_count, has_pre_period))
        assert len(client.read_table("y_pre")) == (seed_count * row_count if has_pre_period else 0)


def test_only_releases_and_new_seeds_create_commits(client):
    version_ids = publish_three_releases()
    run_generate("--rows", 5)
    run_generate()
    for delta_version, version_id in enumerate(version_ids):
        assert_delta_matches_version(client, version_id, delta_version)

    run_generate("--seeds", 9)
    assert_delta_matches_version(client, version_ids[-1])
    assert client.open_table("observed").version() == 3


def test_rollback_succeeds_after_vacuum(client):
    first_id, _, _ = publish_three_releases()
    table = client.open_table("observed")
    deleted_files = table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    assert len(deleted_files) == 4  # two seeds of two earlier releases
    assert run_dgp("verify").exit_code == 0

    assert run_dgp("release", CUPED, first_id).exit_code == 0

    assert_delta_matches_version(client, first_id)
    assert run_dgp("verify").exit_code == 0


@pytest.mark.parametrize("root_name", ["data", "my data"])
def test_repair_restores_file_corrupted_through_hard_link(tmp_path, root_name):
    write_config(10, more=f'delta = true\nroot = "{root_name}"')
    version_id = run_generate()
    dataset_directory = tmp_path / root_name / CUPED
    (dataset_directory / version_id / "observed/seed=0/part-00000.parquet").write_text("truncated")
    (dataset_directory / "delta/Thumbs.db").touch()
    assert "delta/observed" in run_dgp("verify").stdout

    assert run_dgp("verify", "--repair").exit_code == 0

    delta_sum = pl.read_delta(dataset_directory / "delta/observed")["y_pre"].sum()
    assert delta_sum == pytest.approx(load(CUPED).y_pre.sum())


@pytest.fixture(scope="module")
def delta_project(tmp_path_factory, isolated_environment):
    """A directory whose store has two releases with Delta tables, and their version ids. Tests must not modify it."""
    directory = tmp_path_factory.mktemp("delta_project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        return directory, [publish_release(10), publish_release(20)]


@pytest.fixture
def releases(delta_project, tmp_path):
    """The earlier and the latest version of `delta_project`, after copying it to the test's working directory."""
    directory, version_ids = delta_project
    shutil.copytree(directory, tmp_path, symlinks=True, dirs_exist_ok=True)
    store = Store(str(tmp_path / ROOT))
    return [store.open_version(CUPED, version_id) for version_id in version_ids]


LOCAL_CLIENT = DeltaClient(str(ROOT))


def get_source_path(version):
    return Path(version.url, "observed/seed=0/part-00000.parquet")


def get_copy_path(version):
    (path,) = DATASET_DIRECTORY.glob(f"delta/observed/version={version.id}/seed=0/*.parquet")
    return path


def flip_bit(path):
    """Corrupt a file without changing its size or its inode."""
    data = bytearray(path.read_bytes())
    data[100] ^= 1
    path.write_bytes(data)


def hash_delta_logs():
    return hash_files(DATASET_DIRECTORY, "delta/*/_delta_log/*")


def test_rollback_after_repair_serves_intact_file(releases):
    earlier, _ = releases
    copy_path = get_copy_path(earlier)
    copy_path.unlink()
    copy_path.hardlink_to(get_source_path(earlier))  # `copytree` does not preserve hard links.
    flip_bit(get_source_path(earlier))

    assert_repair_succeeds()
    assert run_dgp("release", CUPED, earlier.id).exit_code == 0

    assert_delta_matches_version(LOCAL_CLIENT, earlier.id)


def test_commit_replaces_corrupt_copy_of_same_size(releases):
    earlier, _ = releases
    flip_bit(get_copy_path(earlier))
    commit_delta(earlier)
    assert get_copy_path(earlier).read_bytes() == get_source_path(earlier).read_bytes()


@pytest.mark.parametrize("export_version", [copy_delta_files, commit_delta])
def test_corrupt_source_leaves_every_log_unchanged(releases, export_version):
    earlier, _ = releases
    get_copy_path(earlier).unlink()
    flip_bit(get_source_path(earlier))
    expected_hashes = hash_delta_logs()

    with pytest.raises(StoreCorruptionError, match=r"observed/seed=0/part-00000\.parquet is corrupt"):
        export_version(earlier)

    assert hash_delta_logs() == expected_hashes


def test_corrupt_copy_of_earlier_release_is_reported_and_restored(releases):
    earlier, _ = releases
    flip_bit(get_copy_path(earlier))
    store_path = get_copy_path(earlier).relative_to(ROOT).as_posix()
    result = run_dgp("verify")
    assert result.exit_code == 1
    assert store_path in result.stdout

    repair_delta_file(earlier.filesystem, store_path)

    assert_delta_matches_version(LOCAL_CLIENT, earlier.id, delta_version=0)


@pytest.mark.slow
def test_corrupt_copy_of_pruned_release_is_deleted(releases):
    earlier, latest = releases
    assert run_dgp("prune", "--keep", 1, "--yes").exit_code == 0
    assert run_dgp("verify").exit_code == 0
    copy_path = get_copy_path(earlier)
    flip_bit(copy_path)

    assert_repair_succeeds()

    assert not copy_path.exists()
    assert_delta_matches_version(LOCAL_CLIENT, latest.id)


@pytest.mark.slow
@pytest.mark.parametrize("concurrent_run_commits", [True, False])
def test_commit_includes_concurrently_published_seed(releases, monkeypatch, concurrent_run_commits):
    _, latest = releases
    read_manifests = Version.read_manifests

    def read_manifests_then_publish(self, seeds):
        manifests = list(read_manifests(self, seeds))
        monkeypatch.setattr(Version, "read_manifests", read_manifests)
        with monkeypatch.context() as patch:
            if not concurrent_run_commits:
                patch.setattr(DeltaSnapshot, "commit_files", lambda *_: None)
            run_generate("--seeds", 9)
        return manifests

    monkeypatch.setattr(Version, "read_manifests", read_manifests_then_publish)
    commit_delta(latest)

    assert set(LOCAL_CLIENT.read_table("observed").seed) == {0, 1, 9}
    assert LOCAL_CLIENT.open_table("observed").version() == 2  # No intermediate commit removed the seed.


def test_commit_is_retried_after_conflict(releases, monkeypatch):
    earlier, _ = releases
    commit_files = DeltaSnapshot.commit_files

    def commit_after_concurrent_run(self, *arguments):
        monkeypatch.setattr(DeltaSnapshot, "commit_files", commit_files)
        commit_delta(earlier)
        commit_files(self, *arguments)

    monkeypatch.setattr(DeltaSnapshot, "commit_files", commit_after_concurrent_run)
    commit_delta(earlier)

    assert is_delta_current(earlier)
    assert_delta_matches_version(LOCAL_CLIENT, earlier.id)


def test_commit_after_copy_neither_copies_nor_reads_data(releases, monkeypatch):
    earlier, _ = releases
    get_copy_path(earlier).unlink()
    expected_hashes = hash_delta_logs()
    verified_paths = copy_delta_files(earlier)
    assert hash_delta_logs() == expected_hashes

    def raise_disk_full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    read_bytes = mock.Mock(wraps=earlier.filesystem.read_bytes)
    monkeypatch.setattr(earlier.filesystem, "read_bytes", read_bytes)
    monkeypatch.setattr(earlier.filesystem, "copy_file", raise_disk_full)
    commit_delta(earlier, verified_paths)

    assert [call for call in read_bytes.call_args_list if call.args[0].endswith(".parquet")] == []
    assert_delta_matches_version(LOCAL_CLIENT, earlier.id)


def test_only_latest_release_is_current(releases):
    assert [is_delta_current(version) for version in releases] == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "pattern",
    [
        "delta",
        "delta/oracle",
        "delta/oracle/_delta_log/*1.json",
        "delta/oracle/_delta_log/*0.json",
        "delta/oracle/version={version_id}/seed=1/*",
        "{version_id}/_manifests/seed=1.json",
        "{version_id}/_version.json",
    ],
)
@pytest.mark.parametrize("fault", ["deleted", "truncated"])
def test_delta_is_not_current_after_file_loss(releases, pattern, fault):
    _, latest = releases
    (path,) = DATASET_DIRECTORY.glob(pattern.format(version_id=latest.id))
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
    if fault == "truncated":
        path.write_text("{")
    assert not is_delta_current(latest)


def test_full_disk_leaves_no_truncated_copy(releases, monkeypatch):
    earlier, _ = releases
    copy_path = get_copy_path(earlier)
    copy_path.unlink()
    monkeypatch.setattr("os.link", mock.Mock(side_effect=OSError(errno.EPERM, "Operation not permitted")))
    monkeypatch.setattr("os.fsync", mock.Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))

    with pytest.raises(OSError, match="No space left"):
        copy_delta_files(earlier)

    assert not copy_path.exists()


@pytest.mark.parametrize("method", ["materialize", "verify during a run"])
def test_repair_of_a_seed_also_repairs_its_hard_link(releases, method):
    earlier_id, latest_id = (version.id for version in releases)
    path = DATASET_DIRECTORY / latest_id / "observed/seed=0/part-00000.parquet"
    intact_bytes = path.read_bytes()
    path.write_bytes(bytes(len(intact_bytes)))
    (copy_path,) = DATASET_DIRECTORY.glob(f"delta/observed/version={latest_id}/seed=0/*")
    copy_path.write_bytes(bytes(len(intact_bytes)))  # Copying the fixture has separated the link from its source.

    config = read_config()
    if method == "materialize":
        list(run_dataset(config, config.get_dataset(CUPED), [0], reports=False))
    else:
        with open_staging(Store(config.root).open_version(CUPED, earlier_id)):
            assert str(copy_path) in run_dgp("verify").stdout
            assert run_dgp("verify", "--repair").exit_code == 0
    assert copy_path.read_bytes() == intact_bytes
