"""Sending code with deferred annotations to worker processes."""

import sys
from pathlib import Path

from helpers import REPOSITORY_ROOT, run_command

STUDY_SOURCE = """
from dgp_pipeline import study
print(study(estimators, Process, {"n": [100]}, range(2), workers=2).fits["estimate"].tolist())
"""


def test_type_checking_annotations_work_with_two_workers():
    Path("script.py").write_text((REPOSITORY_ROOT / "tests/annotated_module.py").read_text() + STUDY_SOURCE)
    result = run_command(sys.executable, "script.py")
    assert result.stdout.strip() == "[200.0, 300.0, 200.0, 300.0]", result.stderr
