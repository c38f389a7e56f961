"""`study`, and the summary, pairs, verdicts, rules and plots of its result."""

import numpy as np
import pandas as pd
import pytest
from helpers import CUPED

from dgp_pipeline import evaluate, reference_estimators, study

SMALL_GRID = {"n": [300]}


@pytest.fixture(scope="module")
def difference_in_means():
    return reference_estimators(CUPED)["difference_in_means"]


@pytest.fixture(scope="module")
def cuped():
    return reference_estimators(CUPED)["cuped"]


@pytest.fixture(scope="module")
def comparison(difference_in_means, cuped):
    """A study of two valid estimators, one whose standard errors are too small, and a biased one."""

    def shrink_std_error(frame):
        estimate, std_error = difference_in_means(frame)
        return estimate, 0.8 * std_error

    def add_bias(frame):
        estimate, std_error = difference_in_means(frame)
        return estimate + 0.05, std_error

    return study([difference_in_means, cuped, shrink_std_error, add_bias], CUPED, SMALL_GRID, range(1000))


@pytest.fixture(scope="module")
def grid_study(difference_in_means, cuped):
    grid = {"n": [99, 200], "theta_logit": [0, 2]}
    return study([difference_in_means, cuped], [CUPED, "cuped_weak_pre"], grid, range(9))


def test_summary_has_a_row_for_each_dataset_point_and_estimator(grid_study):
    assert list(grid_study.summary)[:5] == ["dataset", "n", "theta_logit", "estimand", "estimator"]
    assert (len(grid_study.summary), len(grid_study.fits)) == (16, 144)


def test_summary_of_a_cell_equals_evaluate(grid_study, difference_in_means, cuped):
    expected = evaluate([difference_in_means, cuped], "cuped_weak_pre", range(9), n=200, theta_logit=2)
    expected = expected.drop(columns="seconds_per_fit")
    cell = grid_study.summary.query("dataset == 'cuped_weak_pre' and n == 200 and theta_logit == 2")
    pd.testing.assert_frame_equal(cell.set_index("estimator")[expected.columns], expected)


def test_relative_precision_of_cuped_matches_theory(comparison):
    row = comparison.summary.set_index("estimator").loc["cuped"]
    assert abs(row.relative_precision - 1 / (1 - 0.65**2)) < 3 * row.relative_precision_mcse < 0.3


def test_pairs_compare_estimates_seed_by_seed(comparison):
    pair = comparison.pairs.set_index(["estimator", "baseline"]).loc["add_bias", "shrink_std_error"]
    assert (pair.estimate_difference, pair.estimate_difference_mcse) == pytest.approx((0.05, 0))


def test_verdicts_identify_each_defect(comparison):
    assert list(comparison.summary.verdict) == ["sound", "sound", "intervals too narrow", "biased"]


def test_verdict_is_undecided_with_few_seeds(cuped):
    assert list(study(cuped, CUPED, SMALL_GRID, range(20)).summary.verdict) == ["too few seeds to say"]


@pytest.mark.parametrize(
    ("rule", "expected_outcomes"),
    [("coverage>=0.92", ["pass", "pass", "fail", "fail"]), ("abs(bias) <= 0.01", ["pass", "pass", "pass", "fail"])],
)
def test_judge_returns_an_outcome_for_each_row(comparison, rule, expected_outcomes):
    assert [verdict.outcome for verdict in comparison.judge(rule)] == expected_outcomes


def test_require_returns_the_study_if_every_rule_passes(comparison):
    assert comparison.require("ci_width<1", "power <= 50%") is comparison


def test_require_reports_the_seeds_needed_for_an_undecided_rule(cuped):
    with pytest.raises(AssertionError, match=r"undecided.*about [\d,]+ seeds are needed to decide"):
        study(cuped, CUPED, SMALL_GRID, range(30)).require("coverage>=0.9")


def test_require_fails_if_any_fit_failed():
    with pytest.warns(UserWarning, match="failed"):
        result = study(lambda frame: (0, 9 / int(frame.d[0])), CUPED, SMALL_GRID, range(30))
    with pytest.raises(AssertionError, match="fits failed"):
        result.require("coverage>=0.1")


def test_require_fails_if_the_measure_is_unavailable():
    with pytest.raises(AssertionError, match="coverage cannot be computed"):
        study(lambda frame: 0.0, CUPED, SMALL_GRID, range(30)).require("coverage>=0.1")


@pytest.mark.parametrize(
    ("rule", "expected_message"),
    [
        ("coverage=1", "cannot parse"),
        ("bias<1.2.3", "cannot parse"),
        ("covrage>0", "did you mean"),
        ("mse_difference<0", "unknown measure"),
        ("coverage>=93", r"must be in \[0, 1\]; got 93"),
    ],
)
def test_invalid_rule_is_rejected(comparison, rule, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        comparison.require(rule)


@pytest.mark.parametrize("kind", ["bias", "coverage", "zip", "relative_precision"])
def test_plot_renders_as_png_in_a_notebook(comparison, kind):
    assert comparison.plot(kind)._repr_png_().startswith(b"\x89PNG")


def test_unknown_plot_kind_gets_a_suggestion(comparison):
    with pytest.raises(ValueError, match="did you mean 'bias'"):
        comparison.plot("bais")


def test_power_plot_states_the_minimum_detectable_effect(difference_in_means):
    result = study(difference_in_means, CUPED, {"n": [1000], "theta_logit": [0, 2, 3, 4, 5]})
    (legend_entry,) = result.plot("power").axes[0].get_legend().get_texts()
    detectable_effect = float(legend_entry.get_text().split()[-1].removesuffix(")"))
    assert detectable_effect == pytest.approx(2.8 * np.sqrt(4 * 0.235 / 1000), rel=0.15)
