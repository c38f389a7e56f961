"""The checks that every seed of a population must pass."""

import functools

from dgp_pipeline.checks.check import Check
from dgp_pipeline.checks.covariates import build_covariate_checks, build_latent_checks
from dgp_pipeline.errors import InputError
from dgp_pipeline.model.columns import OBSERVED
from dgp_pipeline.model.population import Population


@functools.lru_cache(maxsize=32)
def get_seed_checks(population: Population) -> list[Check]:
    """Return every check of a seed's values, in table order."""
    tables = [table for table in population.tables if table != OBSERVED]
    checks = [
        *build_covariate_checks(population),
        *build_latent_checks(population),
        *population.design.build_checks(population),
        *population.process.checks(population),
    ]
    requirement = f"{population.process.__name__}.checks must return checks on {', '.join(tables)}"
    for check in checks:
        if not isinstance(check, Check):
            raise InputError(f"{requirement}; got an object of type {type(check).__name__}")
        if check.table not in tables:
            raise InputError(f"{requirement}; got the check {check.name!r} with table={check.table!r}")
    return sorted(checks, key=lambda check: tables.index(check.table))
