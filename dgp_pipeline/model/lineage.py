"""The dependencies between columns and between tables, found by running each equation and recording what it reads."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from dgp_pipeline.model.columns import COVARIATE_ROLES, KEY_ROLES, OBSERVED, ORACLE
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.evaluation import BlockState, get_definition
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block

TRACE_UNIT_COUNT = 16


class _RecordingMapping[V](Mapping[str, V]):
    """A read-only mapping that records which keys' values were read."""

    def __init__(self, values: Mapping[str, V]) -> None:
        self._values = values
        self.read_keys: set[str] = set()

    def __getitem__(self, key: str) -> V:
        value = self._values[key]
        self.read_keys.add(key)
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._values  # the inherited method would record a read

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True)
class Trace:
    """What an equation uses, directly or through shared values."""

    columns: list[str]
    streams: list[str]
    calibrated: bool  # whether it reads a calibrated constant


def trace_equation(population: Population, equation: Callable[[Block], object]) -> Trace:
    """Run `equation` on a block whose columns are all precomputed, so that only its direct reads are recorded."""
    sample = population.reference_sample
    overrides = _RecordingMapping({name: sample[name][:TRACE_UNIT_COUNT] for name in population.columns})
    constants = _RecordingMapping(population.constants)
    source = population.create_source("trace", 0, TRACE_UNIT_COUNT)
    state = BlockState(population.columns, constants, source, overrides)
    equation(population.process(population.params, state))
    return Trace(
        columns=[name for name in population.columns if name in overrides.read_keys],
        streams=state.used_streams,
        calibrated=bool(constants.read_keys),
    )


@dataclass(frozen=True)
class Lineage:
    """The dependency graphs of a population's columns and tables.

    No table is computed from the oracle's file, so a read of a computed oracle column, such as a potential outcome,
    counts as a read of that column's inputs. Of the oracle columns, only latents are inputs to other tables.
    """

    inputs: dict[str, list[str]]  # for each column, the columns that its equation reads
    streams: dict[str, list[str]]  # for each column, the random streams that it draws from
    latents: list[str]  # the oracle columns that are random and read no other column
    upstream: dict[str, list[str]]  # for each table, the tables that its equations read
    calibrated: set[str]  # the tables whose equations read a calibrated constant

    def is_descendant(self, column: str, ancestor: str) -> bool:
        """Return whether `column` is computed from `ancestor`, directly or indirectly."""
        return _is_reachable(self.inputs, column, ancestor)


@functools.lru_cache(maxsize=32)
def get_lineage(population: Population) -> Lineage:
    """Trace every column of the population, and build the dependency graphs. The result is cached."""
    columns = population.columns
    traces = {name: _trace_column(population, name) for name in columns}
    streams = {name: trace.streams for name, trace in traces.items()}
    direct_inputs = _find_direct_inputs(population, traces)
    oracle_names = [name for name, column in columns.items() if column.table == ORACLE]
    latents = [name for name in oracle_names if streams[name] and not direct_inputs[name]]
    computed_oracle_names = set(oracle_names) - set(latents)

    def expand_oracle_reads(name: str) -> set[str]:
        """Return the column, and the computed oracle columns that it reads directly or through each other."""
        names = {name}
        for input_name in computed_oracle_names.intersection(direct_inputs[name]):
            names |= expand_oracle_reads(input_name)
        return names

    inputs = {}
    calibrated_tables = set()
    for name, column in columns.items():
        expanded_names = expand_oracle_reads(name)
        input_names = {input_name for reader in expanded_names for input_name in direct_inputs[reader]}
        input_names -= computed_oracle_names
        if column.table == ORACLE:  # dependencies within the oracle table are kept
            input_names.update(direct_inputs[name])
        inputs[name] = [input_name for input_name in columns if input_name in input_names]
        if any(traces[reader].calibrated for reader in expanded_names):
            calibrated_tables.add(column.table)
    return Lineage(inputs, streams, latents, _find_upstream_tables(population, inputs), calibrated_tables)


def _trace_column(population: Population, name: str) -> Trace:
    """Trace a column's equation. If it returns a distribution, the column also uses the stream with its name."""
    trace = trace_equation(population, lambda block: get_definition(block, name))
    if isinstance(get_definition(population.reference_sample, name), Law):
        trace.streams.append(name)
    return trace


def _find_direct_inputs(population: Population, traces: Mapping[str, Trace]) -> dict[str, set[str]]:
    """Return the columns that each column reads. For a non-covariate, sharing a covariate's stream counts as a read."""
    covariates = population.named(*COVARIATE_ROLES)
    direct_inputs = {}
    for name, trace in traces.items():
        input_names = set(trace.columns)
        if name not in covariates:
            streams = set(trace.streams)
            input_names.update(covariate for covariate in covariates if streams.intersection(traces[covariate].streams))
        direct_inputs[name] = input_names
    return direct_inputs


def _find_upstream_tables(population: Population, inputs: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Return the tables that each table is computed from, as an acyclic graph."""
    key_names = population.named(*KEY_ROLES)
    upstream: dict[str, list[str]] = {table: [] for table in population.tables}
    for table, columns in population.tables.items():
        if table == OBSERVED:  # its columns are copies from the other tables
            input_names = [column.name for column in columns]
        else:
            input_names = [name for column in columns for name in inputs[column.name]]
        input_tables = {population.columns[name].table for name in input_names if name not in key_names}
        input_tables -= {table, ORACLE}
        # Two tables may each read a column of the other. Only the first edge of such a cycle is kept.
        upstream[table] = [
            parent
            for parent in population.tables
            if parent in input_tables and not _is_reachable(upstream, parent, table)
        ]
    return upstream


def _is_reachable(edges: Mapping[str, list[str]], start: str, target: str) -> bool:
    """Return whether a path of one or more edges leads from `start` to `target`."""
    visited: set[str] = set()
    stack = [start]
    while stack:
        new_nodes = set(edges[stack.pop()]) - visited
        visited |= new_nodes
        stack.extend(new_nodes)
    return target in visited
