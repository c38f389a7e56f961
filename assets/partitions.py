"""Seeds as dynamic partitions. Each dataset has one partition set, whose keys are seeds in decimal."""

import itertools
from collections.abc import Iterable, Sequence

import dagster as dg

from dgp_pipeline.assets.names import DagsterNames
from dgp_pipeline.errors import InputError
from dgp_pipeline.integers import parse_integer
from dgp_pipeline.model.seeds import MAX_SEED

MAX_SEEDS_PER_RUN = 2000
# SQLite limits the number of bound values in one statement.
MAX_KEYS_PER_INSERT = 5000


def add_seed_partitions(instance: dg.DagsterInstance, names: DagsterNames, seeds: Iterable[int]) -> None:
    """Register a partition for each seed that has none."""
    existing_keys = set(instance.get_dynamic_partitions(names.partition_set))
    new_keys = [key for key in dict.fromkeys(map(str, seeds)) if key not in existing_keys]
    for batch in itertools.batched(new_keys, MAX_KEYS_PER_INSERT, strict=False):
        instance.add_dynamic_partitions(names.partition_set, list(batch))


def plan_run_tags(instance: dg.DagsterInstance, names: DagsterNames, seeds: Sequence[int]) -> list[dict[str, str]]:
    """Register `seeds`, and return the partition tags of the runs that together cover exactly those seeds."""
    add_seed_partitions(instance, names, seeds)
    requested_keys = set(map(str, seeds))
    # A run takes one range of keys, and Dagster orders keys by registration, not by value.
    registered_keys = instance.get_dynamic_partitions(names.partition_set)
    run_tags = []
    for is_requested, adjacent_keys in itertools.groupby(registered_keys, lambda key: key in requested_keys):
        if is_requested:
            for batch in itertools.batched(adjacent_keys, MAX_SEEDS_PER_RUN, strict=False):
                run_tags.append(_build_partition_tags(batch))
    return run_tags


def _build_partition_tags(keys: Sequence[str]) -> dict[str, str]:
    if len(keys) == 1:
        return {"dagster/partition": keys[0]}
    return {"dagster/asset_partition_range_start": keys[0], "dagster/asset_partition_range_end": keys[-1]}


def parse_partition_keys(keys: Sequence[str]) -> tuple[list[int], list[str]]:
    """Return the seeds in `keys`, and an error message for each invalid key. The UI accepts any text as a key."""
    if not keys:
        raise InputError("the partition range is empty or reversed; its start must have been registered before its end")
    seeds = []
    error_messages = []
    for key in keys:
        try:
            seeds.append(_parse_partition_key(key))
        except InputError as error:
            error_messages.append(f"{error}; remove it with Delete partitions, in the asset's Materialize menu")
    return seeds, error_messages


def _parse_partition_key(key: str) -> int:
    seed = parse_integer("a partition key", key, 0, MAX_SEED)
    if key != str(seed):
        raise InputError(f"the partition key of seed {seed} must be '{seed}'; got {key!r}")
    return seed
