"""Running a study's fits: worker crashes, interruption and the cache."""

import json
import logging
import os
from pathlib import Path

import pandas as pd
import pytest
from helpers import CUPED

from dgp_pipeline import evaluate, study

SMALL_GRID = {"n": [300]}


def estimate_mean(frame):
    return {"estimate": frame.y.mean(), "se": 1, "notes": "text"}


def fit_constant_predictor(train):
    return lambda frame: frame[["user_id"]].assign(cate=train.y.mean(), notes="text")


def test_only_the_fit_that_crashes_its_worker_fails(caplog):
    caplog.set_level(logging.INFO, "dgp_pipeline")
    first_value_of_seed_5 = evaluate(lambda frame: frame.y_pre[0], CUPED, [5], n=300).estimate.item()

    def kill_worker_on_seed_5(frame):
        if frame.y_pre[0] == first_value_of_seed_5:
            os._exit(1)
        return frame.y.mean(), 1

    with pytest.warns(UserWarning, match="failed on seeds 5; first error: the worker process crashed"):
        assert study(kill_worker_on_seed_5, CUPED, SMALL_GRID, range(12), workers=2).summary.failed.item() == 1
    assert "kill_worker_on_seed_5 crashed its worker on seed 5" in caplog.text


def test_keyboard_interrupt_returns_the_finished_fits():
    calls = []

    def raise_interrupt_after_14_fits(frame):
        calls.append(1)
        if len(calls) > 14:
            raise KeyboardInterrupt
        return 0, 1

    with pytest.warns(UserWarning, match="interrupted"):
        result = study(raise_interrupt_after_14_fits, CUPED, {"n": [10, 20, 30]}, range(10))
    assert list(result.summary.seeds) == [10, 4]
    assert result.complete is False
    with pytest.raises(AssertionError, match="interrupted"):
        result.require("coverage>=0.01")


def test_cache_is_reused_by_an_estimator_that_changes_its_state():
    calls = []

    def count_calls(frame):
        calls.append(1)
        return 0, 1

    for seed_count in (5, 8, 8):
        study(count_calls, CUPED, SMALL_GRID, range(seed_count), cache="cache")
    assert len(calls) == 8


@pytest.mark.filterwarnings("ignore:.*not scored")
@pytest.mark.parametrize(("estimator", "estimand"), [(estimate_mean, "ate"), (fit_constant_predictor, "cate")])
def test_cached_fits_equal_the_original_fits(estimator, estimand, caplog):
    caplog.set_level(logging.INFO, "dgp_pipeline")
    original = study(estimator, CUPED, SMALL_GRID, range(3), estimand, truth="sample", cache="cache")
    cached = study(estimator, CUPED, SMALL_GRID, range(3), estimand, truth="sample", cache="cache")
    pd.testing.assert_frame_equal(cached.fits, original.fits, check_exact=True)
    assert "0 fits to run, 3 cache hits" in caplog.text


def test_truncated_cache_line_is_fitted_again():
    def estimate_constant(frame):
        return 2, 1

    study(estimate_constant, CUPED, SMALL_GRID, range(2), cache="cache")
    (path,) = Path("cache").glob("*.jsonl")
    path.write_text(path.read_text()[:-5])
    assert study(estimate_constant, CUPED, SMALL_GRID, range(2), cache="cache").summary.seeds.item() == 2
    seed, _, records = json.loads(path.read_text().splitlines()[-1])
    assert (seed, records) == (1, {"ate": {"estimate": 2, "std_error": 1}})
