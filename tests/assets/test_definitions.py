"""Loading the definitions while the store is unreachable."""

import socket
import sys
from pathlib import Path

import dagster as dg
import pytest
from helpers import CUPED, OBS, run_command

from dgp_pipeline import build_definitions

HOST_SCRIPT = """
import dagster as dg
from dgp_pipeline import build_definitions
definitions = build_definitions(root="s3://bench/store")
dg.Definitions.validate_loadable(definitions)
print(*(job.name for job in definitions.jobs))
"""


def test_enabled_datasets_load_if_a_local_store_cannot_be_listed(small_store_path, caplog):
    Path("data").symlink_to("data")
    definitions = build_definitions()
    dg.Definitions.validate_loadable(definitions)
    assert [job.name for job in definitions.jobs] == [f"generate_{CUPED}", f"generate_{OBS}"]
    assert "Defining only the enabled datasets" in caplog.text


@pytest.mark.server
@pytest.mark.parametrize("accepts_connections", [False, True], ids=["closed port", "silent port"])
def test_enabled_datasets_load_during_an_s3_outage(small_store_path, accepts_connections):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if accepts_connections:
            server.listen()
        environment = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.getsockname()[1]}"}
        result = run_command(sys.executable, "-c", HOST_SCRIPT, env=environment, timeout=120)
    assert (result.exit_code, result.stdout) == (0, f"generate_{CUPED} generate_{OBS}\n"), result.stderr
    (warning,) = result.stderr.splitlines()
    assert "listing s3://bench/store failed" in warning


@pytest.mark.server
def test_named_datasets_load_without_a_request_to_s3(small_store_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.getsockname()[1]}")
        dg.Definitions.validate_loadable(build_definitions(root="s3://bench/store", datasets=CUPED))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
