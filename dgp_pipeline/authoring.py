"""The public API for writing a process. See docs/own-process.md for the guide."""

from typing import ClassVar

from dgp_pipeline.checks.binning import Term, follows, within_bins
from dgp_pipeline.checks.check import Check, Comparisons, close, compare_shares, rules
from dgp_pipeline.checks.covariates import below_median
from dgp_pipeline.checks.outcomes import control_correlation, oracle_vs_outcomes
from dgp_pipeline.designs.binary import LIFT, BinaryTreatment
from dgp_pipeline.designs.clustered import Clustered
from dgp_pipeline.designs.hidden import HiddenConfounding
from dgp_pipeline.designs.instrument import Instrument
from dgp_pipeline.designs.multi_arm import MultiArm
from dgp_pipeline.designs.ratio_metrics import RatioMetrics
from dgp_pipeline.designs.rollout import Rollout
from dgp_pipeline.errors import InputError
from dgp_pipeline.model.calibration import solve_intercept
from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Choice,
    Copula,
    Gamma,
    Law,
    LogNormal,
    NegativeBinomial,
    Normal,
    Poisson,
    Uniform,
)
from dgp_pipeline.model.estimands import Estimand, Estimate, difference, weighted_difference
from dgp_pipeline.model.numerics import Array, Value, ln1p, logistic_normal_mean, sigmoid, tanh, tanh_ln
from dgp_pipeline.model.parameters import Params, param
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Process, Scenario, shared
from dgp_pipeline.model.tail_bounds import BERNOULLI, ROUNDING, gamma_noise, normal_noise

__all__ = [
    "BERNOULLI",
    "LIFT",
    "ROUNDING",
    "Array",
    "Bernoulli",
    "Beta",
    "BinaryTreatment",
    "Categorical",
    "Check",
    "Choice",
    "Clustered",
    "Column",
    "Comparisons",
    "Copula",
    "Design",
    "Estimand",
    "Estimate",
    "Gamma",
    "HiddenConfounding",
    "InputError",
    "Instrument",
    "Law",
    "LogNormal",
    "Model",
    "MultiArm",
    "NegativeBinomial",
    "Normal",
    "Params",
    "Poisson",
    "Population",
    "RatioMetrics",
    "Role",
    "Rollout",
    "Scenario",
    "Term",
    "Uniform",
    "Value",
    "below_median",
    "close",
    "column",
    "compare_shares",
    "control_correlation",
    "difference",
    "follows",
    "gamma_noise",
    "ln1p",
    "logistic_normal_mean",
    "normal_noise",
    "oracle_vs_outcomes",
    "param",
    "rules",
    "shared",
    "sigmoid",
    "solve_intercept",
    "tanh",
    "tanh_ln",
    "weighted_difference",
    "within_bins",
]


class Model[P: Params](Process[P]):
    """Base class of a data-generating process, whose `@column` and `@shared` methods are its equations.

    The library creates one instance for each block of units. An equation reads other columns as attributes, and each
    column is computed when it is first read.

    Attributes
    ----------
    name : str
        Required. The dataset's name, in lower-case letters, digits and underscores. It also keys the random streams.
    design : Design
        The study design. The default is `BinaryTreatment()`.
    defaults : Params
        The default parameters. There are none by default.
    default_rows : int
        The default number of rows in a seed, 10,000 unless set.
    scenarios : sequence of Scenario
        Named sets of parameter values.
    copula : Copula
        The correlations between covariates.
    revision : int or str
        Part of the version id. Change it after an edit that affects too few rows to show in the id's probe sample,
        such as a change to an extreme cap.
    axes : sequence of str
        The variables that get the first quasi-Monte Carlo axes in integrals over the population, regardless of the
        order in which the equations read them.
    p : Params
        On an instance, the parameter values.
    shape : tuple of int
        On an instance, the shape of an array with one value for each user.

    Examples
    --------
    >>> from dgp_pipeline import generate
    >>> from dgp_pipeline.authoring import Bernoulli, Model, Normal, Role, column
    >>> class Experiment(Model):
    ...     name = "experiment"
    ...
    ...     @column(Role.TREATMENT, "flag", "Treated.")
    ...     def d(self):
    ...         return Bernoulli(0.5)
    ...
    ...     @column(Role.ORACLE, "real", "The outcome without treatment.")
    ...     def y0(self):
    ...         return Normal()
    ...
    ...     @column(Role.ORACLE, "real", "The outcome with treatment.")
    ...     def y1(self):
    ...         return self.y0 + 2
    >>> list(generate(Experiment, n=5))
    ['user_id', 'y', 'd', 'y0', 'y1', 'm', 'cate']
    """

    design: ClassVar[Design] = BinaryTreatment()
