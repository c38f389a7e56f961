"""A run launched as the launchpad does: through the GraphQL API of the web server that `dgp ui` starts."""

import json

import pytest
from dagster_helpers import NAMES
from helpers import (
    CUPED,
    DGP_COMMAND,
    find_free_port,
    hash_files,
    is_listening,
    query_graphql,
    start_background_process,
    wait_until,
)
from servers import start_cluster

pytestmark = pytest.mark.server

SEED_FILES_PATTERN = f"{CUPED}/v*/*/seed=*/*"


def launch_run(port, run_config, first_seed, last_seed):
    """Launch the dataset's job on a range of seeds, and return the run's id."""
    mutation = f"""mutation {{ launchRun(executionParams: {{
        selector: {{
            repositoryLocationName: "dgp_pipeline.definitions", repositoryName: "__repository__", jobName: "{NAMES.job}"
        }}
        runConfigData: {json.dumps(json.dumps(run_config))}
        executionMetadata: {{ tags: [
            {{ key: "dagster/asset_partition_range_start", value: "{first_seed}" }}
            {{ key: "dagster/asset_partition_range_end", value: "{last_seed}" }}
        ] }}
    }}) {{ __typename ... on LaunchRunSuccess {{ run {{ id }} }} }} }}"""
    result = query_graphql(port, mutation)["launchRun"]
    assert result["__typename"] == "LaunchRunSuccess"
    return result["run"]["id"]


def fetch_run(port, run_id):
    return query_graphql(port, f'{{ runOrError(runId: "{run_id}") {{ ... on Run {{ status endTime }} }} }}')[
        "runOrError"
    ]


def test_run_config_selects_a_dask_cluster(small_store_path, generated_store_path):
    # The worker cannot import this module, so the function is local, which pickles it by value.
    def record_written_paths(dask_worker):
        """Make a Dask worker append the path of each file that it writes to its attribute `written_paths`."""
        from dgp_pipeline.store.local import LocalFileSystem

        original_write = LocalFileSystem.write_bytes
        dask_worker.written_paths = []

        def write_and_record(self, path, data):
            dask_worker.written_paths.append(path)
            original_write(self, path, data)

        LocalFileSystem.write_bytes = write_and_record

    port = find_free_port()
    with start_background_process(*DGP_COMMAND, "ui", "--port", port), start_cluster(1) as (address, client, _):
        client.run(record_written_paths)
        wait_until(lambda: is_listening(port))
        # Like the launchpad's default configuration, this names the root.
        store_config = {"root": str(small_store_path), "scheduler": address}
        run_id = launch_run(port, {"resources": {"dgp_store": {"config": store_config}}}, 0, 2)
        wait_until(lambda: fetch_run(port, run_id)["endTime"], interval=1)
        assert fetch_run(port, run_id)["status"] == "SUCCESS"
        (written_paths,) = client.run(lambda dask_worker: dask_worker.written_paths).values()

    file_hashes = hash_files(small_store_path, SEED_FILES_PATTERN)
    assert file_hashes == hash_files(generated_store_path, SEED_FILES_PATTERN)
    assert sum(path.endswith(".parquet") for path in written_paths) == len(file_hashes) == 21
