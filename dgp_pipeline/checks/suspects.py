"""Find the equations that a failed comparison points to, so that the certificate's error can name them."""

import logging

import numpy as np

from dgp_pipeline.checks.check import Subject, widen_input
from dgp_pipeline.checks.structural import resample_block
from dgp_pipeline.model.columns import Role
from dgp_pipeline.model.lineage import get_lineage
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block

logger = logging.getLogger(__name__)


def find_suspect_equations(population: Population, subject: Subject) -> list[str]:
    """Return the process's equations that `subject` names or reads.

    A column that the design derives has no equation in the process, so its oracle and treatment inputs are returned.
    """
    names = _find_subject_names(population, subject)
    candidates = list(names)
    for name in names:
        if not hasattr(population.process, name):
            candidates += _find_derived_column_sources(population, name)
    return [name for name in dict.fromkeys(candidates) if hasattr(population.process, name)]


def _find_subject_names(population: Population, subject: Subject) -> list[str]:
    """Return the columns and shared values that `subject` lists, or that it reads directly if it is a function."""
    if not callable(subject):
        return [name for name in subject if population.reference_sample.has(name)]
    with np.errstate(all="ignore"):
        recorder = _ReadRecorder(resample_block(population))
        try:
            widen_input(subject)(recorder)
        except Exception:
            # The recorder is not an instance of the process. The failed check must be reported even if that matters.
            logger.debug("Could not trace every value that %r reads", subject, exc_info=True)
    return recorder.recorded_names


def _find_derived_column_sources(population: Population, name: str) -> list[str]:
    if name == "m":
        # The propensity is the mean of the treatment's distribution, so it does not read the treatment column.
        return population.named(Role.TREATMENT)
    oracle_and_treatment = population.named(Role.ORACLE, Role.TREATMENT)
    return [source for source in get_lineage(population).inputs[name] if source in oracle_and_treatment]


class _ReadRecorder:
    """A proxy for a block that records which columns and shared values are read from it, in order."""

    def __init__(self, block: Block) -> None:
        self._block = block
        self.recorded_names: list[str] = []

    def __getitem__(self, name: str) -> Array:
        if self._block.has(name):
            self.recorded_names.append(name)
        return self._block[name]

    __getattr__ = __getitem__
