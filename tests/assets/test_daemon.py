"""The real Dagster daemon, started by `dgp ui` or `dagster dev`. The schedule ticks once a minute."""

import shutil

import dagster as dg
import pytest
from helpers import (
    CUPED,
    DGP_COMMAND,
    OBS,
    REPOSITORY_ROOT,
    find_free_port,
    get_latest_directory,
    is_listening,
    query_graphql,
    replace_in_file,
    start_background_process,
    stat_files,
    wait_until,
)

from dgp_pipeline import load

pytestmark = pytest.mark.server

TICK_TIMEOUT_SECONDS = 240
SCHEDULED_CONFIG = f"""
cron = "* * * * *"

[datasets.{OBS}]
enabled = false

[datasets.{CUPED}]
rows = 2000
seeds = "0-2"
parameters = {{ theta_logit = 0.38 }}
"""


def has_skipped_tick(instance):
    (schedule,) = (state for state in instance.all_instigator_state() if state.instigator_name == f"{CUPED}_release")
    ticks = instance.get_ticks(schedule.instigator_origin_id, schedule.selector_id)
    return any("Nothing to do" in (tick.skip_reason or "") for tick in ticks)


def fetch_partition_keys(port):
    """Return each asset's partition keys."""
    nodes = query_graphql(port, "{ assetNodes { partitionKeys } }")["assetNodes"]
    return [node["partitionKeys"] for node in nodes]


def test_schedule_publishes_one_version_for_each_configuration(tmp_path):
    config_path = tmp_path / "dgp.toml"
    root = tmp_path / "data"
    config_path.write_text(SCHEDULED_CONFIG)
    with start_background_process(*DGP_COMMAND, "ui", "--port", find_free_port()):
        wait_until((root / CUPED / "latest.json").exists, TICK_TIMEOUT_SECONDS)
        first_directory = get_latest_directory(root, CUPED)
        with dg.DagsterInstance.from_config(str(root / ".dagster")) as instance:
            wait_until(lambda: has_skipped_tick(instance), TICK_TIMEOUT_SECONDS, interval=1)
            assert [run.is_success for run in instance.get_runs()] == [True]
        original_stats = stat_files(first_directory)

        replace_in_file(config_path, "0.38", "0.0")
        wait_until(lambda: get_latest_directory(root, CUPED) != first_directory, TICK_TIMEOUT_SECONDS)
    assert (load(CUPED, "oracle").cate == 0).all()
    assert list(load(CUPED).seed.unique()) == [0, 1, 2]
    assert stat_files(first_directory) == original_stats


def test_dagster_dev_loads_the_workspace_file_and_registers_seeds(tmp_path):
    port = find_free_port()
    shutil.copy(REPOSITORY_ROOT / "dagster.yaml", tmp_path)
    command = [DGP_COMMAND[0], "-m", "dagster", "dev", "--host", "127.0.0.1", "--port", port]
    default_keys = [str(seed) for seed in range(10)]
    table_count = 13
    with start_background_process(*command, "--workspace", REPOSITORY_ROOT / "workspace.yaml"):
        wait_until(lambda: is_listening(port))
        wait_until(lambda: fetch_partition_keys(port).count(default_keys) == table_count, interval=1)
