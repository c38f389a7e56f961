"""The commands against a real S3 server (SeaweedFS) on loopback."""

import hashlib
import signal
import sys
from unittest import mock

import pandas as pd
import pytest
from helpers import (
    CUPED,
    DGP_COMMAND,
    SIGNALLED_GENERATE_SCRIPT,
    assert_refused,
    find_free_port,
    hash_files,
    is_listening,
    query_graphql,
    replace_in_file,
    run_command,
    run_dgp,
    run_generate,
    start_background_process,
    wait_until,
    write_config,
)
from servers import start_cluster
from store_helpers import assert_repair_succeeds

from dgp_pipeline import load
from dgp_pipeline.model.streams import ROWS_PER_PART
from dgp_pipeline.store.store import Store

pytestmark = pytest.mark.server


def hash_s3_files(s3, root):
    """Return the S3 equivalent of `hash_files`, which also omits the records that contain timestamps."""
    prefix = root.removeprefix("s3://") + "/"
    return {
        path.removeprefix(prefix): hashlib.sha256(s3.cat_file(path)).hexdigest()
        for path in s3.find(root)
        if "/_releases/" not in path and "/_versions/" not in path
    }


@pytest.fixture
def version_url(s3_root):
    """The URL of the latest release of `CUPED`, after generating both small datasets on S3."""
    result = run_dgp("generate", "--json")
    assert result.exit_code == 0, result.stderr
    return result.json[0]["path"]


def publish_smaller_release(directory):
    replace_in_file(directory / "dgp.toml", "rows = 2000", "rows = 100")
    assert run_dgp("generate", CUPED).exit_code == 0


def test_generate_writes_same_bytes_as_local_store(s3, s3_root, version_url, generated_store_path, tmp_path):
    assert hash_s3_files(s3, s3_root) == hash_files(generated_store_path)
    assert not (tmp_path / "data").exists()


def test_readers_return_same_results_as_local_store(s3, version_url, generated_store_path):
    pd.testing.assert_frame_equal(load(CUPED), load(CUPED, root=generated_store_path))
    assert len(pd.read_parquet(f"{version_url}/observed".removeprefix("s3://"), filesystem=s3)) == 6000
    assert [entry["seeds"] for entry in run_dgp("list", "--json").json] == [[0, 1, 2], [0, 1, 2]]
    assert run_dgp("score", CUPED).stdout == run_dgp("score", CUPED, "--root", generated_store_path).stdout


def test_repair_restores_truncated_file(s3, s3_root, version_url, generated_store_path):
    s3.pipe_file(f"{version_url}/oracle/seed=1/part-00000.parquet", b"truncated")
    assert run_dgp("verify").exit_code == 1
    assert_repair_succeeds()
    assert hash_s3_files(s3, s3_root) == hash_files(generated_store_path)


def test_prune_retains_foreign_files(s3, version_url, tmp_path):
    publish_smaller_release(tmp_path)
    foreign_url = f"{version_url}/notes.txt"
    s3.pipe_file(foreign_url, b"notes")

    assert run_dgp("prune", "--keep", 1, "--yes").exit_code == 0

    assert s3.find(version_url) == [foreign_url.removeprefix("s3://")]
    assert len(load(CUPED)) == 300


def test_ui_lists_assets(version_url):
    port = find_free_port()
    with start_background_process(*DGP_COMMAND, "ui", "--port", port):
        wait_until(lambda: is_listening(port))
        assert len(query_graphql(port, "{ assetNodes { id } }")["assetNodes"]) == 19


def test_cluster_completes_killed_run(s3, s3_root, generated_store_path):
    command = [sys.executable, "-c", SIGNALLED_GENERATE_SCRIPT, "write_bytes", "observed/seed=1", int(signal.SIGKILL)]
    assert run_command(*command, env={"DGP_THREADS": "1"}).exit_code == -signal.SIGKILL
    assert run_dgp("list", "--json").json[0]["seeds"] == [0]

    with start_cluster(1) as (address, _, _):
        assert run_dgp("generate", "--scheduler", address, "--json").json[0]["made"] == [1, 2]

    assert hash_s3_files(s3, s3_root) == hash_files(generated_store_path)


def test_missing_bucket_is_rejected(s3):
    assert_refused(run_dgp("generate", "--root", "s3://absent/x"), "cannot reach the root s3://absent/x")


def test_wrong_secret_key_is_rejected(s3):
    result = run_command(*DGP_COMMAND, "list", "--root", "s3://bench/x", env={"AWS_SECRET_ACCESS_KEY": "other"})
    assert_refused(result, "cannot reach")


def install_request_hook(monkeypatch, hook):
    """Call `hook(operation, arguments)` before each S3 request of this process."""
    from aiobotocore.client import AioBaseClient

    send_request = AioBaseClient._make_api_call

    def send_request_with_hook(self, operation, arguments):
        hook(operation, arguments)
        return send_request(self, operation, arguments)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", send_request_with_hook)


@pytest.fixture
def sent_requests(s3_root, monkeypatch):
    """A list that collects the operation and the key or prefix of each S3 request."""
    requests = []

    def record_request(operation, arguments):
        targets = arguments["Delete"]["Objects"] if operation == "DeleteObjects" else [arguments]
        requests.extend((operation, target.get("Key", target.get("Prefix"))) for target in targets)

    install_request_hook(monkeypatch, record_request)
    return requests


def generate_release_and_multipart_trial():
    """Generate five seeds of one part each, then one trial seed of two parts."""
    write_config(100, "0-4")
    run_generate()
    run_generate("--rows", ROWS_PER_PART + 1, "--seeds", 0)


def test_generate_sends_bounded_number_of_requests(sent_requests):
    write_config(100, "0-4")
    run_generate()
    assert 0 < len(sent_requests) < 260


def test_requests_stay_within_root_prefix(s3_root, sent_requests):
    generate_release_and_multipart_trial()
    for command in (["list"], ["verify"], ["prune", "--yes"]):
        assert run_dgp(*command).exit_code == 0
    prefix = s3_root.removeprefix("s3://bench/") + "/"
    assert [key for _, key in sent_requests if not key.startswith(prefix)] == []


def test_generate_writes_each_data_file_once(sent_requests):
    generate_release_and_multipart_trial()
    written_keys = [
        key for operation, key in sent_requests if operation in ("PutObject", "CopyObject") and "/part-" in key
    ]
    table_count = 7
    part_count = 5 + 2
    assert len(written_keys) == len(set(written_keys)) == table_count * part_count


@pytest.mark.parametrize(
    ("command", "successful_request_count"),
    [(["list"], 3), (["verify"], 20), (["generate", "--seeds", "2-5"], 70)],
    ids=["list", "verify", "generate"],
)
def test_outage_is_reported_in_one_line(s3_root, monkeypatch, command, successful_request_count):
    from botocore.exceptions import EndpointConnectionError

    write_config(100)
    run_generate()
    request_count = 0

    def raise_after_limit(operation, arguments):
        nonlocal request_count
        request_count += 1
        if request_count > successful_request_count:
            raise EndpointConnectionError(endpoint_url="http://127.0.0.1")

    install_request_hook(monkeypatch, raise_after_limit)
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)

    result = run_dgp(*command)

    assert result.exit_code == 1
    assert "cannot reach s3://" in result.stderr.splitlines()[-1]


def test_directory_is_deleted_in_batches(s3_root, monkeypatch):
    filesystem = Store(s3_root).filesystem
    for index in range(5):
        filesystem.write_bytes(f"directory/{index}", b".")
    monkeypatch.setattr("dgp_pipeline.store.s3._MAX_KEYS_PER_DELETE", 3)
    monkeypatch.setattr(filesystem, "_send_request", mock.Mock(wraps=filesystem._send_request))
    filesystem.remove_tree("directory")
    operations = [call.args[0] for call in filesystem._send_request.call_args_list]
    assert operations == ["list_objects_v2", "delete_objects", "delete_objects"]
    assert filesystem.list_file_sizes("directory") == {}
