"""What a design assumes of its columns. The certificate tests each assumption, with no code from a process's author."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from dgp_pipeline.checks.binning import Term
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.process import Block


@dataclass(frozen=True)
class ConditionalMean:
    """The assumption that `mean` is E[outcome − baseline | covariates]. Each field names a column or a shared value."""

    mean: str
    outcome: str
    baseline: str | None = None

    @property
    def residual_names(self) -> list[str]:
        """The operands of the residual, outcome − baseline − mean."""
        if self.baseline:
            return [self.outcome, self.baseline, self.mean]
        return [self.outcome, self.mean]

    @property
    def label(self) -> str:
        return f"mean of {' − '.join(self.residual_names)}"


@dataclass(frozen=True)
class Assumptions:
    """Everything that the certificate tests for one design."""

    means: Sequence[ConditionalMean]
    ignorable: Sequence[Term]  # assignment follows its distribution, within bins of what it must not depend on
    covariate_functions: Sequence[str]  # columns that must be functions of what is observed before treatment
    independent_values: Mapping[str, Callable[[Block], Array]]  # values that must be independent between units
