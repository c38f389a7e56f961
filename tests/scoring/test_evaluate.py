"""`evaluate`: what estimators receive, how failures are counted, and which arguments are rejected."""

import numpy as np
import pandas as pd
import pytest
from helpers import CUPED, OBS

from dgp_pipeline import OracleBound, evaluate, generate, summarize


def test_estimator_gets_an_unmodified_frame_without_oracle_columns():
    received_frames = []

    def record_and_modify_frame(frame):
        received_frames.append(frame.copy())
        frame["y"].array[:] = -1
        frame.attrs["confounders"].clear()
        return 0, 1

    estimators = {
        "first": record_and_modify_frame,
        "bound": OracleBound(record_and_modify_frame),
        "last": record_and_modify_frame,
    }
    evaluate(estimators, CUPED, [3], n=100, truth="sample")
    for frame, include_oracle in zip(received_frames, (False, True, False), strict=True):
        expected = generate(CUPED, 100, 3, include_oracle)
        assert frame.equals(expected)
        assert frame.attrs == expected.attrs | {"estimand": "ate", "level": 0.95}


def test_failed_fits_are_counted_and_excluded():
    outputs = iter([(1, 1), ZeroDivisionError("boom"), (np.nan, 1), (1, -1), pd.DataFrame([[0.1, 0.2]]), (3, 1)])

    def get_next_output(frame):
        output = next(outputs)
        if isinstance(output, Exception):
            raise output
        return output

    with pytest.warns(UserWarning, match="flaky failed on seeds 1-4"):
        fits = evaluate({"flaky": get_next_output}, CUPED, range(6), n=10, per_seed=True)
    summary = summarize(fits).loc["flaky"]
    assert (summary.seeds, summary.failed, summary.estimate) == (6, 4, 2)
    assert summary.first_error == "seed 1: ZeroDivisionError: boom"
    assert "the labels 0, 1" in fits.error[4]
    assert fits.std_error[3] == -1  # a rejected value stays in the table


def test_measures_are_nan_if_every_fit_fails():
    with pytest.warns(UserWarning, match="failed on seeds 0-1"):
        assert np.isnan(evaluate(lambda frame: None, CUPED, range(2), n=10).bias.item())


def evaluate_sample_att(worker_count):
    options = {"truth": "sample", "per_seed": True, "workers": worker_count}
    return evaluate(lambda frame: (frame.y.mean(), 1), OBS, [5, 1], "att", 500, **options).drop(columns="seconds")


def test_worker_processes_give_the_same_fits():
    pd.testing.assert_frame_equal(evaluate_sample_att(worker_count=1), evaluate_sample_att(worker_count=2))


def test_sample_truth_is_the_effect_in_the_seeds_rows():
    expected = generate(OBS, 500, 5).query("d == 1").cate.mean()
    assert evaluate_sample_att(worker_count=1).truth[0] == pytest.approx(expected, rel=1e-12)


def test_undefined_sample_truth_fails_the_fit():
    with pytest.warns(UserWarning, match="the sample att is undefined"):
        fits = evaluate(lambda frame: frame.d.sum(), OBS, range(10), "att", 10, truth="sample", per_seed=True)
    has_no_treated_unit = fits.estimate == 0
    assert list(fits.error.notna()) == list(has_no_treated_unit)


@pytest.mark.parametrize("name", [None, ("a", 1)])
def test_non_string_estimator_name_is_rejected_before_any_fit(name):
    with pytest.raises(ValueError, match="name must be a non-empty string"):
        evaluate({name: lambda frame: pytest.fail("the estimator was called")}, CUPED)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"dataset": "nope"}, "unknown dataset"),
        ({"estimand": "late"}, f"^{CUPED}: unknown estimand"),
        ({"estimator": {}}, "must be a function"),
        ({"seeds": []}, "no seeds"),
        ({"seeds": 100}, r"range\(100\)"),
        ({"seeds": 1e3}, "ambiguous"),
        ({"theta": 1}, "unknown parameter"),
        ({"top_share": 20}, "^top_share must be"),
        ({"level": 95}, "^level must be"),
    ],
)
def test_invalid_argument_is_rejected(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        evaluate(**{"estimator": lambda frame: (0, 1), "dataset": CUPED, **arguments})
