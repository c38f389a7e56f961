"""Estimators and a process whose annotations name a TYPE_CHECKING import, and so cannot be evaluated."""

import dataclasses
from typing import TYPE_CHECKING, NamedTuple

from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26

if TYPE_CHECKING:
    import pandas as pd


class Result(NamedTuple):
    estimate: float
    frame: pd.DataFrame = None


@dataclasses.dataclass
class Estimator:
    scale: float = 2.0
    last_frame: pd.DataFrame | None = None

    def __call__(self, frame: pd.DataFrame) -> Result:
        return Result(self.scale * len(frame))


def estimate_effect(frame: pd.DataFrame) -> float:
    class Local:
        factor: float = 3.0

    return Local.factor * len(frame)


class Process(CupedBinary26):
    @classmethod
    def checks(cls, population: pd.DataFrame) -> list:
        return []


estimators = {"instance": Estimator(), "function": estimate_effect}
