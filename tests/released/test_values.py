"""The version ids, true effects and values of release 0.2.0, read through the public API alone.

The expected values were recorded with that release. Never record them again: a difference is a change to users' data.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dgp_pipeline import evaluate, generate, semi_synthetic

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "released"
EXPECTED = json.loads((DATA_DIRECTORY / "values.json").read_text("utf-8"))
SEMI_SYNTHETIC_ARGUMENTS = {
    "drawn_outcome": {},
    "drawn_binary_outcome": {"outcome_type": "binary", "surface": 3},
    "real_outcome": {"outcome": "revenue", "pre_period": "before", "lift": 0.1, "selection_strength": 1},
    "real_binary_outcome": {"outcome": "churned", "lift": 0.1},
}


def estimate_zero(frame):
    return dict.fromkeys(np.atleast_1d(frame.attrs["estimand"]).tolist(), 0.0)


def measure_dataset(dataset):
    """Return the version id, each estimand's population and seed-0 values, and a weighted sum of each column."""
    measured = {}
    for truth in ("population", "sample"):
        fits = evaluate(estimate_zero, dataset, [0], "all", truth=truth, per_seed=True, progress=False)
        measured[truth] = dict(zip(fits["estimand"], fits["truth"], strict=True))
    frame = generate(dataset, n=1024, seed=0)
    weights = np.linspace(1, 2, len(frame))
    column_sums = {name: float(np.nansum(values * weights)) for name, values in frame.items()}
    return {"version": fits["version"].iloc[0], **measured, "column_sums": column_sums}


def assert_matches_release(actual, expected):
    assert actual["version"] == expected["version"]
    for key in ("population", "sample", "column_sums"):
        assert list(actual[key]) == list(expected[key])
        assert actual[key] == pytest.approx(expected[key], rel=1e-10, abs=1e-12)


def read_table_with_reserved_names():
    return pd.read_csv(DATA_DIRECTORY / "reserved_names.csv")


@pytest.mark.parametrize("name", EXPECTED["datasets"])
def test_dataset_matches_release(name):
    assert_matches_release(measure_dataset(name), EXPECTED["datasets"][name])


@pytest.mark.parametrize("case", SEMI_SYNTHETIC_ARGUMENTS)
def test_semi_synthetic_matches_release(case):
    columns = ["d", "seed", "rows", "Shape", "luck", "cache", "block", "plan"]
    dataset = semi_synthetic(read_table_with_reserved_names(), columns, **SEMI_SYNTHETIC_ARGUMENTS[case])
    assert_matches_release(measure_dataset(dataset), EXPECTED["semi_synthetic"][case])


@pytest.mark.parametrize("outcome", [None, "revenue"])
def test_semi_synthetic_prefixes_exactly_the_released_reserved_names(outcome):
    """The table has a column for each reserved name, and for names that the code could plausibly start to use."""
    table = read_table_with_reserved_names().drop(columns=[] if outcome else "revenue")
    frame = generate(semi_synthetic(table, outcome=outcome), n=10)
    assert frame.attrs["confounders"] == EXPECTED["published_column_names"]
