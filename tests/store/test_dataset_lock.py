"""The dataset's lock, in a local directory and on S3."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import start_background_process, wait_until

from dgp_pipeline.errors import RunError
from dgp_pipeline.store import lease, lock
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.roots import open_filesystem

LOCK_PATH = "dataset/_lock"
REMOTE_OWNER = "00000000-1 00"
HOLDER_SCRIPT = """
import sys, time
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.roots import open_filesystem
with lock_dataset(open_filesystem(sys.argv[1]), "dataset"):
    print("locked", flush=True)
    time.sleep(600)
"""


@pytest.fixture
def s3_filesystem(s3_root):
    return open_filesystem(s3_root)


@pytest.fixture(params=["local", pytest.param("s3", marks=pytest.mark.server)])
def filesystem(request, tmp_path):
    return open_filesystem(str(tmp_path)) if request.param == "local" else request.getfixturevalue("s3_filesystem")


def enter_lock(filesystem):
    with lock_dataset(filesystem, "dataset"):
        pass


def test_concurrent_increments_are_not_lost(filesystem):
    filesystem.write_bytes("counter", b"0")

    def increment_counter(_):
        with lock_dataset(filesystem, "dataset"), lock_dataset(filesystem, "dataset"):  # It is re-entrant.
            count = int(filesystem.read_bytes("counter"))
            time.sleep(0.005)
            filesystem.write_bytes("counter", str(count + 1).encode())

    with ThreadPoolExecutor(4) as executor:
        list(executor.map(increment_counter, range(20)))
    assert filesystem.read_bytes("counter") == b"20"


def test_lock_of_another_process_times_out_until_that_process_is_killed(filesystem, monkeypatch):
    monkeypatch.setattr(lock, "TIMEOUT_SECONDS", 0.2)
    command = [sys.executable, "-c", HOLDER_SCRIPT, filesystem.root]
    with start_background_process(*command, stdout=subprocess.PIPE) as holder, holder.stdout:
        assert holder.stdout.readline() == b"locked\n"
        with pytest.raises(RunError, match="another command has been changing"):
            enter_lock(filesystem)
        holder.kill()
        holder.wait()
    enter_lock(filesystem)


@pytest.mark.server
def test_lease_of_another_host_is_taken_over_only_after_it_expires(s3_filesystem, monkeypatch):
    assert s3_filesystem.try_write_lease(LOCK_PATH, REMOTE_OWNER, None)
    waiter = s3_filesystem.create_lock(LOCK_PATH)
    assert not waiter.try_acquire()

    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.1)
    time.sleep(0.2)
    assert s3_filesystem.try_write_lease(LOCK_PATH, REMOTE_OWNER, s3_filesystem.read_lease_holder(LOCK_PATH))
    assert not waiter.try_acquire()  # The holder has just renewed it.
    time.sleep(0.2)
    assert waiter.try_acquire()
    waiter.release()
    assert s3_filesystem.read_lease_holder(LOCK_PATH) is None


@pytest.mark.server
def test_holder_renews_its_lease(s3_filesystem, monkeypatch):
    monkeypatch.setattr(lease, "RENEWAL_SECONDS", 0.05)
    with lock_dataset(s3_filesystem, "dataset"):
        first_holder = s3_filesystem.read_lease_holder(LOCK_PATH)
        wait_until(lambda: s3_filesystem.read_lease_holder(LOCK_PATH).etag != first_holder.etag, timeout=30)
        assert not s3_filesystem.try_write_lease(LOCK_PATH, REMOTE_OWNER, first_holder)


@pytest.mark.server
def test_holder_reports_a_lost_lease_and_leaves_the_new_one(s3_filesystem):
    with pytest.raises(RunError, match="expired while this command held it"), lock_dataset(s3_filesystem, "dataset"):
        s3_filesystem.try_write_lease(LOCK_PATH, REMOTE_OWNER, s3_filesystem.read_lease_holder(LOCK_PATH))
    assert s3_filesystem.read_lease_holder(LOCK_PATH).owner == REMOTE_OWNER
