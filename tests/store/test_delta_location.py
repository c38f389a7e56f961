"""A Delta table's log goes to the same directory and server as its data files."""

import uuid
from pathlib import Path
from unittest import mock

import pytest
from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError
from helpers import CUPED, assert_refused, run_dgp, run_generate, write_config

from dgp_pipeline.errors import InputError
from dgp_pipeline.store.delta_log import DeltaSnapshot
from dgp_pipeline.store.s3 import S3FileSystem

ROOT_NAME = "a#b?c%20d é+&*[e]^|{f}"


def publish_release_and_seed(monkeypatch, root):
    """Create each table, append to it and overwrite it, which are deltalake's three kinds of commit."""
    monkeypatch.setenv("DGP_ROOT", root)
    write_config(10, "0", more="delta = true")
    run_generate()
    run_generate("--seeds", 1)
    write_config(20, "0", more="delta = true")
    run_generate()
    result = run_dgp("verify")
    assert result.exit_code == 0, result


@pytest.mark.slow
def test_local_root_may_contain_reserved_characters(monkeypatch):
    root = Path("parent", ROOT_NAME).absolute()
    publish_release_and_seed(monkeypatch, str(root))
    assert list(root.parent.iterdir()) == [root]
    assert DeltaTable((root / CUPED / "delta/observed").as_uri()).version() == 2


@pytest.mark.server
def test_s3_root_may_contain_reserved_characters(s3, monkeypatch):
    parent = f"s3://bench/{uuid.uuid4().hex}"
    publish_release_and_seed(monkeypatch, f"{parent}/{ROOT_NAME}")
    assert S3FileSystem(parent).list_names("") == [ROOT_NAME]
    assert len(S3FileSystem(parent).list_names(f"{ROOT_NAME}/{CUPED}/delta/observed/_delta_log")) == 3


@pytest.fixture
def open_delta_table(monkeypatch):
    """A mock of `DeltaTable`, so that deltalake connects to nothing."""
    open_table = mock.Mock(side_effect=TableNotFoundError)
    monkeypatch.setattr("dgp_pipeline.store.delta_log.DeltaTable", open_table)
    monkeypatch.setattr("s3fs.S3FileSystem.cachable", False)  # A cached client has other settings.
    return open_table


@pytest.mark.server
@pytest.mark.parametrize(
    ("addressing_style", "expected_endpoint"), [("auto", "http://localhost:2"), ("virtual", "http://bench.localhost:2")]
)
@pytest.mark.parametrize("bucket_region", [None, "eu-north-1"])
def test_delta_receives_settings_of_aws_profile(
    open_delta_table, monkeypatch, addressing_style, expected_endpoint, bucket_region
):
    headers = {"x-amz-bucket-region": bucket_region} if bucket_region else {}
    monkeypatch.setattr(S3FileSystem, "_send_request", lambda *_, **__: {"ResponseMetadata": {"HTTPHeaders": headers}})
    Path("aws_config").write_text(
        "[profile warehouse]\nendpoint_url = http://localhost:2\nregion = eu-west-1\n"
        "aws_access_key_id = profile-key\naws_secret_access_key = profile-secret\naws_session_token = profile-token\n"
        f"s3 =\n  addressing_style = {addressing_style}\n"
    )
    for name in ("AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", "aws_config")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "absent")
    monkeypatch.setenv("AWS_PROFILE", "warehouse")

    DeltaSnapshot(S3FileSystem("s3://bench/a#b"), "table")

    expected_options = {
        "aws_endpoint": expected_endpoint,
        "aws_endpoint_url_s3": expected_endpoint,
        "aws_virtual_hosted_style_request": "true" if addressing_style == "virtual" else "false",
        "allow_http": "true",
        "aws_region": bucket_region or "eu-west-1",
        "aws_access_key_id": "profile-key",
        "aws_secret_access_key": "profile-secret",
        "aws_session_token": "profile-token",
    }
    open_delta_table.assert_called_once_with("s3://bench/a%23b/table", storage_options=expected_options)


@pytest.mark.server
@pytest.mark.parametrize("prefix", ["a/../b", "a/./b", "a//b"])
def test_s3_root_that_no_uri_expresses_is_rejected(open_delta_table, prefix):
    with pytest.raises(InputError, match="Delta tables require a root without"):
        DeltaSnapshot(S3FileSystem(f"s3://bench/{prefix}"), "table")
    open_delta_table.assert_not_called()


def test_s3_root_with_version_id_query_is_rejected():
    assert_refused(run_dgp("list", "--root", "s3://bench/a?versionId=1"), "must not contain '?versionId='")
