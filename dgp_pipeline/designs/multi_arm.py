"""The design with several arms, whose assignment is ignorable given the covariates."""

import functools
from collections.abc import Iterable, Mapping, Sequence

from dgp_pipeline.checks.assignment import (
    build_categorical_assignment_check,
    get_arm_probability,
    list_ignorability_variables,
)
from dgp_pipeline.checks.assumptions import Assumptions
from dgp_pipeline.checks.check import Check
from dgp_pipeline.checks.covariates import build_distribution_terms
from dgp_pipeline.checks.identities import (
    build_arm_probability_identity,
    build_effect_identities,
    build_identities_check,
)
from dgp_pipeline.designs.potential_outcomes import (
    build_effect_column,
    build_observed_outcome,
    create_column_readers,
    list_conditional_means,
    select_by_arm,
)
from dgp_pipeline.estimators.multi_arm import (
    build_arm_estimator,
    estimate_aipw,
    estimate_difference_in_means,
    estimate_oracle_aipw,
)
from dgp_pipeline.estimators.protocol import Estimator, OracleBound
from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.estimand_tables import build_arm_table
from dgp_pipeline.model.estimands import Estimand, difference
from dgp_pipeline.model.population import Population
from dgp_pipeline.plots.panels import Plot, plot_balance, plot_effects, plot_outcome_by_arm, plot_overlap

MAX_EFFECT_PLOTS = 2


def _build_ate(name: str, arm: int) -> Estimand:
    return Estimand(
        name,
        f"The average effect of arm {arm} against arm 0, E[y{arm} − y0].",
        difference,
        terms=lambda block: (block.y0, block[f"y{arm}"]),
        expected=lambda block: (0, block[f"cate_{arm}"]),
    )


class MultiArm(Design):
    """Several arms, of which each user gets one. The assignment is ignorable given the covariates.

    The process declares `d` as a `Categorical`, the potential outcomes `y0`, `y1`, …, and optionally their conditional
    means `g0`, `g1`, …. The design derives `y`, the arms' probabilities `m0`, `m1`, … and the effects `cate_1`, ….
    Its estimands `ate_1`, … compare each arm with arm 0.

    Parameters
    ----------
    arms : int
        The number of arms, including the control, which is arm 0.

    Examples
    --------
    >>> from dgp_pipeline.authoring import MultiArm
    >>> design = MultiArm(arms=3)
    >>> list(design.get_required_columns())
    ['d', 'y0', 'y1', 'y2']
    >>> [estimand.name for estimand in design.get_estimands()]
    ['ate_1', 'ate_2']
    """

    name = "several arms"

    def __init__(self, arms: int) -> None:
        self.arms = range(arms)
        self.outcome_columns = [f"y{arm}" for arm in self.arms]
        self.effect_columns = {arm: f"cate_{arm}" for arm in self.arms[1:]}

    def get_required_columns(self) -> Mapping[str, Role]:
        return {"d": Role.TREATMENT, **dict.fromkeys(self.outcome_columns, Role.ORACLE)}

    def get_optional_columns(self) -> Mapping[str, Role]:
        return {f"g{arm}": Role.ORACLE for arm in self.arms}

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        potential_outcomes = [declared[name] for name in self.outcome_columns]
        yield build_observed_outcome("y", "The outcome in the user's arm.", potential_outcomes)
        for arm in self.arms:
            declare_column = column(Role.ORACLE, "real", f"P(d = {arm} | X).", low=0, high=1, name=f"m{arm}")
            yield declare_column(functools.partial(get_arm_probability, arm=arm))
        for arm, name in self.effect_columns.items():
            yield build_effect_column(name, arm, declared)

    def get_estimands(self) -> Sequence[Estimand]:
        return [_build_ate(name, arm) for name, arm in build_arm_table(len(self.arms)).items()]

    def build_checks(self, population: Population) -> Iterable[Check]:
        description = "Each arm's share equals its probability, within bins of each confounder."
        yield build_categorical_assignment_check(population, "d", description)

        identities = build_effect_identities(population, self.effect_columns)
        identities["y = the outcome of arm d"] = lambda block: block.y == select_by_arm(block, self.outcome_columns)
        for arm in self.arms:
            identities |= build_arm_probability_identity(arm)
        yield build_identities_check(identities)

    def get_assumptions(self, population: Population) -> Assumptions:
        binned_variables = list_ignorability_variables(population, len(self.arms))
        nuisance_columns = [name for arm in self.arms for name in (f"m{arm}", f"g{arm}")]
        return Assumptions(
            means=list_conditional_means(population, self.effect_columns),
            ignorable=build_distribution_terms(population, "d", binned_variables),
            covariate_functions=[name for name in nuisance_columns if name in population.columns],
            independent_values=create_column_readers("d", "y0"),
        )

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        arm_count = len(self.arms)
        estimators: dict[str, Estimator] = {
            "difference_in_means": build_arm_estimator("difference_in_means", estimate_difference_in_means, arm_count),
            "aipw": build_arm_estimator("aipw", estimate_aipw, arm_count),
        }
        if self.get_optional_columns().keys() <= population.columns.keys():
            estimators["oracle_aipw"] = OracleBound(build_arm_estimator("oracle_aipw", estimate_oracle_aipw, arm_count))
        return estimators

    def get_plots(self, population: Population) -> Sequence[Plot]:
        plots: list[Plot] = [plot_outcome_by_arm, functools.partial(plot_overlap, column="m1"), plot_balance]
        for name in list(self.effect_columns.values())[:MAX_EFFECT_PLOTS]:
            plots.append(functools.partial(plot_effects, column=name))
        return plots
