"""Real servers on loopback: Dask, S3 (SeaweedFS) and Postgres."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, find_free_port, is_listening, run_command, start_background_process, wait_until

DASK_COMMAND = [sys.executable, "-m", "dask"]
LOOPBACK_OPTIONS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def start_worker(address, env=None):
    return start_background_process(
        *DASK_COMMAND, "worker", address, "--nthreads", 1, "--no-nanny", *LOOPBACK_OPTIONS, env=env
    )


@contextlib.contextmanager
def start_cluster(worker_count, env=None):
    from distributed import Client

    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        stack.enter_context(start_background_process(*DASK_COMMAND, "scheduler", "--port", port, *LOOPBACK_OPTIONS))
        processes = [stack.enter_context(start_worker(address, env)) for _ in range(worker_count)]
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        wait_until(lambda: len(client.nthreads()) == worker_count)
        yield address, client, processes


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory, isolated_environment):
    """The endpoint of a server with the bucket `bench`."""
    import fsspec

    directory, port = tmp_path_factory.mktemp("s3"), find_free_port()
    keys = {"accessKey": os.environ["AWS_ACCESS_KEY_ID"], "secretKey": os.environ["AWS_SECRET_ACCESS_KEY"]}
    (directory / "s3.json").write_text(
        json.dumps({"identities": [{"name": "test", "credentials": [keys], "actions": ["Admin"]}]})
    )
    ports = [
        f"-{part}.port{kind}={find_free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
    ]
    ports += [f"-s3.port={port}", f"-s3.port.grpc={find_free_port()}", "-s3.port.iceberg=0"]
    command = ["weed", "server", "-s3", f"-dir={directory}", f"-s3.config={directory}/s3.json", *ports]
    command += [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
    ]
    endpoint = f"http://127.0.0.1:{port}"
    with start_background_process(*command, cwd=directory, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL):
        wait_until(lambda: is_listening(port))
        filesystem = fsspec.filesystem("s3", endpoint_url=endpoint)
        filesystem.makedirs("bench")
        # After its first write, SeaweedFS delays the next one until its master has warmed up (about 13 s).
        for name in ("first", "second"):
            filesystem.pipe_file(f"bench/warm-up/{name}", b".")
            time.sleep(0.5)
        yield endpoint


@pytest.fixture(scope="module")
def s3(s3_server):
    """A client of `s3_server`. While it exists, the environment selects that server."""
    import s3fs

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", s3_server)
        s3fs.S3FileSystem.clear_instance_cache()  # A cached client keeps the endpoint that it started with.
        yield s3fs.S3FileSystem(use_listings_cache=False)
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def postgres_url():
    user, port = "nobody" if os.geteuid() == 0 else None, find_free_port()  # Postgres refuses to run as root
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o777)
        initialization = run_command(
            "initdb", "--username=dagster", "--auth=trust", "--encoding=UTF8", "db", cwd=directory, user=user
        )
        assert initialization.exit_code == 0, initialization.stderr
        command = ["postgres", "-D", "db", "-h", "127.0.0.1", "-p", port, "-k", ""]
        with start_background_process(*command, cwd=directory, user=user, stderr=subprocess.DEVNULL):
            wait_until(lambda: run_command("pg_isready", "-h", "127.0.0.1", "-p", port).exit_code == 0)
            yield f"postgresql://dagster@127.0.0.1:{port}/postgres"


def use_postgres(url, monkeypatch):
    """Point $DAGSTER_HOME at an instance configured with the dagster.yaml from the docs."""
    settings = re.findall(r"```yaml[^\n]*\n(.*?)```", (REPOSITORY_ROOT / "docs/dagster.md").read_text(), re.S)[-1]
    home = Path("home").absolute()
    home.mkdir()
    (home / "dagster.yaml").write_text(settings)
    monkeypatch.setenv("DAGSTER_HOME", str(home))
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", url)
