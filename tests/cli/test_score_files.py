"""`dgp score DATASET FILE`."""

import gzip
import io
import zipfile
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from helpers import CUPED, OBS, assert_refused, run_dgp, run_generate, write_config

from dgp_pipeline import evaluate, load, reference_estimators

PLAIN_CSV = "seed,estimate,std_error\n0,0.011,0.005\n1,-0.002,0.0061\n2,0.0093,0.004\n"
# The values of PLAIN_CSV, as other programs write them.
TEXT_DIALECTS = {
    "r_write_csv": '"","seed","estimate","std.error"\n"1",0,0.011,0.005\n"2",1,-0.002,0.0061\n"3",2,0.0093,0.004\n',
    "r_write_csv2": '"";"seed";"estimate";"se"\n"1";0;0,011;0,005\n"2";1;-2e-03;0,0061\n"3";2;9,3e-03;0,004\n',
    "spreadsheet": (
        "\ufeffMy results, by seed;;\r\n;;\r\nSeed;Estimate;Standard Error\r\n"
        "0;0,011;0,005\r\n;;\r\n1;-0,002;0,0061\r\n2;0,0093;0,004\r\n"
    ),
    "tabs": "SE\tEstimate\tSEED\n0.004\t0.0093\t2.0\n\n0.005\t0.011\t0\n0.0061\t−0.002\t1\n",
    "spaces_after_commas": "seed, estimate, std_error\n0, 0.011, 0.005\n1, -0.002, 0.0061\n2, 0.0093, 0.004",
    "r_write_table": '"seed" "estimate" "std.error"\n"1" 0 0.011 0.005\n"2" 1 -0.002 0.0061\n"3" 2 0.0093 0.004\n',
    "unquoted_row_names": "seed\testimate\tse\n1\t0\t0.011\t0.005\n2\t1\t-0.002\t0.0061\n3\t2\t0.0093\t0.004\n",
    "trailing_commas": "seed,estimate,se\n0,0.011,0.005,\n1,-0.002,0.0061,\n2,0.0093,0.004,\n",
    "declare_design": (
        "seed,inquiry,estimand,estimate,std.error\n"
        "0,ATE,0.0085,0.011,0.005\n1,ATE,0.0087,-0.002,0.0061\n2,ATE,0.008,0.0093,0.004\n"
    ),
}


@pytest.fixture(scope="module")
def run_score(generated_store_path):
    """A function that writes text, bytes or a DataFrame to the working directory, and runs `dgp score` on it."""

    def score_content(content, *options, dataset=CUPED):
        if isinstance(content, pd.DataFrame):
            path = Path("results.parquet")
            content.to_parquet(path)
        else:
            path = Path("results.csv")
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return run_dgp("score", dataset, path, "--root", generated_store_path, *options)

    return score_content


@pytest.fixture(scope="module")
def plain_csv_summary(run_score):
    return run_score(PLAIN_CSV, "--json").json


@pytest.fixture(scope="module")
def true_cate(generated_store_path):
    return load(CUPED, "oracle", root=generated_store_path)[["seed", "user_id", "cate"]]


@pytest.mark.parametrize("truth", ["population", "sample"])
def test_file_scores_the_same_as_evaluate(run_score, truth):
    arguments = (reference_estimators(OBS)["difference_in_means"], OBS, range(3), "att", 3000)
    fits = evaluate(*arguments, per_seed=True)[["seed", "estimator", "estimate", "std_error"]]
    expected = evaluate(*arguments, truth=truth).drop(columns=["seconds_per_fit", "first_error"]).iloc[0].to_dict()
    for content in fits, fits.to_csv():
        (summary,) = run_score(content, "--json", "--estimand", "att", "--truth", truth, dataset=OBS).json
        assert {key: summary[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("content", TEXT_DIALECTS.values(), ids=TEXT_DIALECTS)
def test_text_dialect_scores_the_same_as_plain_csv(run_score, plain_csv_summary, content):
    assert run_score(content, "--json").json == plain_csv_summary


def write_spark_directory(table, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    (path / ".part-0.csv.crc").write_bytes(b"\xff")
    for index, rows in enumerate((table[:1], table[1:])):
        rows.to_csv(path / f"part-{index}.csv", index=False)


@pytest.mark.parametrize(
    ("file_name", "write_table"),
    [
        ("results.csv.gz", lambda table, path: table.to_csv(path, index=False)),
        ("results.xlsx", lambda table, path: table.to_excel(path, index=False, startrow=2)),
        ("results", write_spark_directory),
        ("results", lambda table, path: pl.from_pandas(table).write_parquet(path, partition_by="seed")),
        ("results", lambda table, path: table.to_parquet(path, partition_cols=["seed"])),
    ],
    ids=["gzip", "excel", "spark", "polars", "pandas"],
)
def test_file_format_scores_the_same_as_plain_csv(generated_store_path, plain_csv_summary, file_name, write_table):
    write_table(pd.read_csv(io.StringIO(PLAIN_CSV)), Path(file_name))
    assert run_dgp("score", CUPED, file_name, "--root", generated_store_path, "--json").json == plain_csv_summary


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (PLAIN_CSV + "7,0,1\n8,0,1\n", "unknown seeds 7-8"),
        (PLAIN_CSV + "1,0,1\n", "repeated seeds 1"),
        (PLAIN_CSV.replace("2,0.0093,0.004\n", ""), "missing seeds 2"),
        (PLAIN_CSV.replace("0.011", "about 1"), "line 2: estimate 'about 1' is not a number"),
        (PLAIN_CSV.replace("\n1,", "\n1.5,"), "line 3: seed '1.5' is not an integer"),
        ("seed;estimate;se\n0;1,234;1\n1;5;1\n2;6;1\n", "'1,234' is ambiguous"),
        ("seed;estimate;se\n0;1.234;310,5\n1;987;1\n2;6;1\n", "'1.234' is ambiguous"),
        ("seed,estimate,se,estimand\n0,1,1,ATT\n", "expected rows for the estimand ate; got only att"),
        (f"seed,estimate,se,dataset\n0,1,1,{OBS}\n", "is not the dataset being scored"),
        (",seed,value\n0,0,1\n", "got seed, value"),
        ("seed,estimate,ci_lower\n0,0,1\n", "needs both ci_lower and ci_upper"),
        ("seed,estimate,estimand\n0,1,ate\n1,1,PATE\n", "line 3: estimand 'PATE' is not an estimand of this dataset"),
        ("seed,estimate,conf.level\n0,1,0.9\n", "pass it as --level"),
        ("seed,user_id,cate,estimate\n0,1,1,1\n", "both 'cate' and 'estimate' name the field estimate"),
        ("seed,estimate,se,version\n0,1,1,v0123456789ab\n", "unknown version"),
        ("seed,estimate,se,std_error\n0,1,1,2\n", "keep one"),
        ("seed,estimate,se\n0,0,011,0,005\n", "expected 3 fields"),
        ("seed,estimate,se\n", "no results"),
        ("", "no header"),
        (PLAIN_CSV.encode("utf-16"), "not UTF-8"),
    ],
)
def test_invalid_file_is_rejected(run_score, content, expected_message):
    assert_refused(run_score(content), expected_message)


def test_corrupt_gzip_file_is_rejected(generated_store_path):
    gzip_header = gzip.compress(PLAIN_CSV.encode())[:10]
    Path("corrupt.csv.gz").write_bytes(gzip_header + b"\xff" * 40)
    assert_refused(run_dgp("score", CUPED, "corrupt.csv.gz", "--root", generated_store_path), "corrupt.csv.gz")


def test_truncated_excel_sheet_is_rejected(generated_store_path):
    pd.read_csv(io.StringIO(PLAIN_CSV)).to_excel("intact.xlsx")
    with zipfile.ZipFile("intact.xlsx") as intact, zipfile.ZipFile("truncated.xlsx", "w") as truncated:
        for name in intact.namelist():
            content = intact.read(name)
            truncated.writestr(name, content[:-30] if "sheet1" in name else content)
    assert_refused(run_dgp("score", CUPED, "truncated.xlsx", "--root", generated_store_path), "truncated.xlsx")


@pytest.mark.parametrize(("first", "second"), [("1,234.5", "0.5"), ("1.234,5", "0,5"), ("1\xa0234,5", "0,5")])
def test_thousands_separators_and_letter_case_are_normalized(run_score, first, second):
    content = f"seed;estimator;estimate;se\n0;ols;{first};1\n1;OLS;{second};1\n"
    (summary,) = run_score(content, "--json", "--seeds", "0-1").json
    assert (summary["estimator"], summary["estimate"]) == ("ols", 617.5)


def test_any_column_determines_the_decimal_separator(run_score):
    content = "seed;estimate;se;estimand\n0;21,043;3,12;att\n1;19,871;3;att\n0;1e200;1;ate\n1;0;1;ate\n"
    (summary,) = run_score(content, "--json", "--seeds", "0-1", "--estimand", "att").json
    assert summary["estimate"] == pytest.approx(20.457)


def test_infinite_measure_is_null_in_json(run_score):
    (summary,) = run_score("seed,estimate,se\n0,1e200,1\n1,0,1\n", "--json", "--seeds", "0-1").json
    assert summary["rmse"] is None


def test_na_marks_a_failed_fit(run_score):
    result = run_score(PLAIN_CSV.replace("0.011", "NA"), "--json")
    assert (result.json[0]["seeds"], result.json[0]["failed"]) == (3, 1)
    assert "failed on seeds 0" in result.stderr


def test_stata_missing_value_is_equivalent_to_na(run_score):
    expected = run_score(PLAIN_CSV.replace("0.011", "NA"), "--json").json
    assert run_score(PLAIN_CSV.replace("0.011", "."), "--json").json == expected


def test_seeds_option_selects_the_rows_to_score(run_score):
    assert run_score(PLAIN_CSV, "--json", "--seeds", "0-1").json[0]["estimate"] == pytest.approx(0.0045)


def test_default_output_is_a_table_of_measures(run_score):
    assert "coverage" in run_score(PLAIN_CSV).stdout


def test_each_estimator_is_scored_on_the_fields_that_it_reports(run_score):
    lines = ["seed,method,estimate,se,conf.low,conf.high,p.value"]
    for seed in range(3):
        lines += [f"{seed},interval,0.5,0.001,-1,1,0.01", f"{seed},se,0.5,0.001,,,", f"{seed},estimate,0.5,,,,"]
    summaries = run_score("\n".join(lines), "--json").json
    actual = [(summary["coverage"], summary["power"], summary["failed"]) for summary in summaries]
    assert actual == [(1, 1, 0), (0, 1, 0), (None, None, 0)]
    with_interval, with_std_error, estimate_only = summaries
    assert with_interval["ci_width"] == 2
    assert estimate_only["bias"] == with_std_error["bias"]


def test_unscored_rows_and_columns_are_reported(run_score):
    content = "seed,estimand,estimate,notes\n0,att,1,x\n1,ATTE,2,x\n2,ATET,6,x\n0,ate,9,x\n"
    result = run_score(content, "--json", "--estimand", "att")
    assert (result.json[0]["seeds"], result.json[0]["estimate"]) == (3, 3)
    assert "rows for ate are not scored" in result.stderr
    assert "not scored: notes" in result.stderr


def test_shuffled_predictions_are_aligned_by_user_id(run_score, true_cate):
    exact = true_cate.assign(estimator="exact")
    shifted = true_cate.assign(estimator="shifted", cate=true_cate.cate + 0.5)
    shuffled = pd.concat([exact, shifted]).sample(frac=1, random_state=0)
    summaries = {summary["estimator"]: summary for summary in run_score(shuffled.to_csv(), "--json").json}
    assert (summaries["exact"]["pehe"], summaries["exact"]["regret"]) == pytest.approx((0, 0))
    assert (summaries["shifted"]["pehe"], summaries["shifted"]["regret"]) == pytest.approx((0.5, 0))


@pytest.mark.parametrize(
    ("modify_table", "expected_message"),
    [
        (lambda table: table.drop([4, 5]), "missing user_id 5-6 in seed 0"),
        (lambda table: pd.concat([table, table.tail(1)]), "repeated user_id 2000 in seed 2"),
        (lambda table: table.assign(user_id=table.user_id - 1), "unknown user_id 0 in seed 0"),
    ],
    ids=["missing", "repeated", "unknown"],
)
def test_predictions_must_have_each_user_once(run_score, true_cate, modify_table, expected_message):
    assert_refused(run_score(modify_table(true_cate)), expected_message)


def test_version_must_be_specified_after_several_releases():
    write_config(10, "0-2")
    first_version = run_generate()
    Path("results.csv").write_text(PLAIN_CSV)
    command = ["score", CUPED, "results.csv"]
    expected = run_dgp(*command, "--json", "--truth", "sample").json

    write_config(20, "0-2")
    run_generate()
    assert_refused(run_dgp(*command), "several releases", "--version")
    assert run_dgp(*command, "--json", "--truth", "sample", "--version", first_version).json == expected

    pd.read_csv("results.csv").assign(version=first_version).to_csv("results.csv")
    assert run_dgp(*command, "--json", "--truth", "sample").json == expected
    assert_refused(run_dgp(*command, "--version", "latest"), "the version column must match --version")


def test_undecided_rule_exits_with_1(run_score):
    result = run_score(PLAIN_CSV, "--require", "coverage>=0.93")
    assert result.exit_code == 1
    assert "seeds are needed to decide" in result.stderr


def test_passing_rule_exits_with_0(run_score):
    assert run_score(PLAIN_CSV, "--require", "coverage>=0.3").exit_code == 0
