"""Which equations the error of a failed certificate names."""

import numpy as np
import pytest
from faults import replace_equations
from mine import Mine

from dgp_pipeline import generate
from dgp_pipeline.authoring import Check, Comparisons, Term, normal_noise, rules, within_bins
from dgp_pipeline.checks.suspects import find_suspect_equations
from dgp_pipeline.config import resolve_dataset


@pytest.fixture(scope="module")
def population():
    return resolve_dataset(Mine).population


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        pytest.param(["y1", "noise"], ["y1", "noise"], id="declared names"),
        pytest.param(["y0", "not_a_column"], ["y0"], id="unknown name"),
        pytest.param(["cate"], ["g0", "g1"], id="derived column"),
        pytest.param(["m"], ["d"], id="derived propensity"),
        pytest.param(lambda block: block.y1 - block["noise"], ["y1", "noise"], id="direct reads only"),
        pytest.param(lambda block: (block.y0, vars(block)["y1"]), ["y0"], id="function that rejects the proxy"),
    ],
)
def test_subject_resolves_to_declared_equations(population, subject, expected):
    assert find_suspect_equations(population, subject) == expected


def test_error_names_what_a_failed_rule_reads():
    holds = {
        "finite covariates": lambda block: np.isfinite(block.x),
        "no effect": lambda block: block.y1 == block.y0,
    }
    checks = classmethod(lambda cls, population: [rules("oracle", "custom", "A false statement.", holds)])
    with pytest.raises(ValueError, match=r"in custom \(rows that violate no effect.*look at Faulty\.y1, Faulty\.y0$"):
        generate(replace_equations(Mine, checks=checks))


def test_term_subject_excludes_its_bins(population):
    term = Term("baseline", lambda block: (block.y0, block.g0), normal_noise(1), within=["x"])
    check = within_bins(population, "oracle", "custom", "g0 is the mean of y0.", [term])
    result = check.evaluate_statistic(check.measure(population.reference_sample), alpha=1e-6)
    assert find_suspect_equations(population, check.subjects[result.compared]) == ["y0", "g0"]


def test_error_names_what_measure_reads_if_the_check_has_no_subjects():
    check = Check(
        "oracle",
        "custom",
        "A false statement.",
        measure=lambda block: np.array([np.count_nonzero(block.noise > 0)]),
        compare=lambda total, alpha: Comparisons(["positive values"], total, 0.0, 0.0),
    )
    with pytest.raises(ValueError, match=r"look at Faulty\.noise$"):
        generate(replace_equations(Mine, checks=classmethod(lambda cls, population: [check])))
