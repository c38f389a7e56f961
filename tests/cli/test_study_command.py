"""`dgp study`."""

import signal
import sys
from pathlib import Path

import pytest
from helpers import CUPED, DGP_COMMAND, OBS, assert_refused, replace_in_file, run_command, run_dgp

# The estimator appends a byte to the file "calls" on each call. If the file "signal" exists, the 25th call sends that
# signal to its own process.
ESTIMATOR_MODULE = """
import os
from dgp_pipeline import reference_estimators

SCALE = 1.0
difference_in_means = reference_estimators("cuped_binary_26")["difference_in_means"]

def estimator(frame):
    with open("calls", "a") as log:
        log.write(".")
    if os.path.getsize("calls") == 25 and os.path.exists("signal"):
        os.kill(os.getpid(), int(open("signal").read()))
    estimate, std_error = difference_in_means(frame)
    return estimate, std_error * SCALE
"""
CACHED_STUDY_ARGUMENTS = ["study", "counted.py:estimator", CUPED, "--grid", "n=50", "--cache", "cache", "--json"]


@pytest.fixture(autouse=True)
def estimator_path(tmp_path):
    path = tmp_path / "counted.py"
    path.write_text(ESTIMATOR_MODULE)
    yield path
    sys.modules.pop("counted", None)


def count_calls():
    return Path("calls").stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("worker_count", "signal_number", "expected_exit_code"),
    [(1, signal.SIGKILL, -signal.SIGKILL), (1, signal.SIGINT, 130), (2, signal.SIGKILL, 0)],
)
def test_cache_keeps_every_finished_fit_after_a_signal(worker_count, signal_number, expected_exit_code):
    Path("signal").write_text(str(int(signal_number)))
    signaled_run = run_command(*DGP_COMMAND, *CACHED_STUDY_ARGUMENTS, "--seeds", "0-39", "--workers", worker_count)
    assert signaled_run.exit_code == expected_exit_code, signaled_run.stderr
    assert run_dgp(*CACHED_STUDY_ARGUMENTS, "--seeds", "0-39").json[0]["seeds"] == 40
    call_count = count_calls()
    assert 41 <= call_count <= 40 + worker_count  # only the fits that were in progress are repeated

    assert len(run_dgp(*CACHED_STUDY_ARGUMENTS, "--seeds", "0-44", "--grid", "n=60").json) == 2
    assert count_calls() == call_count + 5 + 45  # five new seeds, and a new grid point


def test_cache_is_not_used_after_the_estimator_changes(estimator_path):
    run_dgp(*CACHED_STUDY_ARGUMENTS, "--seeds", "0-9")
    replace_in_file(estimator_path, "SCALE = 1.0", "SCALE = 2.25")
    del sys.modules["counted"]
    run_dgp(*CACHED_STUDY_ARGUMENTS, "--seeds", "0-9")
    assert count_calls() == 20


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["counted.py"], "FILE.py:NAME"),
        (["nope.py:estimator"], "the file nope.py does not exist"),
        (["counted.py:estimater"], "did you mean 'estimator'"),
        (["counted.py:SCALE"], "must be a function"),
        (["counted.py:estimator", "--grid", "n"], "NAME=VALUE"),
        (["counted.py:estimator", "--grid", "theta_logit=1"], f"{OBS}: unknown parameter"),
        (["counted.py:estimator", "--seeds", 200], "write 0-199"),
        (["counted.py:estimator", "--estimand", "late"], "unknown estimand"),
        (["counted.py:estimator", "--require", "good"], "cannot parse the rule"),
        (["counted.py:estimator", "--require", "failed>=5"], "the only rule on failed"),
        (["counted.py:estimator", "--report", "counted.py"], "HTML file"),
    ],
)
def test_invalid_arguments_are_rejected_before_any_fit(arguments, expected_message):
    assert_refused(run_dgp("study", *arguments), expected_message)
    assert not Path("calls").exists()


@pytest.mark.slow
def test_scenarios_are_summarized_judged_and_reported():
    options = ["--scenarios", "--grid", "n=4000", "--seeds", "0-11", "--report", "out.html"]
    result = run_dgp("study", "counted.py:estimator", OBS, *options, "--require", "coverage>=0.93")
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 6)
    assert f"fail: coverage>=0.93 for estimator, dataset={OBS}" in result.stderr
    assert "inverse-propensity weighting is unstable" in Path("out.html").read_text()
