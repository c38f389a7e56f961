"""A host Dagster project with its own executor and `store` resource, which merges the package's definitions."""

import dagster as dg

from dgp_pipeline import build_definitions, seed_partitions


@dg.asset(
    ins={"observed": dg.AssetIn(["bench", "cuped_binary_26", "observed"])},
    partitions_def=seed_partitions("cuped_binary_26", key_prefix="bench"),
    required_resource_keys={"store"},
)
def describe_input(context, observed):
    seeds = [int(seed) for seed in observed["seed"].unique()]
    return [context.resources.store, seeds, len(observed)]


host_definitions = dg.Definitions(
    assets=[describe_input],
    jobs=[
        dg.define_asset_job("with_upstream", dg.AssetSelection.assets(describe_input).upstream()),
        dg.define_asset_job("host_only", [describe_input]),
    ],
    resources={"store": dg.ResourceDefinition.hardcoded_resource("the host's")},
    executor=dg.multiprocess_executor,
)
package_definitions = build_definitions("dgp.toml", key_prefix="bench", datasets=["cuped_binary_26"])
defs = dg.Definitions.merge(host_definitions, package_definitions)

if __name__ == "__main__":
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        instance.add_dynamic_partitions("bench_cuped_binary_26_seeds", ["1"])
        for job_name in ("with_upstream", "host_only"):
            job = defs.resolve_job_def(job_name)
            result = job.execute_in_process(instance=instance, partition_key="1")
            print(job.executor_def.name, result.output_for_node("describe_input"))
