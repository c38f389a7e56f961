"""An estimator's output is read by its labels, or rejected with an error that names them."""

import collections
import dataclasses
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import CUPED
from scipy import stats

from dgp_pipeline import evaluate, reference_estimators

SEED_COUNT = 30
OUTPUT_FORMATS = {
    "labeled_series": lambda estimate, se: pd.Series({"std_error": se, "estimate": estimate}),
    "dict": lambda estimate, se: {"SE": se, "Coef": estimate},
    "named_tuple": lambda estimate, se: collections.namedtuple("Fit", "stderr est")(se, estimate),
    "dataclass": lambda estimate, se: dataclasses.make_dataclass("Fit", ["se", "estimate", "df"])(se, estimate, None),
    "coefficient_table": lambda estimate, se: pd.DataFrame({"std err": [se], "coef": [estimate]}, ["d"]),
    "dict_by_estimand": lambda estimate, se: {"ATE": (estimate, se), "ATTE": (9, 9)},
    "polars": lambda estimate, se: pl.DataFrame({"std_error": [se], "estimate": [estimate]}),
    "arrow": lambda estimate, se: pa.table({"std_error": [se], "estimate": [estimate]}),
    "positional_series": lambda estimate, se: pd.Series([estimate, se]),
    "array": lambda estimate, se: np.array([estimate, se]),
    "list_of_arrays": lambda estimate, se: [np.array([estimate]), np.array([se])],
}


def score_estimator(estimator, **options):
    return evaluate(estimator, CUPED, range(SEED_COUNT), n=300, **options).iloc[0]


def run_t_test(frame):
    return stats.ttest_ind(frame.y[frame.d == 1], frame.y[frame.d == 0], equal_var=False)


@pytest.fixture(scope="module")
def difference_in_means():
    return reference_estimators(CUPED)["difference_in_means"]


@pytest.fixture(scope="module")
def tuple_summary(difference_in_means):
    return score_estimator(difference_in_means)


@pytest.fixture(scope="module")
def welch_summary(difference_in_means):
    """The summary at level 0.6 of an estimate, a standard error and Welch's degrees of freedom."""

    def estimate_with_df(frame):
        estimate, std_error = difference_in_means(frame)
        return {"estimate": estimate, "se": std_error, "df": run_t_test(frame).df}

    return score_estimator(estimate_with_df, level=0.6)


@pytest.mark.parametrize("format_output", OUTPUT_FORMATS.values(), ids=OUTPUT_FORMATS)
def test_output_format_scores_the_same_as_a_tuple(format_output, difference_in_means, tuple_summary):
    summary = score_estimator(lambda frame: format_output(*difference_in_means(frame)))
    measures = ["failed", "bias", "model_se", "coverage"]
    assert list(summary[measures]) == list(tuple_summary[measures])


def test_p_value_alone_gives_only_power(welch_summary):
    summary = score_estimator(run_t_test, level=0.6)
    assert 0 < summary.power == welch_summary.power
    assert np.isnan([summary.bias, summary.coverage]).all()


def test_interval_alone_gives_coverage_but_no_bias(welch_summary):
    summary = score_estimator(lambda frame: run_t_test(frame).confidence_interval(frame.attrs["level"]), level=0.6)
    assert (summary.coverage, summary.ci_width) == pytest.approx((welch_summary.coverage, welch_summary.ci_width))
    assert summary.coverage < 0.9
    assert np.isnan(summary.bias)


def test_estimate_alone_gives_bias_but_no_inference(difference_in_means, welch_summary):
    summary = score_estimator(lambda frame: difference_in_means(frame)[0])
    assert summary.bias == welch_summary.bias
    assert np.isnan([summary.coverage, summary.power, summary.model_se]).all()


def test_reported_interval_and_p_value_take_precedence_over_std_error():
    output = {"estimate": 5, "se": 0.1, "ci_lower": -np.inf, "ci_upper": 6, "p_value": 0.5}
    summary = score_estimator(lambda frame: output)
    assert (summary.coverage, summary.power, summary.model_se) == pytest.approx((1, 0, 0.1))


@pytest.mark.parametrize(
    ("output", "expected_message"),
    [
        ({"theta": 1, "sd": 2}, "labels theta, sd"),
        (pd.Series({"Intercept": 1, "d": 2}), "labels Intercept, d"),
        (pd.DataFrame([[0.1, 0.2]], ["d"]).loc["d"], "labels 0, 1"),  # the form of a statsmodels interval
        (pd.Series([1, 2]).groupby(pd.Series([0, 1], name="d")).mean(), "labels 0, 1"),
        ({"ate": (1, 1), "ATE": (5, 1)}, "names an estimand twice"),
        ({"ate": (1, 1), "notes": "text"}, "mixes estimand names with the labels notes"),
        (pd.DataFrame([[1, 2]], columns=["estimate"] * 2), "labels must be unique"),
        ({"estimate": 1, "inquiry": "ATT"}, "estimand must be ate; got 'ATT'"),
        ({"estimate": 1, "coef": 2}, "keep one"),
        ({"estimate": 1, "estimand": "att"}, "estimand must be ate; got 'att'"),
        ({"att": (1, 1)}, "no entry for the estimand ate"),
        ({"ci_lower": 0, "ci_upper": 1, "level": 0.9}, "level must be 0.95.*got 0.9$"),
        ({"ci_lower": 2, "ci_upper": 1}, "ci_lower 2, ci_upper 1"),
        ({"p_value": 5}, r"p_value must be in \[0, 1\]; got 5"),
        ({"estimate": 1, "df": 0}, "df must be positive; got 0"),
        ((1, 0, 2), "must return"),
        (True, "must return"),
    ],
)
def test_invalid_output_fails_with_the_reason(output, expected_message):
    with pytest.warns(UserWarning, match=expected_message):
        assert score_estimator(lambda frame: output).failed == SEED_COUNT


def test_sys_exit_in_an_estimator_is_a_failed_fit():
    with pytest.warns(UserWarning, match="SystemExit"):
        assert score_estimator(lambda frame: sys.exit(0)).failed == SEED_COUNT


def test_unrecognized_field_causes_a_warning():
    with pytest.warns(UserWarning, match="not scored: stdev"):
        assert np.isnan(score_estimator(lambda frame: {"estimate": 1, "stdev": 1}).coverage)
