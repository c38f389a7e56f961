"""A process that samples the rows of a user's table with replacement, so each true effect is an exact finite mean.

The table's columns become attributes of a subclass, so they must not shadow the attributes of these classes. A column
name never starts with an underscore, and one that is in `inputs.column_names.PREFIXED_NAMES` is renamed with a prefix.
Every attribute here must therefore be private or in that set.
"""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from dgp_pipeline.authoring import (
    BERNOULLI,
    LIFT,
    Array,
    Bernoulli,
    Check,
    Column,
    Estimand,
    Estimate,
    InputError,
    Law,
    Model,
    Normal,
    Params,
    Population,
    Role,
    Scenario,
    Term,
    column,
    normal_noise,
    oracle_vs_outcomes,
    param,
    shared,
)
from dgp_pipeline.model.process import Block
from dgp_pipeline.processes.encoded_table import EncodedColumn, EncodedTable
from dgp_pipeline.processes.surfaces import draw_surfaces
from dgp_pipeline.processes.table_calibration import (
    solve_probabilities,
    solve_treated_probabilities,
    solve_untreated_probabilities,
)

NAME = "semi_synthetic"
_SELECTION_DESCRIPTION = "The standard deviation of the log-odds of treatment. 0 randomises treatment."


class SelectionParams(Params):
    surface: int = param(0, "The seed of the random propensity, baseline and effect functions.", 0, 2**31 - 1)
    nonlinearity: float = param(0.5, "0 is linear in the columns; 1 has only steps, curves and interactions.", 0, 1)
    treatment_rate: float = param(0.5, "The treated share of the table, E[m].", 0.001, 0.999)
    selection_strength: float = param(1.0, _SELECTION_DESCRIPTION, 0, 5)


class DrawnParams(SelectionParams):
    outcome_type: str = param("continuous", "The type of the outcome.", choices=("continuous", "binary"))
    base_rate: float = param(0.3, "The mean of a binary y0.", 0.001, 0.999)
    r_squared: float = param(0.3, "The share of the variance of y0 that the covariates explain.", 0, 0.99)
    effect: float = param(0.2, "The ATE, in standard deviations of y0.", -10, 10)
    heterogeneity: float = param(0.2, "The standard deviation of cate, in standard deviations of y0.", 0, 10)


class RealParams(SelectionParams):
    selection_strength: float = param(0.0, _SELECTION_DESCRIPTION, 0, 5)
    lift: float = param(0.0, "The ATE, as a share of the outcome's mean. 0 gives an A/A test.", -1, 10)


@dataclass(frozen=True)
class RowMeans:
    """The means of d, y0 and y1 for each row of the table."""

    propensity: Array
    untreated: Array
    treated: Array


@dataclass(frozen=True)
class TableMeans:
    """Exact means over all rows of the table."""

    treatment_rate: float  # E[m]
    untreated_outcome: float  # E[y0]
    effect: float  # E[y1 − y0]
    weighted_effect: float  # E[m·(y1 − y0)]


class TableProcess[P: SelectionParams](Model[P]):
    """Samples a row and a treatment for each unit. Subclasses define the outcome."""

    name = NAME
    table: ClassVar[EncodedTable]

    @classmethod
    def _compute_row_means(cls, params: P) -> RowMeans:
        raise NotImplementedError

    @classmethod
    @functools.lru_cache(maxsize=8)
    def _get_row_means(cls, params: P) -> RowMeans:
        return cls._compute_row_means(params)

    @classmethod
    @functools.lru_cache(maxsize=256)
    def _get_table_means(cls, params: P) -> TableMeans:
        row_means = cls._get_row_means(params)
        effect = row_means.treated - row_means.untreated
        return TableMeans(
            treatment_rate=float(row_means.propensity.mean()),
            untreated_outcome=float(row_means.untreated.mean()),
            effect=float(effect.mean()),
            weighted_effect=float((row_means.propensity * effect).mean()),
        )

    @shared
    def row(self) -> Array:
        """The index of each unit's row in the table."""
        return (self.uniform("row") * self.table.row_count).astype(np.intp)

    @column(Role.TREATMENT, "flag", "1 if treated.")
    def d(self) -> Law:
        return Bernoulli(self._get_row_means(self.p).propensity.take(self.row))

    @classmethod
    def estimands(cls) -> Sequence[Estimand]:
        """Return the design's estimands, with exact table means in place of numerical integration."""

        def get_ate_terms(block: Block) -> tuple[float, float]:
            return 0, cls._get_table_means(block.p).effect

        def get_att_terms(block: Block) -> tuple[float, float, float]:
            means = cls._get_table_means(block.p)
            return 0, means.weighted_effect, means.treatment_rate

        ate, att = super().estimands()
        return [
            # The population effect is exact. The effect in a sample is still the mean of its rows' `cate`.
            dataclasses.replace(ate, expected=get_ate_terms, sample=ate.expected),
            dataclasses.replace(att, expected=get_att_terms),
        ]

    @classmethod
    def calibrate(cls, population: Population[P]) -> dict[str, Estimate]:
        return {"treatment_rate": Estimate(cls._get_table_means(population.params).treatment_rate, 0.0)}

    @classmethod
    def largest_outcome(cls, params: P) -> float:
        row_means = cls._get_row_means(params)
        return float(max(np.abs(row_means.untreated).max(), np.abs(row_means.treated).max()))

    @classmethod
    def describe(cls, params: P) -> str:
        assignment = "by their covariates" if params.selection_strength else "at random"
        return (
            f"Rows sampled from a table of {cls.table.row_count:,}, with treatment assigned {assignment}. "
            "The published tables contain that table's real rows, and need the same access controls."
        )


class DrawnOutcome(TableProcess[DrawnParams]):
    """The outcome is synthetic: a random function of the covariates, with noise."""

    defaults = DrawnParams()
    scenarios = (
        Scenario("semi_no_effect", "An A/A test on the table's covariates.", {"effect": 0, "heterogeneity": 0}),
    )

    @classmethod
    def _compute_row_means(cls, params: DrawnParams) -> RowMeans:
        surfaces = draw_surfaces(cls.table, params.surface, params.nonlinearity)
        if params.outcome_type == "binary":
            untreated = solve_untreated_probabilities(surfaces.baseline, params.base_rate, params.r_squared)
            treated = solve_treated_probabilities(
                untreated, surfaces.effect, params.base_rate, params.effect, params.heterogeneity
            )
        else:
            untreated = np.sqrt(params.r_squared) * surfaces.baseline
            treated = untreated + params.effect + params.heterogeneity * surfaces.effect
        return RowMeans(_compute_propensities(cls.table, params), untreated, treated)

    @column(Role.ORACLE, "real", "E[y0 | X].")
    def g0(self) -> Array:
        return self._get_row_means(self.p).untreated.take(self.row)

    @column(Role.ORACLE, "real", "E[y1 | X].")
    def g1(self) -> Array:
        return self._get_row_means(self.p).treated.take(self.row)

    @shared
    def _outcome_noise(self) -> Array:
        """The draw that both arms share: uniform for a binary outcome, and otherwise normal."""
        if self.p.outcome_type == "binary":
            return self.uniform("y")
        return self.draw("y", Normal(0, float(np.sqrt(1 - self.p.r_squared))))

    def _compute_potential_outcome(self, mean: Array) -> Array:
        if self.p.outcome_type == "binary":
            return np.asarray(self._outcome_noise < mean)
        return np.asarray(mean + self._outcome_noise)

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self) -> Array:
        return self._compute_potential_outcome(self.g0)

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self) -> Array:
        return self._compute_potential_outcome(self.g1)

    @classmethod
    def checks(cls, population: Population[DrawnParams]) -> list[Check]:
        params = population.params
        noise_bound = BERNOULLI if params.outcome_type == "binary" else normal_noise(np.sqrt(1 - params.r_squared))
        terms = [
            Term("mean of y0", lambda block: (block.y0, block.g0), noise_bound, ["g0", "m"]),
            Term("mean of y1", lambda block: (block.y1, block.g1), noise_bound, ["cate", "m"]),
        ]
        return [oracle_vs_outcomes(population, terms)]


class RealOutcome(TableProcess[RealParams]):
    """y0 is a column of the table.

    y1 = y0·(1 + lift), which preserves zeros. If y0 is binary, treatment instead flips values at random.
    """

    defaults = RealParams()
    scenarios = (Scenario("semi_no_effect", "An A/A test on the table's outcome column.", {"lift": 0}),)

    @classmethod
    def _get_outcome(cls) -> EncodedColumn:
        assert cls.table.outcome
        return cls.table.outcome

    @classmethod
    def _compute_row_means(cls, params: RealParams) -> RowMeans:
        outcome = cls._get_outcome()
        treated = _apply_lift(outcome, params.lift)
        return RowMeans(_compute_propensities(cls.table, params), outcome.values.astype(float), treated)

    @column(Role.ORACLE, "real", "The outcome without treatment, from the table's outcome column.")
    def y0(self) -> Array:
        return self._get_row_means(self.p).untreated.take(self.row)

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self) -> Array:
        treated_means = self._get_row_means(self.p).treated
        if self._get_outcome().is_flag:
            return np.asarray(self.uniform("y") < treated_means.take(self.row))
        return treated_means.take(self.row)

    @classmethod
    def estimands(cls) -> Sequence[Estimand]:
        """Add `lift`, unless the outcome's mean is 0."""

        def get_lift_terms(block: Block) -> tuple[float, float]:
            means = cls._get_table_means(block.p)
            return means.untreated_outcome, means.untreated_outcome + means.effect

        estimands = list(super().estimands())
        if _has_nonzero_mean(cls._get_outcome()):
            estimands.append(dataclasses.replace(LIFT, expected=get_lift_terms, sample=LIFT.terms))
        return estimands


@functools.lru_cache(maxsize=4)
def create_table_process(table: EncodedTable) -> type[Block]:
    """Create the process class that samples `table`, with a column for each of its covariates."""
    columns = [_define_column(covariate, Role.CONFOUNDER) for covariate in table.covariates]
    if table.pre_period:
        columns.append(_define_column(table.pre_period, Role.PRE_PERIOD))
    attributes = {"table": table, "revision": table.digest, "default_rows": table.row_count, "__module__": __name__}
    attributes |= {declaration.name: declaration for declaration in columns}
    base_class = RealOutcome if table.outcome else DrawnOutcome
    return type("SemiSynthetic", (base_class,), attributes)


def _define_column(source: EncodedColumn, role: Role) -> Column:
    nullable = role is Role.PRE_PERIOD and not source.is_flag
    declare = column(
        role, "flag" if source.is_flag else "real", source.description, name=source.name, nullable=nullable
    )
    return declare(lambda block: source.select_rows(block.row))


def _compute_propensities(table: EncodedTable, params: SelectionParams) -> Array:
    if not params.selection_strength:
        return np.full(table.row_count, params.treatment_rate)
    if not table.covariates:
        raise InputError(
            f"selection_strength must be 0 for a table with no covariates; got {params.selection_strength:g}"
        )
    surfaces = draw_surfaces(table, params.surface, params.nonlinearity)
    return solve_probabilities(params.selection_strength * surfaces.selection, params.treatment_rate)


def _apply_lift(outcome: EncodedColumn, lift: float) -> Array:
    """Return the mean of y1 for each row, such that E[y1] / E[y0] − 1 is `lift`."""
    if lift and not _has_nonzero_mean(outcome):
        raise InputError(f"lift must be 0, because the mean of the outcome {outcome.name!r} is 0; got {lift:g}")
    if not outcome.is_flag or lift <= 0:
        return outcome.values * (1 + lift)

    # A probability cannot exceed 1, so a positive lift of a binary outcome must come from the rows where it is 0.
    rate = outcome.values.mean()
    max_lift = 1 / rate - 1
    if lift > max_lift:
        raise InputError(f"lift must be at most {max_lift:.4g} for the binary outcome {outcome.name!r}; got {lift:g}")
    return np.where(outcome.values, 1, lift * rate / (1 - rate))


def _has_nonzero_mean(outcome: EncodedColumn) -> bool:
    return bool(abs(outcome.values.mean()) > 1e-6 * outcome.values.std())
