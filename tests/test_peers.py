"""Causalis as a black box, the examples, and the benchmarks."""

import sys

import numpy as np
import pytest
from helpers import CUPED, OBS, REPOSITORY_ROOT, run_command

from dgp_pipeline.model.columns import Role
from dgp_pipeline.processes import get_built_in_datasets

pytestmark = pytest.mark.peers


@pytest.mark.parametrize(
    ("name", "params", "tolerance"),
    [(CUPED, {"baseline_gain": 1, "pre_target_corr": 0.4}, {"atol": 1e-8}), (OBS, {}, {"rtol": 1e-11})],
)
def test_our_equations_give_causalis_oracle_on_its_covariates(name, params, tolerance):
    from causalis.scenarios.cuped.dgp import make_cuped_binary_26
    from causalis.scenarios.unconfoundedness.dgp import generate_obs_hte_26_rich

    causalis_frame = (make_cuped_binary_26 if name == CUPED else generate_obs_hte_26_rich)(
        n=20_000, return_causal_data=False
    )
    population = get_built_in_datasets()[name].with_overrides(params=params).population
    block = population.create_block(
        population.create_source(0, 0, len(causalis_frame)),
        {c: causalis_frame[c].to_numpy() for c in population.named(Role.CONFOUNDER)},
    )
    for column in ("tau_link", "g0", "g1", "cate"):
        np.testing.assert_allclose(block[column], causalis_frame[column], **{"rtol": 0, **tolerance})


@pytest.mark.parametrize(
    ("script", "row"), [("score_doubleml.py", "doubleml_irm"), ("score_causalis.py", "causalis_cuped")]
)
def test_example_scores_a_library_without_failed_fits(script, row):
    result = run_command(sys.executable, REPOSITORY_ROOT / "examples" / script, 2, 4000)
    assert result.exit_code == 0, result.stderr
    (line,) = (line.split() for line in result.stdout.splitlines() if line.startswith(row))
    assert line[1] == "0", result.stderr


@pytest.mark.parametrize(
    ("command", "row_count"),
    [
        (["run.py", "--quick", "api", "studies"], 15),
        (["reference_results.py", 3], 18),
        (["run.py", "--quick", "dagster", "processes", "commands"], 14),
    ],
)
def test_benchmark_prints_all_table_rows(command, row_count):
    result = run_command(sys.executable, REPOSITORY_ROOT / "benchmarks" / command[0], *command[1:])
    assert result.exit_code == 0, result.stderr
    assert result.stdout.count("\n| `") == row_count
