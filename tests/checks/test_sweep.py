import sys

import pytest
from helpers import CUPED, REPOSITORY_ROOT, run_command


@pytest.mark.slow
def test_reduced_sweep_has_no_false_alarm():
    result = run_command(sys.executable, REPOSITORY_ROOT / "benchmarks/sweep.py", "--share", 0.02)
    assert result.exit_code == 0, result.stderr
    assert CUPED in result.stdout
