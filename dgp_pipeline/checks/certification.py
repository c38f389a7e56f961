"""A version's certificate: the evidence that the true effects it states are those of the outcomes it generates."""

import functools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dgp_pipeline.checks import asymptotic, structural
from dgp_pipeline.checks.assumptions import Assumptions
from dgp_pipeline.checks.binning import within_bins
from dgp_pipeline.checks.bounds import build_bounds_check
from dgp_pipeline.checks.check import (
    FALSE_ALARM_RATE,
    Check,
    CheckKey,
    CheckResult,
    CheckStatistics,
    CheckSuite,
    Subject,
)
from dgp_pipeline.checks.seed_checks import get_seed_checks
from dgp_pipeline.checks.suspects import find_suspect_equations
from dgp_pipeline.errors import ProcessError
from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.model.population import Population

logger = logging.getLogger(__name__)

TABLE = "calibration"  # the table that the certificate's checks are reported under
BINNED_BLOCK_COUNT = 32  # about a million rows; only the estimands' checks use the later blocks
INTERIM_BLOCK_COUNTS = (64, 128, 256, 512)  # after each, the checks are evaluated and sampling may stop
TARGET_RELATIVE_TOLERANCE = 0.035  # a tolerance within this fraction of an estimand almost surely detects a 5% error


@dataclass(frozen=True)
class CertificationResult:
    """The results of every check of a certificate, and the number of rows that they used."""

    row_count: int
    results: list[CheckResult]
    descriptions: dict[CheckKey, str]
    suspect_equations: list[str]  # those that the first failed check points to

    @property
    def failed(self) -> list[CheckResult]:
        return [result for result in self.results if result.failed]


def require_certified(population: Population) -> CertificationResult:
    """Return the population's certificate, or raise a ProcessError that names the first failure and its equations."""
    certificate = certify_population(population)
    if not certificate.failed:
        return certificate
    first_failure, *other_failures = certificate.failed
    process = population.process
    message = f"{process.name} fails its certificate, in {first_failure.name} ({first_failure.comparison_text})"
    if certificate.suspect_equations:
        message += "; look at " + ", ".join(f"{process.__name__}.{name}" for name in certificate.suspect_equations)
    if other_failures:
        message += ". It also fails " + ", ".join(result.name for result in other_failures)
    raise ProcessError(message)


@functools.lru_cache(maxsize=32)
def certify_population(population: Population, seed: str = "certificate") -> CertificationResult:
    """Run the structural checks, then the statistical checks on rows that belong to no published seed."""
    logger.info("Certifying %s", population.process.name)
    assumptions = population.design.get_assumptions(population)
    structural_results = structural.run_structural_checks(population, TABLE, assumptions.covariate_functions)
    is_reproducible = not any(result.failed for result in structural_results if result.name == "own_streams")
    bounds_check = build_bounds_check(population, TABLE)
    bounds_result = bounds_check.evaluate_statistic(bounds_check.measure(population.reference_sample), FALSE_ALARM_RATE)
    if bounds_result.failed or not is_reproducible:
        # Statistics are meaningless on values that are not finite, or that change each time they are drawn.
        return _build_certificate(population, structural.ROW_COUNT, structural_results, [bounds_check], [bounds_result])

    with np.errstate(all="ignore"):
        binned_checks = [bounds_check, *_build_assumption_checks(population, assumptions), *get_seed_checks(population)]
        estimand_checks = [
            asymptotic.build_estimand_check(population, TABLE, estimand) for estimand in population.estimands.values()
        ]
    block_count, results = _run_sequential_test(population, seed, binned_checks, estimand_checks)
    row_count = block_count * population.units_per_block * population.design.rows_per_unit
    return _build_certificate(population, row_count, structural_results, [*binned_checks, *estimand_checks], results)


def _build_assumption_checks(population: Population, assumptions: Assumptions) -> Iterator[Check]:
    if assumptions.means:
        yield asymptotic.build_conditional_means_check(population, TABLE, assumptions.means)
    if assumptions.ignorable:
        description = "Assignment follows its distribution within bins of the potential outcomes."
        yield within_bins(population, TABLE, "ignorability", description, assumptions.ignorable)
    yield asymptotic.build_independent_units_check(population, TABLE, assumptions.independent_values)


def _run_sequential_test(
    population: Population, seed: str, binned_checks: list[Check], estimand_checks: list[Check]
) -> tuple[int, list[CheckResult]]:
    """Draw blocks until a check fails or more would not help. Return the block count and each check's result."""
    all_checks = [*binned_checks, *estimand_checks]
    suite = CheckSuite(all_checks)

    def measure_block(index: int) -> CheckStatistics:
        block = population.create_block(population.create_source(seed, index, population.units_per_block))
        checks = all_checks if index < BINNED_BLOCK_COUNT else estimand_checks
        with np.errstate(all="ignore"):  # the checks report invalid values, so NumPy need not warn
            return {check.key: check.measure(block) for check in checks}

    total: CheckStatistics = {}
    first_index = 0
    for block_count in INTERIM_BLOCK_COUNTS:
        for statistics in map_threads(measure_block, range(first_index, block_count)):
            suite.merge_statistics(total, statistics)
        first_index = block_count
        results = suite.evaluate_statistics(total, FALSE_ALARM_RATE / len(INTERIM_BLOCK_COUNTS))
        logger.debug("Evaluated the certificate of %s on %d blocks", population.process.name, block_count)
        if any(result.failed for result in results):
            break
        if not _should_draw_more_blocks(population, estimand_checks, total, block_count):
            break
    return block_count, results


def _should_draw_more_blocks(
    population: Population, estimand_checks: Sequence[Check], total: CheckStatistics, block_count: int
) -> bool:
    """Return whether some estimand's tolerance is above its target, and would come near it at the most blocks."""
    max_reduction = np.sqrt(INTERIM_BLOCK_COUNTS[-1] / block_count)
    for check, truth in zip(estimand_checks, population.effects.values(), strict=True):
        tolerance = np.max(check.compare(total[check.key], FALSE_ALARM_RATE / 100).tolerance)
        target = TARGET_RELATIVE_TOLERANCE * abs(truth.value)
        max_reducible_tolerance = 1.5 * TARGET_RELATIVE_TOLERANCE * abs(truth.value) * max_reduction
        if target < tolerance < max_reducible_tolerance:
            return True
    return False


def _build_certificate(
    population: Population,
    row_count: int,
    structural_results: Mapping[CheckResult, Subject],
    checks: Sequence[Check],
    results: Sequence[CheckResult],
) -> CertificationResult:
    """Combine the structural results with the result of each of `checks`."""
    descriptions = {(TABLE, name): description for name, description in structural.DESCRIPTIONS.items()}
    subjects = dict(structural_results)
    for check, result in zip(checks, results, strict=True):
        descriptions[check.key] = check.description
        subjects[result] = check.subjects.get(result.compared, check.measure)
    first_failure = next((result for result in subjects if result.failed), None)
    suspect_equations = find_suspect_equations(population, subjects[first_failure]) if first_failure else []
    return CertificationResult(row_count, [*structural_results, *results], descriptions, suspect_equations)
