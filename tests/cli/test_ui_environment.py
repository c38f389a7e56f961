"""The environment in which `dgp ui` loads the code location."""

import os
from pathlib import Path

import pytest
from helpers import (
    DGP_COMMAND,
    REPOSITORY_ROOT,
    find_free_port,
    is_listening,
    query_graphql,
    start_background_process,
    wait_until,
)


@pytest.mark.server
def test_user_process_imports_from_the_first_entry_of_pythonpath():
    Path("library").mkdir()
    Path("library/user_processes.py").write_text((REPOSITORY_ROOT / "tests/mine.py").read_text())
    Path("mine.py").write_text("from user_processes import Mine")
    Path("dgp.toml").write_text('[datasets.mine]\nprocess = "mine:Mine"')
    environment = {"PYTHONPATH": os.pathsep.join(["library", str(REPOSITORY_ROOT)])}
    port = find_free_port()
    with start_background_process(*DGP_COMMAND, "ui", "--port", port, env=environment) as process:
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        assert {"groupName": "mine"} in query_graphql(port, "{ assetNodes { groupName } }")["assetNodes"]
