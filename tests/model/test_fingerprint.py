"""Fingerprints of code that uses descriptors, wrappers and deferred annotations."""

import functools
import types

import pytest
from helpers import CUPED, REPOSITORY_ROOT

from dgp_pipeline import study
from dgp_pipeline.model.fingerprint import compute_fingerprint

ANNOTATED_SOURCE = (REPOSITORY_ROOT / "tests/annotated_module.py").read_text()


def estimate_constant(frame, shift):
    return shift, 1.0


def add_wrapper(function):
    @functools.wraps(function)
    def call_function(*arguments):
        return function(*arguments)

    return call_function


class ShiftedEstimator:
    def __init__(self, shift):
        self.shift = shift

    @add_wrapper
    def estimate_shift(self, frame):
        return self.shift, 1.0


class ShiftDecorator:
    """A decorator with state that can also decorate methods."""

    def __init__(self, function, shift):
        functools.update_wrapper(self, function)
        self.shift = shift

    def __get__(self, instance, owner):
        return types.MethodType(self, instance)

    def __call__(self, frame):
        return self.__wrapped__(frame, self.shift)


ESTIMATOR_FACTORIES = {
    "wrapped_partial": lambda shift: functools.wraps(estimate_constant)(
        functools.partial(estimate_constant, shift=shift)
    ),
    "decorated_method": lambda shift: ShiftedEstimator(shift).estimate_shift,
    "descriptor_decorator": lambda shift: ShiftDecorator(estimate_constant, shift),
    "manually_bound_function": lambda shift: types.MethodType(lambda self, frame: (shift, 1.0), "instance"),
    "static_method": lambda shift: staticmethod(lambda frame: (shift, 1.0)),
}


@pytest.mark.parametrize("kind", ESTIMATOR_FACTORIES)
def test_cache_separates_estimators_that_differ_in_bound_state(kind):
    estimates = []
    for shift in (0.0, 100.0):
        result = study({"shifted": ESTIMATOR_FACTORIES[kind](shift)}, CUPED, {"n": [100]}, [0], cache="cache")
        estimates.append(result.fits["estimate"][0])
    assert estimates == [0.0, 100.0]


def compute_fingerprints(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return [compute_fingerprint(namespace[name]) for name in ("Estimator", "estimate_effect")]


@pytest.mark.parametrize("comment_count", [1, 300])
def test_comments_do_not_change_the_fingerprint_of_annotated_code(comment_count):
    commented_source = "# comment\n" * comment_count + ANNOTATED_SOURCE
    assert compute_fingerprints(commented_source) == compute_fingerprints(ANNOTATED_SOURCE)


def test_changed_defaults_change_the_fingerprint_of_annotated_code():
    changed_source = ANNOTATED_SOURCE.replace("2.0", "2.5").replace("3.0", "3.5")
    assert set(compute_fingerprints(changed_source)).isdisjoint(compute_fingerprints(ANNOTATED_SOURCE))
