"""The checks of a seed, measured part by part on the Arrow tables that will be stored."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from dgp_pipeline.checks.check import Check, CheckStatistics, CheckSuite, Comparisons
from dgp_pipeline.checks.seed_checks import get_seed_checks
from dgp_pipeline.model.columns import KEY_ROLES, OBSERVED, Column
from dgp_pipeline.model.evaluation import flatten_column, replace_columns
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.pipeline.parts import Part
from dgp_pipeline.schemas.arrow import build_arrow_schema, from_arrow
from dgp_pipeline.schemas.validation import find_schema_violations


class SeedValidator(CheckSuite):
    """Every check of a seed: each table's schema, the consistency between tables, and the process's value checks."""

    def __init__(self, population: Population) -> None:
        self.population = population
        self._schema_checks = [_build_schema_check(name, columns) for name, columns in population.tables.items()]
        self._consistency_checks = [_build_row_alignment_check(population), _build_same_as_sources_check(population)]
        self._block_checks = get_seed_checks(population)
        table_order = list(population.tables)
        checks: list[Check[Any, object]] = [*self._schema_checks, *self._consistency_checks, *self._block_checks]
        super().__init__(sorted(checks, key=lambda check: table_order.index(check.table)))

    def measure(self, part: Part) -> CheckStatistics:
        """Return the statistics of every check on `part`."""
        return self.measure_values(part) | self.measure_schemas([part])[0]

    def measure_schemas(self, parts: Sequence[Part]) -> list[CheckStatistics]:
        """Return the schema violations of each part. Parts are validated separately only if they fail as a batch."""
        statistics_by_part: list[CheckStatistics] = [{} for _ in parts]
        for check in self._schema_checks:
            is_valid_batch = len(parts) > 1 and self._is_valid_batch(parts, check.table)
            for statistics, part in zip(statistics_by_part, parts, strict=True):
                statistics[check.key] = set() if is_valid_batch else check.measure(part)
        return statistics_by_part

    def measure_values(self, part: Part) -> CheckStatistics:
        """Return the statistics of every check but the schema checks."""
        statistics: CheckStatistics = {check.key: check.measure(part) for check in self._consistency_checks}
        stored_columns: dict[str, Array] = {}
        for name, columns in self.population.tables.items():
            if not _is_well_formed(part, name, columns):
                return statistics  # the table's schema check reports it
            if name != OBSERVED:
                stored_columns = from_arrow(columns, part.tables[name]) | stored_columns

        with np.errstate(all="ignore"):  # the checks report invalid values
            for row_range, drawn_block in part.blocks:
                overrides = {name: values[row_range] for name, values in stored_columns.items()}
                block = replace_columns(drawn_block, overrides)
                self.merge_statistics(statistics, {check.key: check.measure(block) for check in self._block_checks})
        return statistics

    def _is_valid_batch(self, parts: Sequence[Part], table_name: str) -> bool:
        """Return whether one table is valid in all of `parts`, using a single pandera call."""
        columns = self.population.tables[table_name]
        if not all(_is_well_formed(part, table_name, columns) for part in parts):
            return False
        return not find_schema_violations(columns, pa.concat_tables(part.tables[table_name] for part in parts))


@functools.lru_cache(maxsize=32)
def get_seed_validator(population: Population) -> SeedValidator:
    return SeedValidator(population)


def _is_well_formed(part: Part, table_name: str, columns: tuple[Column, ...]) -> bool:
    """Return whether a table has the part's row count, and the names and Arrow types of `columns`."""
    table = part.tables[table_name]
    expected_schema = build_arrow_schema(columns)
    return bool(
        table.num_rows == part.row_count
        and table.schema.names == expected_schema.names
        and table.schema.types == expected_schema.types
    )


def _compare_with_zero(labels: Sequence[str], counts: Array) -> Comparisons:
    return Comparisons(labels, counts, expected=0.0, tolerance=0.0)


def _build_schema_check(table_name: str, columns: tuple[Column, ...]) -> Check[set[str], Part]:
    def find_violations(part: Part) -> set[str]:
        violations = set(find_schema_violations(columns, part.tables[table_name]))
        if not violations and not _is_well_formed(part, table_name, columns):
            return {"row count or Arrow types"}
        return violations

    def compare_violations(violations: set[str], alpha: float) -> Comparisons:
        label = "schema violations"
        if violations:
            label += f" [{'; '.join(sorted(violations))}]"
        return _compare_with_zero([label], np.array([len(violations)]))

    return Check(
        table_name,
        "schema",
        "The table has the expected row count, and passes its strict pandera schema: columns, types, bounds and nulls.",
        measure=find_violations,
        compare=compare_violations,
        merge=set.union,
    )


def _build_row_alignment_check(population: Population) -> Check[Array, Part]:
    key_names = population.named(*KEY_ROLES)

    def count_misaligned_rows(part: Part) -> Array:
        """Return, for each table, the largest number of mismatches in any key column."""
        expected_keys = {
            name: np.concatenate([flatten_column(block, name) for _, block in part.blocks]) for name in key_names
        }
        counts = []
        for table_name in population.tables:
            table = part.tables[table_name]
            counts.append(max(_count_mismatches(table, name, expected) for name, expected in expected_keys.items()))
        return np.array(counts)

    labels = [f"misaligned rows in {table_name}" for table_name in population.tables]
    return Check(
        OBSERVED,
        "row_alignment",
        f"Every table has the same {' and '.join(key_names)} in the same order, so that rows are unique and aligned.",
        measure=count_misaligned_rows,
        compare=lambda counts, alpha: _compare_with_zero(labels, counts),
    )


def _count_mismatches(table: pa.Table, column_name: str, expected: Array) -> int:
    """Count the rows in which a column differs from `expected`. All do if it is absent or has another length."""
    if table.num_rows != len(expected) or column_name not in table.column_names:
        return len(expected)
    return int(np.count_nonzero(table[column_name].to_numpy() != expected))


def _build_same_as_sources_check(population: Population) -> Check[Array, Part]:
    copied_columns = [column for column in population.tables[OBSERVED] if column.role not in KEY_ROLES]

    def mark_differing_columns(part: Part) -> Array:
        return np.array([not _is_equal_to_source(part, column) for column in copied_columns], int)

    labels = [f"files in which {column.name} differs from {column.table}" for column in copied_columns]
    return Check(
        OBSERVED,
        "same_as_sources",
        "Each column equals the one in its source table, where its values are checked.",
        measure=mark_differing_columns,
        compare=lambda counts, alpha: _compare_with_zero(labels, counts),
    )


def _is_equal_to_source(part: Part, column: Column) -> bool:
    """Return whether `column` is identical in the observed table and in the table that it is copied from."""
    observed = part.tables[OBSERVED]
    source = part.tables[column.table]
    if column.name not in observed.column_names or column.name not in source.column_names:
        return False
    return bool(observed[column.name].equals(source[column.name]))
