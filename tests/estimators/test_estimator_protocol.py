"""How a reference estimator reads its estimand from a frame, and how it is named, pickled and fingerprinted."""

import pickle

import pytest

from dgp_pipeline import generate, reference_estimators
from dgp_pipeline.estimators.hidden import build_sensitivity_bound
from dgp_pipeline.model.fingerprint import compute_fingerprint


def run_estimator(estimator, frame, estimand):
    frame = frame.copy()
    frame.attrs = {"estimand": estimand}
    return estimator(frame)


@pytest.fixture(scope="module")
def multi_arm_frame():
    return generate("multi_arm", 600)


@pytest.fixture(scope="module")
def difference_in_means():
    return reference_estimators("multi_arm")["difference_in_means"]


def test_estimator_has_its_public_name(difference_in_means):
    assert difference_in_means.__name__ == "difference_in_means"


def test_frame_without_an_estimand_gets_the_default(difference_in_means, multi_arm_frame):
    assert difference_in_means(multi_arm_frame) == run_estimator(difference_in_means, multi_arm_frame, "ate_1")


def test_unsupported_estimand_is_rejected(difference_in_means, multi_arm_frame):
    with pytest.raises(ValueError, match=r"estimand must be ate_\* for difference_in_means; got 'late'"):
        run_estimator(difference_in_means, multi_arm_frame, "late")


def test_multi_arm_estimator_accepts_a_frame_with_more_arms(difference_in_means, multi_arm_frame):
    renumbered = multi_arm_frame.assign(d=multi_arm_frame.d.replace({2: 5}))
    expected = run_estimator(difference_in_means, multi_arm_frame, "ate_2")
    assert run_estimator(difference_in_means, renumbered, "ate_5") == expected


def test_rollout_estimator_accepts_a_frame_with_other_cohorts():
    estimator = reference_estimators("panel_rollout")["callaway_santanna"]
    frame = generate("panel_rollout", 800)
    without_first_period = frame[frame.period > 1]
    shifted = without_first_period.assign(
        period=without_first_period.period - 1, first_treated=(without_first_period.first_treated - 1).clip(lower=0)
    )
    assert run_estimator(estimator, shifted, "att_g4_t6") == pytest.approx(run_estimator(estimator, frame, "att_g5_t7"))


def test_estimators_give_the_same_result_after_pickling(multi_arm_frame):
    for estimator in reference_estimators("multi_arm").values():
        assert pickle.loads(pickle.dumps(estimator))(multi_arm_frame) == estimator(multi_arm_frame)


def test_fingerprint_differs_between_estimators_of_the_same_name():
    estimators = [
        build_sensitivity_bound(0.08, 0.08, 0.5),
        build_sensitivity_bound(0.08, 0.08, -0.5),
        reference_estimators("multi_arm")["difference_in_means"],
        reference_estimators("cuped_binary_26")["difference_in_means"],
    ]
    assert len({compute_fingerprint(estimator) for estimator in estimators}) == len(estimators)
