"""The scorecard that is published with each version."""

import pandas as pd
from helpers import OBS, get_latest_directory

from dgp_pipeline import evaluate, reference_estimators


def test_scorecard_equals_evaluate_on_the_published_seeds(store_path):
    scorecard = pd.read_parquet(get_latest_directory(store_path, OBS) / "scorecard.parquet")
    actual = scorecard.query("estimand == 'att'").set_index("estimator")
    expected = evaluate(reference_estimators(OBS), OBS, range(3), "att")
    columns = ["truth", "bias", "bias_mcse", "rmse", "coverage", "oracle_bound"]
    pd.testing.assert_frame_equal(actual[columns], expected[columns])
