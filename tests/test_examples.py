import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY_ROOT, run_command, start_background_process, wait_until

EXAMPLES = REPOSITORY_ROOT / "examples"


@pytest.mark.slow
def test_peeking_inflates_false_positives():
    rows = [
        line.split(None, 3) for line in run_command(sys.executable, EXAMPLES / "peeking.py").stdout.splitlines()[1:]
    ]
    assert [float(row[1]) for row in rows] == pytest.approx([0.05, 0.19], abs=0.03)
    assert [row[3].strip() for row in rows] == ["sound", "too many false positives"]


@pytest.mark.slow
def test_example_test_fails_only_when_standard_errors_are_too_small():
    test = Path(shutil.copy(EXAMPLES / "test_my_estimator.py", "."))
    assert (
        "fail: coverage>=0.93 for estimate_overconfidently" in run_command(sys.executable, "-m", "pytest", test).stdout
    )
    Path("test_sound.py").write_text(test.read_text().replace("0.8 * ", ""))
    assert run_command(sys.executable, "-m", "pytest", "test_sound.py").exit_code == 0


@pytest.mark.peers
def test_comparison_resumes_after_a_kill():
    def read_cached_fits():
        return [line for path in Path("fits").glob("*.jsonl") for line in path.read_text().splitlines() if line]

    command = [sys.executable, EXAMPLES / "compare_learners.py", 2, 2000]
    with start_background_process(*command, stderr=subprocess.DEVNULL) as first_run:
        wait_until(lambda: len(read_cached_fits()) >= 27, interval=0.05)
        os.killpg(first_run.pid, signal.SIGKILL)
    assert len(read_cached_fits()) < 54
    result = run_command(*command)
    assert result.exit_code == 0, result.stderr
    assert len(read_cached_fits()) == 54  # so none was fitted twice
    assert "econml_dml" in Path("learners.html").read_text()
