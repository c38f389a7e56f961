"""Helpers for the store tests. They default to the dataset `CUPED` in ./data."""

from pathlib import Path

import pandas as pd
from helpers import CUPED, get_latest_directory, run_dgp

from dgp_pipeline import load

ROOT = Path("data")
DATASET_DIRECTORY = ROOT / CUPED


def append_to_config(text):
    """Add a line to the last table of dgp.toml, which after `write_config` is that of `CUPED`."""
    with open("dgp.toml", "a") as file:
        file.write(f"{text}\n")


def list_versions(*options):
    """Return the entries of `dgp list --json` by version id."""
    return {entry["version"]: entry for entry in run_dgp("list", CUPED, "--json", *options).json}


def assert_latest_release(version_id, root=ROOT):
    """Assert that `load`, `latest.json` and `current` all resolve to `version_id`."""
    frame = load(CUPED, root=root)
    assert frame.attrs["version"] == version_id
    assert get_latest_directory(root, CUPED).name == version_id
    assert sorted(pd.read_parquet(root / CUPED / "current/observed").y_pre) == sorted(frame.y_pre)


def assert_repair_succeeds():
    """Assert that `dgp verify --repair` succeeds, and leaves no problem for a second `dgp verify`."""
    assert run_dgp("verify", "--repair").exit_code == 0
    assert run_dgp("verify").exit_code == 0


def from_spark(spark_frame):
    return pd.DataFrame(spark_frame.collect(), columns=spark_frame.columns)


def assert_same_rows(actual, expected):
    """Assert that another engine's frame has integer seeds and, in any order, exactly the rows that `load` returned."""
    seeds = actual.seed.cat.categories if actual.seed.dtype == "category" else actual.seed
    assert pd.api.types.is_integer_dtype(seeds)
    sorted_actual = actual.astype({"seed": int}).sort_values(["seed", "user_id"], ignore_index=True)
    pd.testing.assert_frame_equal(sorted_actual, expected, check_dtype=False, check_exact=True)
