"""`dgp ui`: serve the Dagster UI over the store's instance."""

import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from dgp_pipeline.assets.definitions import list_displayed_datasets
from dgp_pipeline.assets.event_sync import sync_events
from dgp_pipeline.assets.instance import open_instance
from dgp_pipeline.assets.names import DagsterNames
from dgp_pipeline.assets.runs import mark_abandoned_runs_failed
from dgp_pipeline.assets.specs import build_check_specs
from dgp_pipeline.cli.output import print_message
from dgp_pipeline.config import Config, read_config
from dgp_pipeline.errors import InputError
from dgp_pipeline.store.store import Store

HOST = "127.0.0.1"


def run_ui(port: int, root: str | None) -> NoReturn:
    """Synchronize the instance with the store, then replace this process with `dagster dev`."""
    config = read_config(root)
    dataset_names = list_displayed_datasets(config)
    # An invalid process raises a one-line error here. In the code location it would print a long traceback.
    for name in dataset_names:
        build_check_specs(config.get_dataset(name), DagsterNames(name))
    _require_free_port(port)
    dagster_home = _sync_instance(config, dataset_names)
    environment = _build_environment(config, dagster_home)

    expanded_groups = ",".join(f"global@global:{name}" for name in dataset_names)
    graph_url = f"http://{HOST}:{port}/asset-groups?expanded={expanded_groups}"
    print_message(f"Starting the Dagster UI; Ctrl-C stops it. The graph: {graph_url}")

    command = [sys.executable, "-m", "dagster", "dev", "--host", HOST, "--port", str(port), "--log-level", "warning"]
    command += ["--module-name", "dgp_pipeline.definitions", "--working-directory", dagster_home]
    # `dagster dev` lets a .env in its working directory override the environment, and warns about a dagster.yaml
    # there. This module's directory contains neither.
    os.chdir(Path(__file__).parent)
    os.execve(sys.executable, command, environment)


def _require_free_port(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {reason}; choose another with --port") from error


def _sync_instance(config: Config, dataset_names: Sequence[str]) -> str:
    """Synchronize the store's instance with each dataset, and return the instance's directory."""
    try:
        store = Store(config.root)
        with open_instance(store) as instance:
            for name in dataset_names:
                mark_abandoned_runs_failed(instance, store, DagsterNames(name))
                sync_events(instance, config, DagsterNames(name))
            return str(instance.root_directory)
    except OSError as error:
        raise InputError(f"cannot write to the root {config.root}: {error.strerror}") from error


def _build_environment(config: Config, dagster_home: str) -> dict[str, str]:
    environment = {
        **os.environ,
        "DAGSTER_HOME": dagster_home,
        "DGP_ROOT": config.root,
        # A module in the user's directory must not shadow a library.
        "PYTHONSAFEPATH": "1",
        # `dagster dev` warns that `dg dev` supersedes it, but that needs another package.
        "PYTHONWARNINGS": "ignore",
    }
    if config.path.exists():
        environment["DGP_CONFIG"] = str(config.path)
    # The server runs in another working directory, so relative entries must become absolute.
    if search_path := os.environ.get("PYTHONPATH"):
        entries = map(os.path.abspath, search_path.split(os.pathsep))
        # Dagster removes `sys.path[0]` while it loads the definitions. With PYTHONSAFEPATH, that is the first entry.
        environment["PYTHONPATH"] = os.pathsep.join([os.devnull, *entries])
    return environment
