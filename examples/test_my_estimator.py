"""A test that fails, as it should: the standard errors of `estimate_overconfidently` are 20% too small."""

from dgp_pipeline import study


def estimate_overconfidently(frame):
    arms = frame.groupby("d")["y"]
    return arms.mean()[1] - arms.mean()[0], 0.8 * (arms.var() / arms.size()).sum() ** 0.5


def test_coverage():
    study(estimate_overconfidently, "cuped_binary_26", {"n": [500]}, range(2000)).require("coverage>=0.93")
