"""The summary's measures, their Monte Carlo errors, and the registry that names them."""

import numpy as np
import pandas as pd
import pytest
from helpers import CUPED, OBS

from dgp_pipeline import evaluate, reference_estimators, study, summarize
from dgp_pipeline.scoring.registry import MEASURES


@pytest.fixture(scope="module")
def difference_in_means():
    return reference_estimators(CUPED)["difference_in_means"]


def fit_age_predictor(train):
    return lambda frame: frame.age_years


def test_measures_match_their_formulas():
    estimates = [1.0, 2, 3, 6]
    fits = pd.DataFrame({"seed": range(4), "estimate": estimates, "std_error": [1.0, 1, 1, 2]})
    fits = fits.assign(estimator="example", truth=2.0, truth_mcse=0.0, error=None, oracle_bound=False)
    summary = summarize(fits).loc["example"]

    standard_deviation = np.sqrt(14 / 3)
    leave_one_out_deviations = [np.std(np.delete(estimates, index), ddof=1) for index in range(4)]
    expected = {
        "bias": (1, standard_deviation / 2),
        "empirical_se": (standard_deviation, np.sqrt(3) * np.std(leave_one_out_deviations)),
        "model_se": (np.sqrt(1.75), np.sqrt(2.25 / (4 * 4 * 1.75))),
        "rmse": (np.sqrt(4.5), np.sqrt(177 / 12) / (2 * np.sqrt(4.5))),
        "coverage": (0.75, np.sqrt(0.75 * 0.25 / 4)),
        "ci_width": (3.919928 * 1.25, 3.919928 * 0.25),
        "power": (0.75, np.sqrt(0.75 * 0.25 / 4)),
    }
    for measure, value_and_mcse in expected.items():
        assert (summary[measure], summary[f"{measure}_mcse"]) == pytest.approx(value_and_mcse)


def test_several_estimands_have_joint_measures():
    estimates_by_seed = iter([(0, 0), (9, 0), (0, 9), (0, 0)])

    def estimate_both(frame):
        estimates = zip(frame.attrs["estimand"], next(estimates_by_seed), strict=True)
        return {estimand: (estimate, 1) for estimand, estimate in estimates}

    summary = evaluate(estimate_both, "cuped_no_effect", range(4), ["ate", "att"], n=10)
    assert summary[["coverage", "joint_coverage", "familywise_error"]].to_numpy().tolist() == [[0.75, 0.5, 0.5]] * 2


def test_coverage_of_one_has_a_positive_monte_carlo_error():
    summary = evaluate(lambda frame: (0, 9), CUPED, range(10), n=10).iloc[0]
    assert (summary.coverage, summary.coverage_mcse) == pytest.approx((1, 0.095), abs=0.001)


@pytest.mark.slow
@pytest.mark.parametrize(("dataset", "row_count"), [(CUPED, 500), (OBS, 20_000)])
def test_monte_carlo_errors_match_the_standard_deviation_of_repeated_studies(difference_in_means, dataset, row_count):
    fits = evaluate(difference_in_means, dataset, range(6000), n=row_count, per_seed=True, workers=2)
    summaries = pd.concat(summarize(study_fits) for _, study_fits in fits.groupby(fits.seed // 100))
    for measure in ("bias", "empirical_se", "model_se", "rmse", "coverage", "ci_width", "power"):
        reported_mcse = np.sqrt((summaries[f"{measure}_mcse"] ** 2).mean())
        ratio = reported_mcse / summaries[measure].std()
        print(dataset, measure, round(ratio, 2))
        assert 0.7 < ratio < 1.4, measure


def test_summarize_separates_sizes_and_parameters(difference_in_means):
    tables = [
        evaluate(difference_in_means, CUPED, seeds, n=row_count, theta_logit=theta_logit, per_seed=True)
        for seeds, row_count, theta_logit in [([0, 1], 50, 1), ([2, 3], 99, 1), ([4, 5], 50, 2), ([6, 7], 50, 1)]
    ]
    summary = summarize(pd.concat(tables))
    assert summary.index.names == ["n", "parameters", "estimator"]
    assert list(summary.seeds) == [4, 2, 2]


def test_summarize_separates_effects_and_each_top_share(difference_in_means):
    prediction_tables = [
        evaluate(fit_age_predictor, OBS, [0, 1], "cate", 200, top_share=top_share, per_seed=True)
        for top_share in (0.1, 0.9)
    ]
    effect_table = evaluate(difference_in_means, OBS, [0, 1], n=200, per_seed=True)
    summary = summarize(pd.concat([*prediction_tables, effect_table]))
    assert list(summary.regret[:2]) == [table.regret.mean() for table in prediction_tables]
    assert summary.bias.iloc[2] == summarize(effect_table).bias.iloc[0]


def test_summarize_rejects_a_repeated_seed():
    fits = evaluate(lambda frame: (0, 1), CUPED, range(2), n=10, per_seed=True)
    with pytest.raises(ValueError, match="seed 0 occurs more than once"):
        summarize(pd.concat([fits, fits]))


def test_registry_names_exactly_the_computed_measures(difference_in_means):
    options = {"datasets": OBS, "grid": {"n": [300]}, "seeds": range(3)}
    effects = study(dict.fromkeys("ab", difference_in_means), estimand=["ate", "att"], **options)
    predictions = study(dict.fromkeys("ab", fit_age_predictor), estimand="cate", **options)

    def list_measures(*tables):
        return {name for table in tables for name in table if f"{name}_mcse" in table}

    rule_measures = {name for name, measure in MEASURES.items() if measure.is_allowed_in_rules}
    effect_measures = {name for name, measure in MEASURES.items() if measure.applies_to_effects}
    assert list_measures(effects.summary, predictions.summary) == rule_measures
    assert list_measures(effects.summary, effects.pairs) == effect_measures
    assert list_measures(predictions.pairs) <= set(MEASURES)
