"""A dataset: a named process with its parameters, row count and seeds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from dgp_pipeline.integers import parse_integer
from dgp_pipeline.model.declarations import is_built_in, require_process
from dgp_pipeline.model.fingerprint import compute_fingerprint
from dgp_pipeline.model.parameters import Params
from dgp_pipeline.model.population import Population, get_population
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.streams import BLOCKS_PER_PART, ROWS_PER_BLOCK

MAX_ROWS = 10_000_000_000


@dataclass(frozen=True)
class Dataset:
    """The specification of the data to generate. It holds no data."""

    name: str
    process: type[Block]
    params: Params
    row_count: int  # in each seed
    seeds: tuple[int, ...] = tuple(range(10))
    fresh_seed_count: int = 0
    scenario_description: str = ""  # empty unless the dataset is one of the process's scenarios
    # Empty for a built-in process. A notebook can change what a process's equations read without redefining the class.
    code_fingerprint: str = ""

    @classmethod
    def from_process(cls, process: object) -> Self:
        """Validate a process class, and create a dataset with its name, default parameters and default row count."""
        process_class = require_process(process)
        fingerprint = "" if is_built_in(process_class) else compute_fingerprint(process_class)
        dataset = cls(process_class.name, process_class, process_class.defaults, 1, code_fingerprint=fingerprint)
        return dataset.with_overrides(process_class.default_rows)  # validates and rounds the row count

    @property
    def population(self) -> Population:
        # mypy does not recognize that a class is hashable.
        return get_population(self.process, self.params, self.code_fingerprint)  # type: ignore[arg-type]

    @property
    def description(self) -> str:
        return self.scenario_description or self.process.describe(self.params)

    @property
    def rows_per_part(self) -> int:
        """The maximum number of rows in one Parquet file."""
        rows_per_unit = self.process.design.rows_per_unit
        units_per_block = ROWS_PER_BLOCK // rows_per_unit
        return BLOCKS_PER_PART * units_per_block * rows_per_unit

    @property
    def part_count(self) -> int:
        """The number of files for one table of one seed."""
        return math.ceil(self.row_count / self.rows_per_part)

    def with_overrides(self, row_count: object = None, params: Mapping[str, object] | None = None) -> Self:
        """Return a copy with these user inputs validated and applied. The row count is rounded up to complete units."""
        if row_count is None:
            requested_row_count = self.row_count
        else:
            requested_row_count = parse_integer("the number of rows", row_count, 1, MAX_ROWS)
        rows_per_unit = self.process.design.rows_per_unit
        unit_count = math.ceil(requested_row_count / rows_per_unit)
        new_params = self.params.with_values(params or {})
        return replace(
            self,
            row_count=unit_count * rows_per_unit,
            params=new_params,
            scenario_description=self.scenario_description if new_params == self.params else "",
        )

    def list_scenarios(self) -> list[Self]:
        """Return a dataset for each scenario of the process."""
        datasets = []
        for scenario in self.process.scenarios:
            dataset = self.with_overrides(scenario.rows, scenario.params)
            datasets.append(replace(dataset, name=scenario.name, scenario_description=scenario.stresses))
        return datasets
