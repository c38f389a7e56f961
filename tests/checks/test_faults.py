"""Realistic faults, in a process's equations or in its stored tables, and the check that must detect each."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pytest
from faults import evaluate_original, find_failed_checks, get_raw_stream, misstate_estimand, replace_equations
from helpers import CUPED, OBS
from mine import Mine
from scipy.special import gammaincinv

from dgp_pipeline.authoring import Bernoulli, Estimate, Normal, sigmoid
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.model.streams import ROWS_PER_BLOCK
from dgp_pipeline.pipeline.parts import make_part
from dgp_pipeline.pipeline.validation import get_seed_validator


class EquationFault:
    """Replacement equations for a dataset's process, and the name of the check that must fail."""

    def __init__(self, dataset, check_name, **equations):
        self.dataset = dataset
        self.check_name = check_name
        self.equations = equations

    def build_process(self):
        return replace_equations(self.dataset, **self.equations)


@dataclasses.dataclass(frozen=True)
class TableFault:
    """A transformation of one stored table's DataFrame, and the "table/name" of the check that must fail."""

    dataset: str
    table_name: str
    transform: Callable
    check_path: str


def override_constant(dataset, name, value):
    """Return a `calibrate` method that gives one constant a wrong value."""

    def calibrate_constants(cls, population):
        return resolve_dataset(dataset).population.constants | {name: Estimate(value, 0)}

    return classmethod(calibrate_constants)


def scale_equation(name, factor):
    return lambda block: factor * evaluate_original(block, name)


FAST_EQUATION_FAULTS = {
    "5 added to g1": EquationFault(Mine, "estimand_ate", g1=lambda block: block.g0 + 7),
    "centred by the block's mean": EquationFault(Mine, "own_unit", g0=lambda block: 1.5 * (block.x - block.x.mean())),
    "global generator": EquationFault(Mine, "own_streams", noise=lambda block: np.random.normal(size=block.shape)),
}
SLOW_EQUATION_FAULTS = {
    "generator with a fixed seed": EquationFault(
        Mine, "own_unit", noise=lambda block: np.random.default_rng(0).normal(size=block.shape)
    ),
    "noise from the previous row": EquationFault(
        Mine, "own_unit", noise=lambda block: np.roll(evaluate_original(block, "noise"), 1)
    ),
    "treatment depends on the noise": EquationFault(
        Mine, "given_covariates", d=lambda block: Bernoulli(sigmoid(block.x + 0.01 * block.noise))
    ),
    "g0 correct only on average": EquationFault(Mine, "conditional_means", g0=lambda block: 1.45 * block.x),
    "outcome sometimes NaN": EquationFault(
        Mine, "bounds", y0=lambda block: np.where(block.x > 3, np.nan, evaluate_original(block, "y0"))
    ),
    "cate 25% too small": EquationFault(
        CUPED, "estimand_ate", g1=lambda block: block.g0 + 0.75 * (evaluate_original(block, "g1") - block.g0)
    ),
    "alternating treatment": EquationFault(CUPED, "independent_units", d=lambda block: np.arange(block.shape[0]) % 2),
    "outcome and treatment share a stream": EquationFault(
        CUPED, "ignorability", outcome_noise=lambda block: get_raw_stream(block, "d").random(block.shape)
    ),
    "no effect in the outcomes": EquationFault(CUPED, "oracle_vs_outcomes", y1=lambda block: block.y0),
    "latent and confounder share a stream": EquationFault(
        CUPED,
        "latent_independence",
        latent_u=lambda block: get_raw_stream(block, "tenure_months").standard_normal(block.shape),
    ),
    "pre-period correlation of 0.6": EquationFault(
        CUPED, "control_correlation", calibrate=override_constant(CUPED, "sigma_noise", 0.23)
    ),
    "cate on the log-odds scale": EquationFault(CUPED, "identities", cate=lambda block: block.log_odds_effect),
    "g0 ignores the latent": EquationFault(
        CUPED, "conditional_means", g0=lambda block: sigmoid(block.compute_log_odds(0))
    ),
    "treatment leaks into y_pre": EquationFault(
        CUPED, "balance", y_pre=lambda block: evaluate_original(block, "y_pre") + 0.01 * block.d
    ),
    "assignment favours one plan": EquationFault(
        CUPED, "balance", d=lambda block: Bernoulli(0.49 + 0.05 * block.plan_tier_pro)
    ),
    "potential outcomes swapped": EquationFault(
        CUPED,
        "effect",
        y0=lambda block: evaluate_original(block, "y1"),
        y1=lambda block: evaluate_original(block, "y0"),
    ),
    "hidden confounder": EquationFault(
        OBS,
        "ignorability",
        magnitude_noise=lambda block: gammaincinv(2.2, get_raw_stream(block, "d").random(block.shape)) / 2.2,
    ),
    "treatment rate of 5.5%": EquationFault(OBS, "treatment_rate", calibrate=override_constant(OBS, "alpha_d", -1.93)),
    "treatment ignores the confounders": EquationFault(OBS, "propensity", d=lambda block: Bernoulli(0.05)),
    "selection reversed": EquationFault(
        OBS, "adverse_selection", d=lambda block: Bernoulli(0.1 * sigmoid(-block.selection_score - 1))
    ),
    "selection score exceeds its bound": EquationFault(
        OBS, "overlap", selection_score=scale_equation("selection_score", 1.5)
    ),
    "gamma scale used as its mean": EquationFault(
        OBS, "gamma_shape", magnitude_noise=scale_equation("magnitude_noise", 2.2)
    ),
    "too few zeros": EquationFault(OBS, "zero_share", occurrence_noise=scale_equation("occurrence_noise", 0.97)),
    "g0 ignores the zeros": EquationFault(OBS, "conditional_means", g0=lambda block: block.positive_means[0]),
}


def swap_columns(first, second):
    return lambda frame: frame.assign(**{first: frame[second], second: frame[first]})


def transform_column(name, transform):
    return lambda frame: frame.assign(**{name: transform(frame[name].to_numpy()).astype(frame[name].dtype)})


def sort_columns(*names):
    return lambda frame: frame.assign(**{name: np.sort(frame[name]) for name in names})


def repeat_first_block(frame):
    indices = np.arange(len(frame))
    indices[ROWS_PER_BLOCK : 2 * ROWS_PER_BLOCK] -= ROWS_PER_BLOCK
    return frame.iloc[indices].assign(user_id=frame.user_id.to_numpy())


TABLE_FAULTS = {
    "y reversed": TableFault(CUPED, "observed", transform_column("y", np.flip), "observed/same_as_sources"),
    "y_pre reversed": TableFault(CUPED, "observed", transform_column("y_pre", np.flip), "observed/same_as_sources"),
    "d inverted": TableFault(CUPED, "observed", transform_column("d", lambda d: 1 - d), "observed/same_as_sources"),
    "covariate halved": TableFault(
        OBS, "observed", transform_column("income_monthly", lambda income: income / 2), "observed/same_as_sources"
    ),
    "oracle column in observed": TableFault(
        CUPED, "observed", lambda frame: frame.assign(cate=0.01), "observed/schema"
    ),
    "unknown category": TableFault(
        CUPED, "raw_confounders", lambda frame: frame.replace({"eu": "EU"}), "raw_confounders/schema"
    ),
    "one null outcome": TableFault(
        OBS, "outcomes", lambda frame: frame.assign(y=frame.y.mask(frame.index == 77_777)), "outcomes/schema"
    ),
    "last row missing": TableFault(OBS, "treatment", lambda frame: frame[:-1], "treatment/schema"),
    "ids shifted": TableFault(
        OBS, "treatment", transform_column("user_id", lambda ids: ids + 1), "observed/row_alignment"
    ),
    "outcomes shifted": TableFault(
        OBS, "outcomes", transform_column("y", lambda y: np.roll(y, 1)), "oracle/identities"
    ),
    "two indicators swapped": TableFault(
        CUPED, "derived_features", swap_columns("plan_tier_plus", "plan_tier_pro"), "derived_features/definitions"
    ),
    "two random features swapped": TableFault(
        OBS, "derived_features", swap_columns("premium_user", "mobile_user"), "derived_features/conditional_rates"
    ),
    "two confounders sorted": TableFault(
        CUPED, "raw_confounders", sort_columns("tenure_months", "spend_last_month"), "raw_confounders/independence"
    ),
    "correlation removed": TableFault(
        OBS, "raw_confounders", transform_column("urban_resident", np.flip), "raw_confounders/copula"
    ),
    "incomes 3% too low": TableFault(
        OBS,
        "raw_confounders",
        transform_column("income_monthly", lambda income: income * 0.97),
        "raw_confounders/marginals",
    ),
    "one block repeated": TableFault(OBS, "raw_confounders", repeat_first_block, "raw_confounders/distinct_blocks"),
    "every user treated": TableFault(
        CUPED, "treatment", transform_column("d", np.ones_like), "treatment/treatment_rate"
    ),
    "treatment reversed": TableFault(OBS, "treatment", transform_column("d", np.flip), "treatment/propensity"),
    "pre-period reversed": TableFault(CUPED, "y_pre", transform_column("y_pre", np.flip), "y_pre/control_correlation"),
    "potential outcomes swapped": TableFault(CUPED, "oracle", swap_columns("y0", "y1"), "oracle/effect"),
    "latent and g0 swapped": TableFault(CUPED, "oracle", swap_columns("latent_u", "g0"), "oracle/latent_independence"),
    "propensities too large": TableFault(OBS, "oracle", transform_column("m", np.sqrt), "oracle/overlap"),
}


def validate_part(dataset, part):
    """Return the verdict of each seed check on one part, by "table/name"."""
    validator = get_seed_validator(dataset.population)
    results = validator.evaluate_statistics(validator.measure(part))
    return {f"{result.table}/{result.name}": result.verdict for result in results}


@functools.cache
def get_first_part(dataset_name):
    return make_part(resolve_dataset(dataset_name), 0, 0)


@functools.cache
def validate_transformed_table(dataset_name, table_name, transform):
    """Return the verdicts on a dataset's first part, after `transform` is applied to one of its tables."""
    part = get_first_part(dataset_name)
    original = part.tables[table_name]
    transformed = pa.Table.from_pandas(transform(original.to_pandas()), preserve_index=False)
    if transformed.column_names == original.column_names:
        # Restore the Arrow types that the round trip through pandas changed, but allow injected nulls.
        transformed = transformed.cast(pa.schema([field.with_nullable(True) for field in original.schema]))
    part = dataclasses.replace(part, tables={**part.tables, table_name: transformed})
    return validate_part(resolve_dataset(dataset_name), part)


@pytest.mark.parametrize(
    "fault",
    [
        *(pytest.param(fault, id=name) for name, fault in FAST_EQUATION_FAULTS.items()),
        *(pytest.param(fault, id=name, marks=pytest.mark.slow) for name, fault in SLOW_EQUATION_FAULTS.items()),
    ],
)
def test_equation_fault_fails_the_certificate(fault):
    assert fault.check_name in find_failed_checks(fault.build_process())


@pytest.mark.slow
@pytest.mark.parametrize("factor", [0.95, 1.05])
@pytest.mark.parametrize("estimand", ["ate", "att"])
@pytest.mark.parametrize("dataset", [CUPED, OBS, Mine])
def test_estimand_misstated_by_5_percent_fails_only_its_check(dataset, estimand, factor):
    assert find_failed_checks(misstate_estimand(dataset, estimand, factor)) == {f"estimand_{estimand}"}


def test_estimand_scaled_by_1_fails_no_check():
    assert find_failed_checks(misstate_estimand(Mine, "ate", 1)) == set()


def test_drawing_a_stream_twice_raises():
    process = replace_equations(Mine, y1=lambda block: block.y0 + 2 + block.draw("noise", Normal()))
    with pytest.raises(ValueError, match=r"Faulty\.y1: the stream 'noise' is drawn twice"):
        find_failed_checks(process)


@pytest.mark.parametrize("fault", TABLE_FAULTS.values(), ids=TABLE_FAULTS)
def test_table_fault_fails_the_seed(fault):
    assert validate_transformed_table(fault.dataset, fault.table_name, fault.transform)[fault.check_path] == "failed"


def test_unchanged_table_passes_every_check():
    assert set(validate_transformed_table(OBS, "outcomes", lambda frame: frame).values()) == {"passed"}


def test_every_seed_check_fails_on_some_table_fault():
    failed_names = set()
    for fault in TABLE_FAULTS.values():
        verdicts = validate_transformed_table(fault.dataset, fault.table_name, fault.transform)
        failed_names |= {path.partition("/")[2] for path, verdict in verdicts.items() if verdict == "failed"}
    for dataset_name in (CUPED, OBS):
        validator = get_seed_validator(resolve_dataset(dataset_name).population)
        assert {name for _, name in validator.checks} - failed_names == set()


def test_tiny_seed_has_too_few_rows_for_statistical_checks_only():
    dataset = resolve_dataset(CUPED).with_overrides(5)
    verdicts = validate_part(dataset, make_part(dataset, 0, 0))
    assert verdicts["treatment/treatment_rate"] == "too few rows"
    assert verdicts["y_pre/control_correlation"] == "too few rows"
    assert verdicts["oracle/identities"] == "passed"
