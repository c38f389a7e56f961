"""Running a t-test at ten interim looks, and stopping at the first significant one, inflates its false positives."""

from scipy import stats

from dgp_pipeline import study


def run_single_test(frame):
    return stats.ttest_ind(frame["y"][frame["d"] == 1], frame["y"][frame["d"] == 0])


def run_repeated_tests(frame):
    interim_frames = (frame.head(len(frame) * look // 10) for look in range(1, 11))
    return {"p_value": min(run_single_test(interim).pvalue for interim in interim_frames)}


if __name__ == "__main__":
    estimators = {"one_look": run_single_test, "ten_looks": run_repeated_tests}
    result = study(estimators, "cuped_no_effect", grid={"n": [2_000]}, seeds=range(1000))
    print(result.summary[["estimator", "power", "power_mcse", "verdict"]].to_string(index=False))
