"""A user's table after encoding: the numeric columns that semi_synthetic samples its rows from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dgp_pipeline.authoring import Array


@dataclass(frozen=True)
class EncodedColumn:
    """A numeric column or, if `level` is set, the indicator of `values == level`.

    The indicators of one text column share a single array of level codes, which saves memory.
    """

    name: str
    description: str
    values: Array
    is_flag: bool
    level: int | None = None

    def select_rows(self, rows: Array | slice) -> Array:
        if self.level is None:
            return self.values[rows]
        return np.asarray(self.values[rows] == self.level)


@dataclass(frozen=True)
class EncodedTable:
    """Tables compare and hash by the `digest` of their content, so that they are cheap cache keys."""

    digest: str
    row_count: int
    covariates: Sequence[EncodedColumn] = field(compare=False)
    outcome: EncodedColumn | None = field(compare=False)
    pre_period: EncodedColumn | None = field(compare=False)
