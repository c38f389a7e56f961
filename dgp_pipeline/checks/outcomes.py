"""Checks for a process that knows its outcome's distribution. They have enough power to be useful on a single seed."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from dgp_pipeline.checks.binning import Term, within_bins
from dgp_pipeline.checks.check import Check, Comparisons
from dgp_pipeline.model.columns import ORACLE
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.tail_bounds import compute_bernstein_bound


def oracle_vs_outcomes(population: Population, terms: Sequence[Term]) -> Check:
    """Build the check of the oracle's conditional means against the potential outcomes.

    Parameters
    ----------
    population : Population
        The population that the process's `checks` method receives.
    terms : sequence of Term
        Potential outcomes with their conditional means. Each is also tested within each treatment arm.

    Returns
    -------
    Check
        The check `oracle/oracle_vs_outcomes`.

    Examples
    --------
    >>> from dgp_pipeline.authoring import BERNOULLI, Population, Term, oracle_vs_outcomes
    >>> from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26
    >>> uncalibrated = Population(CupedBinary26, CupedBinary26.defaults, {})
    >>> population = Population(CupedBinary26, CupedBinary26.defaults, CupedBinary26.calibrate(uncalibrated))
    >>> term = Term("mean of y0", lambda block: (block.y0, block.g0), BERNOULLI, within=["g0"])
    >>> check = oracle_vs_outcomes(population, [term])
    >>> check.evaluate_statistic(check.measure(population.reference_sample), alpha=1e-6).verdict
    'passed'
    """
    # Binning by d tests unconfoundedness: given the covariates, the potential outcomes must not depend on treatment.
    terms_by_arm = [dataclasses.replace(term, within=[*term.within, "d"]) for term in terms]
    description = "The potential outcomes and their difference have the oracle's means, in each bin and in each arm."
    return within_bins(population, ORACLE, "oracle_vs_outcomes", description, terms_by_arm)


def control_correlation(population: Population, target: Estimate, rate: float) -> Check:
    """Build the check of the correlation between `y_pre` and a binary outcome `y` among the controls.

    Parameters
    ----------
    population : Population
        The population that the process's `checks` method receives.
    target : Estimate
        The expected correlation, with its numerical error.
    rate : float
        The mean of `y` among the controls.

    Returns
    -------
    Check
        The check `y_pre/control_correlation`.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Estimate, Population, control_correlation
    >>> from dgp_pipeline.processes.cuped_binary_26 import CupedBinary26
    >>> uncalibrated = Population(CupedBinary26, CupedBinary26.defaults, {})
    >>> population = Population(CupedBinary26, CupedBinary26.defaults, CupedBinary26.calibrate(uncalibrated))
    >>> sample = population.reference_sample
    >>> check = control_correlation(population, Estimate(0.0, 0.0), rate=sample.y0.mean())
    >>> check.evaluate_statistic(check.measure(sample), alpha=1e-6).verdict
    'failed'
    """
    variance, scale = _estimate_bernstein_parameters(population.reference_sample, target.value, rate)
    label = "correlation of y_pre and y among controls"

    def sum_control_moments(block: Block) -> Array:
        controls = np.flatnonzero(block.d == 0)
        pre = block.y_pre[controls]
        y = block.y[controls]
        return np.array([len(y), pre.sum(), y.sum(), (pre * pre).sum(), (y * y).sum(), (pre * y).sum()])

    def compare_correlation(total: Array, alpha: float) -> Comparisons:
        row_count = total[0]
        pre_mean, y_mean, pre_square_mean, y_square_mean, product_mean = total[1:] / row_count
        covariance = product_mean - pre_mean * y_mean
        pre_variance = pre_square_mean - pre_mean * pre_mean
        y_variance = y_square_mean - y_mean * y_mean
        correlation = covariance / np.sqrt(pre_variance * y_variance)

        first_order_error = compute_bernstein_bound(row_count * variance, scale, alpha) / row_count
        second_order_error = 2 * np.log(2 / alpha) / row_count
        tolerance = first_order_error + second_order_error + target.margin
        decisive = bool(tolerance < 0.5)
        return Comparisons([label], np.array([correlation]), target.value, tolerance if decisive else np.inf, decisive)

    description = "Among controls, y_pre has the target correlation with y."
    subjects = {label: ["y_pre", "y"]}
    return Check(
        "y_pre", "control_correlation", description, sum_control_moments, compare_correlation, subjects=subjects
    )


def _estimate_bernstein_parameters(sample: Block, correlation: float, rate: float) -> tuple[float, float]:
    """Return the variance and the scale, for Bernstein's inequality, of the correlation's influence function."""
    # To first order, the error of the sample correlation is the mean of the influence function.
    pre = sample["y_pre"] / sample["y_pre"].std()
    outcome = (sample["y0"] - rate) / math.sqrt(rate * (1 - rate))
    influence = pre * outcome - correlation * (pre * pre + outcome * outcome) / 2
    variance = 1.1 * influence.var()  # 10% more, for the numerical error of this estimate
    magnitudes = np.abs(influence)
    third_moment_scale = (magnitudes**3).mean() / (3 * variance)
    fourth_moment_scale = math.sqrt((magnitudes**4).mean() / (12 * variance))
    return variance, max(1.0, third_moment_scale, fourth_moment_scale)
