"""The certificate's exact checks: draw a few thousand units again with one input changed, and compare the values."""

import collections
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dgp_pipeline.checks.check import CheckResult
from dgp_pipeline.model.columns import COVARIATE_ROLES, KEY_ROLES, Role
from dgp_pipeline.model.evaluation import flatten_column, get_state
from dgp_pipeline.model.lineage import get_lineage
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block, shared
from dgp_pipeline.model.resampling import ResampledSource, find_differences
from dgp_pipeline.model.streams import create_generator

ROW_COUNT = 4096
MIN_UNIT_COUNT = 16
DESCRIPTIONS = {
    "own_streams": "The same streams give the same values: no equation uses another generator, or the clock.",
    "own_unit": "A unit's values depend neither on its index in the block nor on the other units.",
    "order_of_time": "No covariate is computed from treatment or an outcome, and no potential outcome from treatment.",
    "given_covariates": "Propensities and conditional means are functions of the observed covariates alone.",
}
# The end of each check's label, which starts "values of <column> that".
SYMPTOMS = {
    "own_streams": "differ when they are drawn again",
    "own_unit": "change with the other units in the block",
    "order_of_time": "are computed from a column that is later in time",
    "given_covariates": "depend on an unobserved variable",
}


@dataclass(frozen=True)
class _Violation:
    """A column or shared value that fails a structural check."""

    name: str
    value_count: int
    forbidden_input: str | None = None


def run_structural_checks(
    population: Population, table: str, covariate_functions: Sequence[str]
) -> dict[CheckResult, list[str]]:
    """Return the result of each structural check, mapped to the columns and shared values that caused a failure."""
    block = resample_block(population)
    unit_count = get_state(block).source.size
    violations = {
        "own_streams": _find_changed_values(block, resample_block(population), np.arange(unit_count)),
        "own_unit": _find_dependence_on_other_units(population, block),
        "order_of_time": _find_time_order_violation(population),
        "given_covariates": _find_hidden_input(population, covariate_functions),
    }
    return dict(_build_result(table, check_name, violation) for check_name, violation in violations.items())


def _build_result(table: str, check_name: str, violation: _Violation | None) -> tuple[CheckResult, list[str]]:
    symptom = SYMPTOMS[check_name]
    if violation is None:
        return CheckResult(table, check_name, "passed", 0, 0, 0, f"values of any column that {symptom}", 1), []
    names = [violation.name]
    label = f"values of {violation.name} that {symptom}"
    if violation.forbidden_input:
        names.append(violation.forbidden_input)
        label += f" ({violation.forbidden_input})"
    return CheckResult(table, check_name, "failed", violation.value_count, 0, 0, label, 1), names


def resample_block(
    population: Population, redrawn: Sequence[str] = (), overrides: Mapping[str, Array] | None = None
) -> Block:
    """Evaluate a fixed sample of units, with new random numbers for the streams in `redrawn`."""
    unit_count = max(ROW_COUNT // population.design.users_per_unit, MIN_UNIT_COUNT)
    source = ResampledSource(unit_count, np.arange(unit_count), redrawn)
    return _evaluate_all_columns(population.create_block(source, overrides))


def _evaluate_all_columns(block: Block) -> Block:
    for name in get_state(block).columns:
        block[name]
    return block


def _find_dependence_on_other_units(population: Population, block: Block) -> _Violation | None:
    """Evaluate a shuffled subset of the block's units, and return the first value that changes."""
    unit_count = get_state(block).source.size
    unit_indices = create_generator("shuffle").permutation(unit_count)[: unit_count * 5 // 8]
    subset = _evaluate_all_columns(population.create_block(ResampledSource(unit_count, unit_indices)))
    return _find_changed_values(block, subset, unit_indices)


def _find_changed_values(original: Block, repeated: Block, unit_indices: Array) -> _Violation | None:
    """If a column of `repeated` differs from those units of `original`, return the first value that differs."""
    state = get_state(original)
    violations = []
    # Attributes are stored in the order in which their evaluation finished, so a cause precedes its effects.
    for name, values in vars(original).items():
        is_column = name in state.columns and state.columns[name].kind != "id"
        is_shared = isinstance(getattr(type(original), name, None), shared)
        is_numeric_array = isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
        if not (is_column or is_shared) or not is_numeric_array or values.shape[:1] != (state.source.size,):
            continue
        expected = values[unit_indices]
        actual = repeated[name]
        if actual.shape != expected.shape:
            continue
        if changed_count := np.count_nonzero(find_differences(expected, actual)):
            violations.append(_Violation(name, int(changed_count)))
    # A shared value may change, as long as no column does.
    if any(violation.name in state.columns for violation in violations):
        return violations[0]
    return None


def _find_time_order_violation(population: Population) -> _Violation | None:
    """Return the first column that is computed from a column that is later in time."""
    pre_treatment = population.named(*COVARIATE_ROLES, Role.PRE_PERIOD)
    post_treatment = population.named(Role.TREATMENT, Role.OUTCOME)
    assignment = population.named(Role.INSTRUMENT, Role.COHORT)
    potential = [name for name, role in population.design.get_required_columns().items() if role is Role.ORACLE]
    # A rollout's `cate` is the realised effect, which is 0 until treatment, so it may read the treatment.
    potential_outcomes = [name for name in potential if name != "cate"]
    constraints = [
        (pre_treatment, [*post_treatment, *assignment, *potential]),
        (potential_outcomes, post_treatment),
    ]
    for earlier_names, later_names in constraints:
        block = population.create_block(ResampledSource(MIN_UNIT_COUNT, np.arange(MIN_UNIT_COUNT)))
        for name in earlier_names:
            block[name]  # evaluation is lazy, so the block then has this column's inputs and no others
            for later_name in later_names:
                if later_name in vars(block):
                    return _Violation(name, MIN_UNIT_COUNT, forbidden_input=later_name)
    return None


def _find_hidden_input(population: Population, names: Sequence[str]) -> _Violation | None:
    """Return the first of `names` that is not a function of the covariates."""
    changed_counts = find_unobserved_dependencies(population, names)
    return next((_Violation(name, count) for name, count in changed_counts.items()), None)


def find_unobserved_dependencies(population: Population, names: Sequence[str]) -> dict[str, int]:
    """Return those of the columns `names` that are not functions of the covariates, with counts of changed values.

    Each stream that they use other than through a covariate is drawn again. They must not change on any row whose
    covariates do not.
    """
    original = resample_block(population)
    covariates = population.named(*KEY_ROLES, Role.CLUSTER, Role.CONFOUNDER, Role.PRE_PERIOD)
    real_covariates = {name: original[name] for name in covariates if population.columns[name].kind == "real"}

    # With every covariate overridden, this block opens only the streams that `names` use directly.
    probe = population.create_block(get_state(original).source, {name: original[name] for name in covariates})
    for name in names:
        probe[name]

    observable_streams = _find_observable_streams(population, list(real_covariates))
    changed_counts = collections.Counter[str]()
    for stream in get_state(probe).used_streams:
        # A real covariate that mixes several streams would change on every row, yet it reveals none of them.
        overrides = {} if stream in observable_streams else real_covariates
        redrawn = resample_block(population, [stream], overrides)
        has_same_covariates = np.logical_and.reduce([_find_equal_rows(original, redrawn, name) for name in covariates])
        for name in dict.fromkeys(names):
            has_changed = find_differences(flatten_column(original, name), flatten_column(redrawn, name))
            changed_counts[name] += int((has_changed & has_same_covariates).sum())
    return {name: count for name, count in changed_counts.items() if count > 0}


def _find_equal_rows(first: Block, second: Block, name: str) -> Array:
    """Return a mask of the rows where a column is exactly equal in both blocks, or null in both."""
    first_values = flatten_column(first, name)
    second_values = flatten_column(second, name)
    return np.asarray((first_values == second_values) | (np.isnan(first_values) & np.isnan(second_values)))


def _find_observable_streams(population: Population, real_covariates: Sequence[str]) -> set[str]:
    """Return each stream that is the only source of randomness in a real covariate, given the earlier such streams."""
    lineage = get_lineage(population)
    observable: set[str] = set()
    for name in real_covariates:
        latents = [source for source in lineage.inputs[name] if source in lineage.latents]
        new_streams = {stream for column in (name, *latents) for stream in lineage.streams[column]} - observable
        if len(new_streams) == 1:
            observable |= new_streams
    return observable
