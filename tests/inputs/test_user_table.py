"""How semi_synthetic reads, validates and encodes a user's table."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sample_table import ROW_COUNT, USERS

from dgp_pipeline import generate, semi_synthetic
from dgp_pipeline.model.versioning import compute_version_id

ROW_NUMBERS = np.arange(ROW_COUNT)


@pytest.fixture(scope="module")
def generated_frame():
    return generate(semi_synthetic(USERS))


@pytest.fixture(scope="module")
def ambiguous_table():
    """Columns that resemble identifiers or numbers, but are not."""
    return pd.DataFrame(
        {
            "body_mass_index": np.random.default_rng(0).normal(25, 3, 400).astype("float32"),
            "children": ["0", "1"] * 195 + ["2+"] * 10,
            "app": ["1.2.3", "1.10.0"] * 200,
            "m²": ["ａ", "ｂ"] * 200,
        }
    )


def test_names_are_normalized_and_indicators_are_added(generated_frame):
    expected = ["spend_eur", "age", "age_missing", "plan_plus", "plan_pro", "plan_missing", "joined", "churned"]
    assert generated_frame.attrs["confounders"] == expected


def test_default_row_count_is_that_of_the_table(generated_frame):
    assert len(generated_frame) == ROW_COUNT


def test_numbers_are_unchanged(generated_frame):
    assert set(generated_frame.spend_eur) <= set(USERS["Spend (EUR)"])


def test_nulls_are_replaced_by_the_median(generated_frame):
    assert set(generated_frame.age[generated_frame.age_missing == 1]) == {USERS.age.median()}


def test_dates_become_days_since_1970(generated_frame):
    first_day = 19_723  # 2024-01-01
    assert generated_frame.joined.between(first_day, first_day + 900).all()


def test_reserved_names_are_prefixed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.random(99) < 0.5 for name in ("d", "seed", "cate", "shape")})
    assert generate(semi_synthetic(table)).attrs["confounders"] == ["x_d", "x_seed", "x_cate", "x_shape"]


def test_ambiguous_columns_are_accepted(ambiguous_table):
    confounders = generate(semi_synthetic(ambiguous_table)).attrs["confounders"]
    assert confounders == ["body_mass_index", "children_1", "children_2", "app_1_2_3", "m2_b"]


def test_ambiguous_columns_are_encoded_identically_from_csv(ambiguous_table):
    ambiguous_table.to_csv("table.csv", index=False)
    assert compute_version_id(semi_synthetic("table.csv")) == compute_version_id(semi_synthetic(ambiguous_table))


def test_version_id_does_not_depend_on_file_format():
    USERS.to_csv("with_index.csv")
    USERS.to_parquet("users.parquet")
    USERS.to_csv("european.csv", sep=";", decimal=",", index=False, date_format="%d.%m.%Y", na_rep="NA")
    Path("titled.csv").write_text("My users\n\n" + USERS.to_csv(sep="\t", index=False).upper() + "\t\t\t\t\n")
    paths = ["with_index.csv", "users.parquet", "european.csv", "titled.csv"]
    version_ids = {compute_version_id(semi_synthetic(path)) for path in paths}
    assert version_ids == {compute_version_id(semi_synthetic(USERS))}


def test_version_id_depends_on_a_single_cell():
    modified_table = USERS.assign(age=USERS.age.mask(USERS.index == 7, 99))
    assert compute_version_id(semi_synthetic(modified_table)) != compute_version_id(semi_synthetic(USERS))


@pytest.mark.parametrize(
    ("name", "values", "expected_diagnosis"),
    [
        ("user_id", ROW_NUMBERS, "an identifier, judging by its name"),
        ("memberId", ROW_NUMBERS // 2, "an identifier, judging by its name"),
        ("number", np.random.default_rng(0).permutation(ROW_NUMBERS) * 3, "an identifier, .* never repeat"),
        ("phone", 5_550_000_000 + ROW_NUMBERS // 2 * 977, "an identifier, .* integers of 10 digits"),
        ("email", [f"{number}@example.org" for number in ROW_NUMBERS], "an identifier or free text"),
    ],
)
def test_identifier_is_rejected(name, values, expected_diagnosis):
    with pytest.raises(ValueError, match=f"'{name}' looks like {expected_diagnosis}"):
        semi_synthetic(USERS.assign(**{name: values}))


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        (USERS.head(0), "the table must have 10 to 5,000,000 rows; got 0"),
        (pd.DataFrame({"x": np.zeros(5_000_001, "int8")}), "must have 10 to 5,000,000 rows; got 5,000,001"),
        (pd.DataFrame(np.zeros((10, 1001))), "must have at most 1,000 covariates; got 1,001"),
        (USERS.assign(age=np.inf), "row 1: age 'inf' is not a finite number"),
        (USERS.assign(age=["about 3"] + ["1.5"] * 399), "row 1: age 'about 3' is not a number"),
        (USERS.assign(AGE=USERS.age), "both be published as age"),
        (USERS.assign(joined=["01/02/2024", "03/04/2024"] * 200), "day or the month first"),
    ],
)
def test_invalid_table_is_rejected(table, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        semi_synthetic(table)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"outcome": USERS.age}, "outcome must be the name of one column"),
        ({"outcome": "age"}, r"the outcome 'age' must have no nulls; got \d+, the first in row"),
        ({"outcome": "plan"}, "'plan' must be a numeric column; got a text column"),
        ({"columns": ["agee"]}, "did you mean 'age'"),
        ({"columns": ["churned"], "outcome": "churned"}, "'churned' must be in only one of"),
    ],
)
def test_invalid_column_selection_is_rejected(arguments, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        semi_synthetic(USERS, **arguments)
