"""A shared deployment on a real Postgres server, configured by the dagster.yaml in docs/dagster.md."""

import uuid

import dagster as dg
import pytest
from dagster_helpers import build_healthy_state, read_display_state
from deltalake import DeltaTable
from helpers import (
    CUPED,
    DGP_COMMAND,
    find_free_port,
    hash_files,
    is_listening,
    query_graphql,
    run_command,
    run_dgp,
    start_background_process,
    wait_until,
    write_config,
)
from servers import use_postgres

from dgp_pipeline import build_definitions, load
from dgp_pipeline.store.store import Store

pytestmark = pytest.mark.postgres

TICK_TIMEOUT_SECONDS = 240


def test_generate_and_ui_share_postgres(postgres_url, small_store_path, generated_store_path, monkeypatch):
    use_postgres(postgres_url, monkeypatch)
    result = run_command(*DGP_COMMAND, "generate")
    assert result.exit_code == 0, result.stderr
    assert hash_files(small_store_path) == hash_files(generated_store_path)
    assert not (small_store_path / ".dagster").exists()
    with dg.DagsterInstance.get() as instance:
        assert type(instance.event_log_storage).__name__ == "PostgresEventLogStorage"
        assert [run.is_success for run in instance.get_runs()] == [True, True]

    port = find_free_port()
    with start_background_process(*DGP_COMMAND, "ui", "--port", port):
        wait_until(lambda: is_listening(port))
        nodes = query_graphql(port, "{ assetNodes { assetMaterializations(limit: 1) { runId } } }")["assetNodes"]
        assert len(nodes) == 19
        assert all(len(node["assetMaterializations"]) == 1 for node in nodes)


def test_schedule_publishes_delta_tables_on_s3(s3, postgres_url, monkeypatch):
    root = f"s3://bench/{uuid.uuid4().hex}"
    use_postgres(postgres_url, monkeypatch)
    write_config(2000, "0-2", f'root = "{root}"\ncron = "* * * * *"\ndelta = true')
    with dg.DagsterInstance.get() as instance:
        with start_background_process(*DGP_COMMAND, "ui", "--port", find_free_port()):
            wait_until(lambda: any(run.is_finished for run in instance.get_runs()), TICK_TIMEOUT_SECONDS, interval=1)
        (run,) = instance.get_runs()
        assert run.is_success
        assert run.tags["dagster/schedule_name"] == f"{CUPED}_release"
        assert read_display_state(instance) == build_healthy_state(Store(root).open_version(CUPED).id)

        # The daemon's next tick would be a minute later.
        definitions = build_definitions()
        with dg.build_schedule_context(instance, repository_def=definitions.get_repository_def()) as context:
            assert (
                "Nothing to do"
                in definitions.resolve_schedule_def(f"{CUPED}_release").evaluate_tick(context).skip_message
            )

    delta_table = DeltaTable(f"{root}/{CUPED}/delta/observed", storage_options={"allow_http": "true"})
    delta_rows = delta_table.to_pandas().sort_values(["seed", "user_id"])
    released_rows = load(CUPED)
    assert len(released_rows) == 6000
    assert delta_rows[["seed", "y"]].to_numpy().tolist() == released_rows[["seed", "y"]].to_numpy().tolist()
    assert run_dgp("verify").exit_code == 0
