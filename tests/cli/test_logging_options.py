from pathlib import Path

import pytest
from helpers import CUPED, assert_refused, run_dgp, write_config


@pytest.mark.parametrize("arguments", [["-v", "generate"], ["generate", "--verbose"], ["generate", "-v", "--rows", 30]])
def test_verbose_logs_progress_on_stderr(arguments):
    write_config(rows=20)
    result = run_dgp(*arguments, "--json")
    assert result.json[0]["dataset"] == CUPED
    assert " INFO dgp_pipeline.pipeline." in result.stderr
    assert " DEBUG " not in result.stderr


def test_verbose_logs_a_repair(store_path):
    next(store_path.glob(f"{CUPED}/current/observed/seed=1/*")).write_bytes(b"corrupt")
    result = run_dgp("verify", "--repair", "-v")
    assert result.exit_code == 0
    assert " INFO dgp_pipeline.pipeline.repair" in result.stderr


def test_nothing_is_logged_by_default():
    write_config(rows=20)
    run_dgp("datasets", "--debug")
    assert "dgp_pipeline." not in run_dgp("generate").stderr


def test_debug_adds_the_traceback_into_the_users_code():
    Path("broken_import.py").write_text("\n\nraise KeyError('planted')")
    assert_refused(run_dgp("study", "broken_import.py:estimator"), "KeyError: 'planted'")
    result = run_dgp("study", "broken_import.py:estimator", "--debug", "-v")
    assert result.exit_code == 2
    assert 'broken_import.py", line 3' in result.stderr
    assert result.stderr.splitlines()[-1].startswith("dgp: cannot import broken_import")
