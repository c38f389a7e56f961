"""The design with one binary treatment that depends on a hidden confounder."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from dgp_pipeline.checks.assumptions import Assumptions, ConditionalMean
from dgp_pipeline.designs.binary import ATE, BinaryTreatment, build_att
from dgp_pipeline.designs.potential_outcomes import build_propensity_column
from dgp_pipeline.estimators.binary import REGRESSION_ADJUSTMENT
from dgp_pipeline.estimators.hidden import AIPW, ORACLE_IPW, build_sensitivity_bound
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.model.columns import Column, Role
from dgp_pipeline.model.estimands import Estimand, difference
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.plots.hidden import plot_hidden_imbalance
from dgp_pipeline.plots.panels import Plot, plot_balance, plot_effects, plot_outcome_by_arm, plot_overlap


def _compute_observed_mean_terms(block: Block) -> tuple[Array, Array]:
    """Return terms whose means given X are E[y | X, d = 0] and E[y | X, d = 1]."""
    control_term = block.g0 + (1 - block.m_long) / (1 - block.m) * (block.y0 - block.g0)
    treated_term = block.g1 + block.m_long / block.m * (block.y1 - block.g1)
    return control_term, treated_term


ATE_ADJUSTED = Estimand(
    "ate_adjusted",
    "The limit of exact adjustment for the covariates: the ATE plus the hidden confounder's bias.",
    difference,
    terms=_compute_observed_mean_terms,
    expected=lambda block: (0, block.cate + block.bias) if block.has("bias") else _compute_observed_mean_terms(block),
    is_causal=False,
)
# The effect may depend on the hidden confounder too, so this ATT uses y1 − y0 in place of `cate`.
ATT = dataclasses.replace(
    build_att("m_long"),
    expected=lambda block: (0, block.m_long * (block.y1 - block.y0), block.m_long),
    sample=lambda block: (0, block.d * (block.y1 - block.y0), block.d),
)


class HiddenConfounding(BinaryTreatment):
    """One binary treatment that depends on a hidden confounder, so that no covariate adjustment identifies its effect.

    The process declares `d` as a `Bernoulli` that may read a latent variable, `y0`, `y1`, `g0`, `g1`, and `m`, which is
    P(d = 1 | X). It may define the shared value `bias`, the confounder's bias given X. The design derives `y`, `cate`
    and `m_long`, the probability of treatment given X and the latent variable. Its estimands are `ate`, `att` and
    `ate_adjusted`.

    Examples
    --------
    >>> from dgp_pipeline.authoring import HiddenConfounding
    >>> design = HiddenConfounding()
    >>> list(design.get_required_columns())
    ['d', 'y0', 'y1', 'm', 'g0', 'g1']
    >>> [estimand.name for estimand in design.get_estimands()]
    ['ate', 'att', 'ate_adjusted']
    """

    name = "hidden confounding"
    propensity_column = "m_long"

    def get_required_columns(self) -> Mapping[str, Role]:
        return {**super().get_required_columns(), **dict.fromkeys(["m", "g0", "g1"], Role.ORACLE)}

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        description = "The probability of treatment given the covariates and the hidden confounder."
        return [*super().build_derived_columns(declared), build_propensity_column("m_long", description, "d")]

    def get_estimands(self) -> Sequence[Estimand]:
        return [ATE, ATT, ATE_ADJUSTED]

    def get_assumptions(self, population: Population) -> Assumptions:
        assumptions = super().get_assumptions(population)
        return dataclasses.replace(assumptions, means=[*assumptions.means, ConditionalMean("m", "m_long")])

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        estimators: dict[str, Estimator] = {"regression_adjustment": REGRESSION_ADJUSTMENT, "aipw": AIPW}
        if strength := _find_confounder_strength(population):
            estimators["sensitivity_bound"] = build_sensitivity_bound(*strength)
        estimators["oracle_ipw"] = ORACLE_IPW
        return estimators

    def get_plots(self, population: Population) -> Sequence[Plot]:
        return [plot_outcome_by_arm, plot_overlap, plot_balance, plot_effects, plot_hidden_imbalance]


def _find_confounder_strength(population: Population) -> tuple[float, float, float] | None:
    """Return `cf_y`, `cf_d` and `rho` from the parameters and constants, or None without `cf_y` or `cf_d`."""
    constants = {name: constant.value for name, constant in population.constants.items()}
    values = population.params.to_dict() | constants
    if not {"cf_y", "cf_d"} <= values.keys():
        return None
    if "rho" not in values:
        return 0, 0, 0  # the direction of the bias is unknown, so the estimate is not shifted
    return float(values["cf_y"]), float(values["cf_d"]), float(values["rho"])
