"""An estimator's fingerprint changes with everything that its result can depend on, and with nothing else."""

import functools
import os
import threading
from pathlib import Path

import numpy as np
from helpers import OBS, run_python

from dgp_pipeline import reference_estimators
from dgp_pipeline.model.fingerprint import compute_fingerprint

FINGERPRINT_SCRIPT = """
import numpy as np
from dgp_pipeline.model.fingerprint import compute_fingerprint

def estimate(frame):
    return np.mean(frame) in {'a', 'b', 'c'}

print(compute_fingerprint(estimate))
"""


class ScaledMean:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, frame):
        return self.factor * frame.y.mean()


def create_closure(value):
    return lambda frame: value


def test_different_estimators_have_different_fingerprints():
    captured_values = [1, 2, np.ones(3), np.zeros(3), ScaledMean(1), threading.Lock()]
    estimators = [
        *map(create_closure, captured_values),
        functools.partial(round, ndigits=1),
        functools.partial(round, ndigits=2),
        ScaledMean(1),
        ScaledMean(2),
        ScaledMean(1).__call__,
        lambda frame: 1,
        lambda frame: 2,
        lambda frame, default=1: default,
        lambda frame, default=2: default,
        *reference_estimators(OBS).values(),
    ]
    assert len(set(map(compute_fingerprint, estimators))) == len(estimators)


def test_fingerprint_is_stable_across_processes_and_comments():
    assert run_python(FINGERPRINT_SCRIPT) == run_python("# a comment\n" + FINGERPRINT_SCRIPT)


def test_fingerprint_depends_on_lazy_imports_and_environment_variables(monkeypatch, tmp_path):
    Path("lazy_package").mkdir()
    Path("lazy_package/__init__.py").touch()
    Path("lazy_helper.py").write_text("import os, lazy_package.core")
    monkeypatch.syspath_prepend(tmp_path)
    bodies = ["from lazy_package import core", "from .core import value", "import lazy_helper", "os.environ['SCALE']"]
    source_by_name = {f"function_{index}": f"def function_{index}(): {body}" for index, body in enumerate(bodies)}
    namespace = {"__name__": "lazy_package.main", "__package__": "lazy_package", "os": os}
    exec("\n".join(source_by_name.values()), namespace)

    def compute_fingerprints(value):
        Path("lazy_package/core.py").write_text(f"value = {value}")
        monkeypatch.setenv("SCALE", str(value))
        return [compute_fingerprint(namespace[name]) for name in source_by_name]

    assert compute_fingerprints(1) == compute_fingerprints(1)
    assert set(compute_fingerprints(1)).isdisjoint(compute_fingerprints(2))
