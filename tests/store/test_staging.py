"""Cleanup of staging directories whose writer is on another host."""

import logging
import os
import shutil
import sys
import time

import pytest
from helpers import run_command

from dgp_pipeline.store.local import LocalFileSystem
from dgp_pipeline.store.process_identity import ABANDONED_AFTER_SECONDS
from dgp_pipeline.store.staging import open_staging
from dgp_pipeline.store.version import Version

VERSION_ID = "v0123456789ab"
REMOTE_PROCESS_IDENTITY = "00000000-1"


@pytest.fixture
def remote_directory(tmp_path):
    directory = tmp_path / f"dataset/_staging/{VERSION_ID}.{REMOTE_PROCESS_IDENTITY}.00000000"
    directory.mkdir(parents=True)
    (directory / "heartbeat").touch()
    return directory


@pytest.fixture
def version(tmp_path):
    return Version(LocalFileSystem(str(tmp_path)), "dataset", VERSION_ID)


def test_directory_with_recent_heartbeat_is_retained(version, remote_directory):
    with open_staging(version):
        assert remote_directory.exists()


def test_abandoned_directory_is_removed_and_logged(version, remote_directory, caplog):
    expired_time = time.time() - ABANDONED_AFTER_SECONDS - 1
    os.utime(remote_directory / "heartbeat", (expired_time, expired_time))
    with caplog.at_level(logging.INFO, "dgp_pipeline"), open_staging(version):
        assert not remote_directory.exists()
    assert caplog.messages == [f"Removing the abandoned staging directory {remote_directory}"]


WRITER_SCRIPT = f"""
import sys
from dgp_pipeline.store.local import LocalFileSystem
from dgp_pipeline.store.staging import open_staging
from dgp_pipeline.store.version import Version
with open_staging(Version(LocalFileSystem(sys.argv[1]), "dataset", "{VERSION_ID}")):
    pass
"""


def test_container_with_same_hostname_keeps_live_directory(version, tmp_path):
    unshare_command = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if not shutil.which("unshare") or run_command(*unshare_command, "true").exit_code != 0:
        pytest.skip("creating a pid namespace requires Linux, with user namespaces enabled")
    with open_staging(version) as staging:
        result = run_command(*unshare_command, sys.executable, "-c", WRITER_SCRIPT, tmp_path)
        assert result.exit_code == 0, result.stderr
        assert (tmp_path / staging.heartbeat_path).exists()
