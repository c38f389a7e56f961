"""Predictions of each row's effect: alignment with their rows, and their measures."""

import numpy as np
import polars as pl
import pytest
from bare import Bare
from helpers import CUPED, OBS
from hypothesis import given
from hypothesis import strategies as st

from dgp_pipeline import OracleBound, evaluate, generate
from dgp_pipeline.scoring.predictions import Predictions, score_predictions

# Each returns the true effect, in a different container or row order.
ORACLE_PREDICTORS = {
    "groupby_index": lambda frame: frame.groupby("premium_user").apply(lambda group: group.cate),
    "user_id_index": lambda frame: frame.set_index("user_id").cate.sort_values(),
    "user_id_column": lambda frame: frame[["cate", "user_id"]].sort_values("cate", ignore_index=True),
    "user_id_level": lambda frame: (
        frame.sort_values("cate", ignore_index=True).set_index("user_id", append=True).swaplevel().cate
    ),
    "polars": lambda frame: pl.from_pandas(frame[["user_id", "cate"]]).sort("cate"),
    "column_vector": lambda frame: frame[["cate"]].to_numpy(),
}


@pytest.fixture(scope="module")
def cate():
    return generate(OBS, 2000).cate.to_numpy()


@pytest.fixture(scope="module")
def noisy_cate(cate):
    return cate + np.random.default_rng(0).normal(size=len(cate))


def compute_measures(predictions, cate, top_share=0.2, level=0.95):
    return score_predictions(predictions, cate, top_share, level).measures


@pytest.mark.parametrize("predict", ORACLE_PREDICTORS.values(), ids=ORACLE_PREDICTORS)
def test_predictions_are_aligned_by_label(predict):
    summary = evaluate(OracleBound(lambda train: predict), OBS, [0], "cate", 500).iloc[0]
    assert (summary.pehe, summary.regret, summary.auuc) == (0, 0, 1)


def test_predictions_with_an_unrelated_index_fail():
    with pytest.warns(UserWarning, match="index must be the frame's index or its user_id"):
        evaluate(lambda train: lambda frame: frame.set_index("income_monthly").age_years, OBS, [0], "cate", 50)


@pytest.mark.parametrize(
    ("extra_columns", "expected_message"),
    [({"level": 0.5}, "level must be 0.95.*got 0.5"), ({"lb": 0}, "not scored: lb")],
)
def test_unusable_column_causes_a_warning(extra_columns, expected_message):
    def predict_constant(frame):
        return frame[["user_id"]].assign(cate=1.0, **extra_columns)

    with pytest.warns(UserWarning, match=expected_message):
        evaluate(lambda train: predict_constant, OBS, [0], "cate", 50)


def test_predictions_are_scored_on_new_rows_without_post_treatment_columns():
    def fit_zero(train):
        def predict_zero(test):
            assert not {"y", "d", "cate"} & set(test)
            assert not set(test.discount_rate) & set(train.discount_rate)
            return np.zeros(len(test))

        return predict_zero

    oracle = OracleBound(lambda train: lambda test: test.cate.sort_values())
    summary = evaluate({"zero": fit_zero, "oracle": oracle}, CUPED, range(3), "cate")
    cate = generate(CUPED, 100_000).cate
    assert list(summary.loc["oracle", ["pehe", "regret"]]) == [0, 0]
    assert summary.pehe.zero == pytest.approx(np.sqrt((cate**2).mean()), rel=0.03)
    assert summary.regret.zero == pytest.approx(cate.nlargest(20_000).mean() - cate.mean(), rel=0.03)


def test_constant_prediction_matches_the_baselines(cate):
    measures = compute_measures(Predictions(np.full(len(cate), cate.mean())), cate)
    expected = (measures["pehe_constant"], measures["regret_constant"], 0)
    assert (measures["pehe"], measures["regret"], measures["auuc"]) == pytest.approx(expected)


def test_correct_std_errors_give_nominal_coverage(cate, noisy_cate):
    measures = compute_measures(Predictions(noisy_cate, std_error=np.ones(len(cate))), cate, level=0.9)
    assert measures["coverage"] == pytest.approx(0.9, abs=0.02)


def test_auuc_is_the_relative_area_under_the_uplift_curve(cate, noisy_cate):
    def compute_area(scores):
        random_curve = np.arange(1, len(cate) + 1) * cate.mean()
        return (np.cumsum(cate[np.argsort(-scores)]) - random_curve).sum()

    expected = compute_area(noisy_cate) / compute_area(cate)
    assert compute_measures(Predictions(noisy_cate), cate)["auuc"] == pytest.approx(expected)


@given(seed=st.integers(0, 999), row_count=st.integers(1, 50), top_share=st.floats(0.01, 1))
def test_regret_is_non_negative_and_independent_of_row_order(seed, row_count, top_share):
    rng = np.random.default_rng(seed)
    true_effects = rng.normal(size=row_count)
    predicted = rng.integers(3, size=row_count)
    order = rng.permutation(row_count)
    regret = compute_measures(Predictions(predicted), true_effects, top_share)["regret"]
    shuffled_regret = compute_measures(Predictions(predicted[order]), true_effects[order], top_share)["regret"]
    assert regret > -1e-12
    assert shuffled_regret == pytest.approx(regret, abs=1e-12)


def test_cate_is_rejected_if_the_effect_is_not_a_function_of_covariates():
    with pytest.raises(ValueError, match="cate needs an effect that is a function of the covariates"):
        evaluate(lambda train: None, Bare, [0], "cate")
