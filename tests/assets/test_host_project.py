"""The definitions merged into another Dagster project."""

import shutil
import sys
from pathlib import Path

import dagster as dg
import pytest
from dagster.components.testing import create_defs_folder_sandbox
from helpers import CUPED, REPOSITORY_ROOT, SMALL_CONFIG, run_command

from dgp_pipeline import build_definitions, seed_partitions

# For each of its two jobs: the executor, the host's resource, and the seeds and row count that its asset read.
EXPECTED_HOST_OUTPUT = """multiprocess ["the host's", [1], 2000]\n""" * 2


@pytest.mark.slow
def test_host_keeps_its_executor_and_resources_and_reads_one_seed(small_store_path):
    script_path = shutil.copy(REPOSITORY_ROOT / "tests/host_project.py", ".")
    result = run_command(sys.executable, script_path)
    assert result.stdout == EXPECTED_HOST_OUTPUT, result.stderr


def test_component_loads_from_defs_yaml():
    attributes = {"config": "dgp.toml", "key_prefix": "bench", "datasets": [CUPED]}
    with create_defs_folder_sandbox() as sandbox:
        component_directory = Path(sandbox.defs_folder_path, "bench")
        component_directory.mkdir()
        (component_directory / "dgp.toml").write_text(SMALL_CONFIG)
        (component_directory / "defs.yaml").write_text(f"type: dgp_pipeline.DgpComponent\nattributes: {attributes}")
        with sandbox.build_all_defs() as definitions:
            assert dg.AssetKey(["bench", CUPED, "observed"]) in definitions.resolve_all_asset_keys()


@pytest.mark.parametrize("registered_keys", [[], ["0"], ["0", "1", "2", "7"]])
def test_unpartitioned_asset_reads_every_published_seed(store_path, registered_keys):
    @dg.asset(ins={"observed": dg.AssetIn([CUPED, "observed"])})
    def list_seeds(observed):
        return list(observed["seed"].unique())

    definitions = dg.Definitions.merge(dg.Definitions([list_seeds]), build_definitions(datasets=CUPED))
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions(seed_partitions(CUPED).name, registered_keys)
        job = definitions.resolve_implicit_global_asset_job_def()
        result = job.execute_in_process(instance=instance, asset_selection=[list_seeds.key])
    assert result.output_for_node("list_seeds") == [0, 1, 2]


@pytest.mark.slow
def test_check_with_too_few_rows_does_not_block_a_downstream_step(small_store_path):
    @dg.asset(ins={"treatment": dg.AssetIn([CUPED, "treatment"])}, partitions_def=seed_partitions(CUPED))
    def count_rows(treatment):
        return len(treatment)

    Path("dgp.toml").write_text(f"[datasets.{CUPED}]\nrows = 12")
    definitions = dg.Definitions.merge(dg.Definitions([count_rows]), build_definitions(datasets=CUPED))
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions(seed_partitions(CUPED).name, ["0"])
        job = definitions.resolve_implicit_global_asset_job_def()
        selection = [dg.AssetKey([CUPED, "treatment"]), count_rows.key]
        result = job.execute_in_process(instance=instance, partition_key="0", asset_selection=selection)
    assert not all(evaluation.passed for evaluation in result.get_asset_check_evaluations())
    assert result.output_for_node("count_rows") == 12
