"""The interface of a study design. The implementations are in `dgp_pipeline.designs`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.estimands import Estimand
from dgp_pipeline.model.evaluation import get_state
from dgp_pipeline.model.numerics import Array

if TYPE_CHECKING:
    from dgp_pipeline.checks.assumptions import Assumptions
    from dgp_pipeline.checks.check import Check
    from dgp_pipeline.estimators.protocol import Estimator
    from dgp_pipeline.model.population import Population
    from dgp_pipeline.model.process import Block
    from dgp_pipeline.plots.panels import Plot


class Design(ABC):
    """Base class of study designs, which define derived columns, estimands, checks, reference estimators and plots.

    A process selects its design by setting the class attribute `design` to an instance.

    Attributes
    ----------
    name : str
        The design's name, as stored in a version's metadata.
    row_description : str
        What one row represents.
    rows_per_unit : int
        The number of rows in a unit. Units are drawn independently of each other.
    users_per_unit : int
        The number of users in a unit.

    Examples
    --------
    >>> from dgp_pipeline.authoring import BinaryTreatment, Design
    >>> design = BinaryTreatment()
    >>> isinstance(design, Design)
    True
    >>> sorted(design.get_required_columns())
    ['d', 'y0', 'y1']
    """

    name: ClassVar[str]
    row_description: ClassVar[str] = "user"
    rows_per_unit: int = 1
    users_per_unit: int = 1

    @abstractmethod
    def get_required_columns(self) -> Mapping[str, Role]:
        """Return the role of each column that a process must declare."""

    def get_optional_columns(self) -> Mapping[str, Role]:
        """Return the role of each column that the design uses if a process declares it."""
        return {}

    @abstractmethod
    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        """Build the columns computed from the `declared` ones. A declared column of the same name takes precedence."""

    @abstractmethod
    def get_estimands(self) -> Sequence[Estimand]:
        """Return the estimands of a process that does not override `estimands`."""

    @abstractmethod
    def build_checks(self, population: Population) -> Iterable[Check]:
        """Build the checks that run on every seed: identities between columns, and the distribution of assignment."""

    @abstractmethod
    def get_assumptions(self, population: Population) -> Assumptions:
        """Return the assumptions that the certificate tests, such as conditional means and ignorability."""

    @abstractmethod
    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        """Return the reference estimators by name."""

    @abstractmethod
    def get_plots(self, population: Population) -> Sequence[Plot]:
        """Return the data card's plots. Each draws on Matplotlib axes, from a frame that has the oracle columns."""

    def get_row_effect_column(self, population: Population) -> str | None:
        """Return the column that per-row effect predictions are scored against, or None if there is none."""
        return None

    def get_post_treatment_columns(self, population: Population) -> list[str]:
        """Return the observed columns that do not exist before treatment, and so are not inputs to a prediction."""
        return population.named(Role.OUTCOME, Role.TREATMENT, Role.INSTRUMENT, Role.COHORT)

    def aggregate_by_assignment_unit(self, values: Array) -> Array:
        """Return one value for each independently assigned unit, since check tolerances assume independent terms."""
        return values if values.ndim == 1 else values.mean(axis=1)

    def build_key_columns(self) -> list[Column]:
        """Build the columns that together identify a row."""

        def compute_user_ids(block: Block) -> Array:
            first_ids: Array = get_state(block).source.get_unit_indices() * self.users_per_unit + 1
            if self.users_per_unit == 1:
                return first_ids
            return np.add.outer(first_ids, np.arange(self.users_per_unit))

        description = "The user, numbered from 1. It joins the tables of one seed."
        return [column(Role.ID, "id", description, low=1, name="user_id")(compute_user_ids)]
