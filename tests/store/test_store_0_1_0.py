"""Compatibility with a store that release 0.1.0 wrote. Never regenerate that fixture."""

import pandas as pd
from helpers import CUPED, OBS, copy_fixture_store, get_latest_directory, run_dgp, run_generate, write_config
from store_helpers import ROOT, assert_latest_release, assert_repair_succeeds

from dgp_pipeline import load


def test_repaired_store_accepts_new_release_and_retains_old_one():
    copy_fixture_store("data/store_0_1_0", ROOT)
    old_directory = get_latest_directory(ROOT, CUPED)
    expected = load(CUPED)
    (old_directory / "observed/seed=1/part-00000.parquet").unlink()
    (ROOT / OBS / "latest.json").write_text("")
    assert run_dgp("verify").exit_code == 1

    assert_repair_succeeds()
    assert_latest_release(old_directory.name)
    assert len(load(OBS)) == 80

    write_config(10)
    assert_latest_release(run_generate())
    assert run_dgp("prune", "--yes", "--json").json == []
    pd.testing.assert_frame_equal(load(CUPED, version=old_directory.name), expected, rtol=1e-12)
    assert run_dgp("verify").exit_code == 0


def test_dataset_that_was_never_released_is_healthy_and_retained():
    copy_fixture_store("data/store_0_1_0", ROOT)
    version_id = get_latest_directory(ROOT, OBS).name
    (ROOT / OBS / "latest.json").unlink()  # Release 0.1.0 wrote no other trace of a release.

    assert run_dgp("verify").exit_code == 0
    assert_repair_succeeds()
    assert not (ROOT / OBS / "latest.json").exists()
    assert run_dgp("prune", "--yes", "--older-than", "0h", "--json").json == []
    assert len(load(OBS, version=version_id)) == 80
