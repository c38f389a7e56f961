import dagster as dg
import pytest
from dagster_helpers import NAMES, open_store_instance
from helpers import CUPED

from dgp_pipeline import build_definitions
from dgp_pipeline.assets.partitions import add_seed_partitions


@pytest.fixture
def instance(store_path):
    """The embedded Dagster instance of a store with both small datasets."""
    with open_store_instance(store_path) as store_instance:
        yield store_instance


@pytest.fixture
def materialize(instance):
    """A function that runs the dataset's job as the UI does, on one `seed` or on the partitions in `tags`."""
    job = build_definitions(datasets=[CUPED]).resolve_job_def(NAMES.job)

    def execute_job(asset_names=None, seed=7, tags=None, root=None, **params):
        if tags is None:
            add_seed_partitions(instance, NAMES, [seed])
            tags = {"dagster/partition": str(seed)}
        selection = None if asset_names is None else [NAMES.get_asset_key(name) for name in asset_names]
        run_config = {"resources": {NAMES.params_key: {"config": params}}}
        if root is not None:
            run_config["resources"]["dgp_store"] = {"config": {"root": str(root)}}
        return job.execute_in_process(run_config, instance, raise_on_error=False, asset_selection=selection, tags=tags)

    return execute_job


@pytest.fixture
def evaluate_tick(instance):
    """A function that evaluates one tick of the release schedule."""
    definitions = build_definitions(datasets=[CUPED])

    def evaluate_schedule():
        with dg.build_schedule_context(instance, repository_def=definitions.get_repository_def()) as context:
            return definitions.resolve_schedule_def(f"{CUPED}_release").evaluate_tick(context)

    return evaluate_schedule
