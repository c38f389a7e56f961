"""The version id: a digest of a dataset's declarations, and of the values that its code draws for a probe sample."""

import functools
import hashlib
import inspect
import json
from collections.abc import Sequence

import numpy as np

from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.estimands import compute_term_means
from dgp_pipeline.model.evaluation import evaluate_equation, get_definition
from dgp_pipeline.model.numerics import Value
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block, Process
from dgp_pipeline.model.streams import ROWS_PER_BLOCK, ROWS_PER_PART

PROBE_ROW_COUNT = 8192


def compute_version_id(dataset: Dataset) -> str:
    """Return an id that changes whenever the dataset's data would. It does not depend on the seeds."""
    return _compute_version_id(dataset.population, dataset.row_count, dataset.process.revision)


@functools.lru_cache(maxsize=64)
def _compute_version_id(population: Population, row_count: int, revision: int | str) -> str:
    schemas = {
        table: [
            [column.name, column.type_name, column.role, column.low, column.high, column.categories]
            for column in columns
        ]
        for table, columns in population.tables.items()
    }
    content = {
        "process": [population.process.name, revision],
        "parameters": population.params.to_dict(),
        "rows": [row_count, ROWS_PER_BLOCK, ROWS_PER_PART],
        "tables": schemas,
        "probe": _compute_column_checksums(population),
    }
    # An author can edit overridden estimands without changing any column.
    if inspect.getattr_static(population.process, "estimands") is not vars(Process)["estimands"]:
        content["estimands"] = _compute_estimand_checksums(population)
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    # The prefix stops spreadsheets and YAML from parsing an id such as 12345e678901 as a number.
    return "v" + digest[:12]


@functools.lru_cache(maxsize=32)
def _compute_column_checksums(population: Population) -> dict[str, list[str]]:
    """Return checksums of each column in the probe sample, and of the parameters of its distribution."""
    block = _create_probe_block(population)
    checksums = {}
    for name in population.columns:
        definition = get_definition(block, name)
        checksums[name] = [_compute_checksum(block[name])]
        # The parameters reveal a change that is too small to alter any of the sample's discrete draws.
        if isinstance(definition, Law):
            checksums[name].extend(_compute_checksum(parameter) for parameter in vars(definition).values())
    return checksums


def _compute_estimand_checksums(population: Population) -> dict[str, list[str]]:
    """Return a checksum of each estimand's value in the probe sample."""
    block = _create_probe_block(population)
    checksums = {}
    for name, estimand in population.estimands.items():
        means = compute_term_means(evaluate_equation(block, name, estimand.compute_expected_terms))
        checksums[name] = [_compute_checksum(estimand.compute_value(means) or 0)]
    return checksums


def _create_probe_block(population: Population) -> Block:
    unit_count = max(PROBE_ROW_COUNT // population.design.rows_per_unit, 1)
    return population.create_block(population.create_source(seed=26, block_index=1, unit_count=unit_count))


def _compute_checksum(values: Value | Sequence[Value]) -> str:
    """Return an order-sensitive weighted sum, to 8 digits: a million times coarser than the variation between CPUs."""
    flat_values = np.hstack([np.ravel(item) for item in values]) if isinstance(values, Sequence) else np.ravel(values)
    weights = 1 + np.arange(len(flat_values)) * 7919 % 1009 / 1009
    return f"{np.nansum(flat_values * weights):.7e}"
