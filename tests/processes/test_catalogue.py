"""The catalogue's six processes: their reference values, and their path through generation, the store and scoring."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import REPOSITORY_ROOT, connect_duckdb, get_latest_directory, run_dgp

from dgp_pipeline import build_definitions, evaluate, generate, load, reference_estimators
from dgp_pipeline.config import resolve_dataset
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.processes import CORE_DATASET_NAMES, get_built_in_datasets, get_scenario_datasets

CATALOGUE_NAMES = [name for name in get_built_in_datasets() if name not in CORE_DATASET_NAMES]
EVENT_TIME_EFFECTS = [2.053, 3.079, 5.156, 6.445, 9.376, 10.94]
# Computed from the closed forms over 8 million users. Each is accurate to 0.1%.
REFERENCE_VALUES = {
    "ab_revenue": {"delta": 0.03960, "ate": 2.423, "lift": 0.05, "ratio": 0.4694, "conversion": 0.01062},
    "revenue_more_sessions": {"delta": -0.05519, "ate": 2.423, "ratio": -0.5941, "conversion": 0.01359},
    "multi_arm": {"alpha_1": -1.1325, "alpha_2": -0.3425, "ate_1": 4.565, "ate_2": 3.690},
    "iv_offer": {"alpha_0": -2.573, "alpha_1": -0.532, "late": 4.376, "itt": 1.532, "ate": 3.002, "att": 5.076},
    "obs_hidden": {
        "alpha_d": -1.220,
        "gamma_d": 0.4630,
        "gamma_y": 1.8077,
        "rho": -0.7063,
        "ate": 2.001,
        "att": 1.873,
        "ate_adjusted": 2.816,
    },
    "cluster_trial": {"ate": 0.8039, "cluster_ate": 1.228},
    "panel_rollout": {
        "att": 4.930,
        "att_g3_t3": 3.125,
        "att_g7_t8": 1.480,
        **{f"att_event_{event_time}": effect for event_time, effect in enumerate(EVENT_TIME_EFFECTS)},
    },
}
GOLDEN_VALUES = json.loads((REPOSITORY_ROOT / "tests/data/golden_catalogue.json").read_text())


def get_first_estimand(name):
    return next(iter(resolve_dataset(name).population.estimands))


@pytest.mark.parametrize("name", REFERENCE_VALUES)
def test_constants_and_effects_match_reference_values(name):
    population = resolve_dataset(name).population
    estimates = population.constants | population.effects
    actual = {quantity: estimates[quantity].value for quantity in REFERENCE_VALUES[name]}
    assert actual == pytest.approx(REFERENCE_VALUES[name], rel=0.001)


def test_ab_revenue_moments_match_reference_values():
    frame = generate("ab_revenue", 1_000_000)
    assert frame.y0.mean() == pytest.approx(48.46, rel=0.02)
    assert frame.sessions0.mean() == pytest.approx(5.162, rel=0.02)
    assert (frame.orders0 > 0).mean() == pytest.approx(0.5524, rel=0.02)
    assert frame.y.corr(frame.y_pre) == pytest.approx(0.44, rel=0.02)


def test_multi_arm_unadjusted_differences_match_reference_values():
    arm_means = generate("multi_arm", 1_000_000).groupby("d").y.mean()
    assert list(arm_means[1:] - arm_means[0]) == pytest.approx([8.04, 2.41], abs=0.3)


def test_iv_offer_intercept_matches_reference_value():
    assert resolve_dataset("iv_offer").population.constants["alpha_z"].value == pytest.approx(0.047, abs=0.001)


@pytest.mark.parametrize("name", CATALOGUE_NAMES, scope="class")
class TestGeneratedValues:
    @pytest.fixture(scope="class")
    @classmethod
    def large_frame(cls, name):
        return generate(name, 33_024)

    def test_version_id_matches_golden_file(self, name):
        assert compute_version_id(resolve_dataset(name)) == GOLDEN_VALUES[name]["version"]

    def test_first_and_last_rows_match_golden_file(self, name, large_frame):
        expected = {column: pytest.approx(values, rel=1e-10) for column, values in GOLDEN_VALUES[name]["rows"].items()}
        assert large_frame.iloc[[0, -1]].to_dict("list") == expected

    def test_small_frame_is_a_prefix_of_complete_units(self, name, large_frame):
        small_frame = generate(name, 300)
        assert len(small_frame) == {"cluster_trial": 512, "panel_rollout": 304}.get(name, 300)
        pd.testing.assert_frame_equal(small_frame, large_frame.head(len(small_frame)), check_exact=True)


@pytest.mark.parametrize("name", CATALOGUE_NAMES)
def test_batched_small_seed_equals_the_seed_generated_alone(name):
    frames = []

    def record_frame(frame):
        frames.append(frame)
        return 0.0

    evaluate(record_frame, name, [3, 1], get_first_estimand(name), 300, truth="sample")
    assert frames[1].equals(generate(name, 300, 1, include_oracle=False))


@pytest.mark.parametrize("name", [name for name in get_scenario_datasets() if name.endswith("no_effect")])
def test_no_effect_scenario_has_effects_of_exactly_zero(name):
    population = resolve_dataset(name).population
    effects = set()
    for estimand in population.estimands.values():
        if estimand.name != "ate_adjusted":  # which includes the hidden confounder's bias
            terms = estimand.compute_expected_terms(population.reference_sample)
            effects.add(estimand.compute_value(np.array([np.mean(term) for term in terms])))
    assert effects == {0}


def test_new_users_have_a_null_pre_period_in_the_store():
    version = run_dgp("generate", "revenue_new_users", "--rows", 4000, "--seeds", 0, "--json").json[0]["version"]
    connection = connect_duckdb()
    connection.execute(run_dgp("sql", "revenue_new_users", "--version", version).stdout)
    users = connection.sql("SELECT y_pre IS NULL AS is_new, tenure_months FROM revenue_new_users_observed").df()
    assert users.is_new.sum() == pytest.approx(1200, abs=100)
    assert users.tenure_months[users.is_new].max() < users.tenure_months[~users.is_new].min()


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOGUE_NAMES, scope="class")
class TestPublishedDataset:
    @pytest.fixture(scope="class")
    @classmethod
    def project_directory(cls, name, tmp_path_factory):
        """A directory in which seeds 0 and 1 of the dataset have been generated."""
        directory = tmp_path_factory.mktemp(name)
        (directory / "dgp.toml").write_text(f'[datasets.{name}]\nrows = 4000\nseeds = "0-1"')
        with contextlib.chdir(directory):
            result = run_dgp("generate", name)
        assert result.exit_code == 0, result.stderr
        return directory

    @pytest.fixture(autouse=True)
    def working_directory(self, project_directory, monkeypatch):
        monkeypatch.chdir(project_directory)

    def test_stored_tables_equal_the_generated_frame(self, name):
        stored = load(name, seeds=[1]).merge(load(name, "oracle", seeds=[1])).drop(columns="seed")
        pd.testing.assert_frame_equal(stored, generate(name, seed=1), check_exact=True)

    def test_observed_table_has_no_oracle_column(self, name):
        assert set(load(name)).isdisjoint(generate(name, seed=1).attrs["oracle"])

    def test_data_card_has_plots(self, name):
        assert (get_latest_directory(Path("data"), name) / "data_card.png").stat().st_size > 20_000

    def test_scorecard_has_no_failed_fit(self, name):
        scorecard = pd.read_parquet(get_latest_directory(Path("data"), name) / "scorecard.parquet")
        assert set(scorecard.failed) == {0}

    def test_store_passes_verify(self, name):
        assert run_dgp("verify").exit_code == 0

    def test_dagster_definitions_have_a_generate_job(self, name):
        assert build_definitions(datasets=[name]).resolve_job_def(f"generate_{name}")

    def test_score_command_reports_the_same_bias_as_evaluate(self, name):
        estimand = get_first_estimand(name)
        fits = evaluate(reference_estimators(name), name, [0, 1], estimand, truth="sample", per_seed=True)
        fits[["seed", "estimator", "estimate", "std_error"]].to_csv("results.csv")
        scores = run_dgp("score", name, "results.csv", "--truth", "sample", "--json").json
        expected = (fits.estimate - fits.truth).groupby(fits.estimator, sort=False).mean()
        assert [row["bias"] for row in scores] == pytest.approx(list(expected))

    def test_sql_view_has_the_rows_of_both_seeds(self, name):
        connection = connect_duckdb()
        connection.execute(run_dgp("sql").stdout)
        assert len(connection.sql(f"FROM {name}_observed").df()) == 2 * len(generate(name, seed=1))
