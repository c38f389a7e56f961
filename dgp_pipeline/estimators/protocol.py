"""The estimator type, and the classes that wrap a function as an estimator."""

import fnmatch
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dgp_pipeline.model.numerics import Array

if TYPE_CHECKING:
    from pandas import DataFrame

# A `type` alias is evaluated lazily, so `inspect.signature` works on an estimator although pandas is not imported here.
type Frame = DataFrame
type Estimator = Callable[[Frame], object]
type EstimateWithStandardError = tuple[float, float]  # the estimate and its standard error


@dataclass(frozen=True)
class OracleBound:
    """Wrap an estimator so that its frame includes the oracle columns.

    Such an estimator reads the ground truth, so it is a best-case benchmark and is not usable on real data.

    Parameters
    ----------
    estimator : callable
        A function of a DataFrame that returns any of the results that `evaluate` accepts.

    Examples
    --------
    >>> from dgp_pipeline import OracleBound, evaluate
    >>> def average_true_effects(frame):
    ...     return frame["cate"].mean()
    >>> bound = OracleBound(average_true_effects)
    >>> scores = evaluate(bound, "cuped_binary_26", range(3), n=500, truth="sample", progress=False)
    >>> print(round(abs(scores["bias"].iloc[0]), 6))
    0.0
    """

    estimator: Estimator

    def __call__(self, frame: Frame) -> object:
        return self.estimator(frame)


class FrameData:
    """A frame's columns as float arrays, with a cache that all estimands of one estimator call share."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.attrs = frame.attrs
        self._cache: dict[Hashable, Any] = {}  # each value has the return type of the function in its key

    def __getitem__(self, name: str) -> Array:
        return self.compute_once(_read_column, name)

    def compute_once[*Arguments, T](self, function: Callable[[FrameData, *Arguments], T], *arguments: *Arguments) -> T:
        """Return `function(self, *arguments)`, cached by function and arguments."""
        key = (function, *arguments)
        if key not in self._cache:
            self._cache[key] = function(self, *arguments)
        result: T = self._cache[key]
        return result


def _read_column(data: FrameData, name: str) -> Array:
    return np.asarray(data.frame[name].to_numpy(float))


@dataclass(frozen=True)
class ReferenceEstimator:
    """A built-in estimator of the estimand, or list of estimands, that `frame.attrs["estimand"]` names."""

    name: str
    function: Callable[[FrameData, str], EstimateWithStandardError]  # takes the data and one estimand's name
    estimands: tuple[str, ...]  # the supported names, or glob patterns such as "ate_*"
    default_estimand: str | None = None  # for a frame that names no estimand; None means `estimands[0]`

    @property
    def __name__(self) -> str:
        """The label in results, which for a plain function is its `__name__`."""
        return self.name

    def __call__(self, frame: Frame) -> EstimateWithStandardError | dict[str, EstimateWithStandardError]:
        data = FrameData(frame)
        requested = frame.attrs.get("estimand", self.default_estimand or self.estimands[0])
        if isinstance(requested, str):
            return self._estimate_effect(data, requested)
        return {estimand: self._estimate_effect(data, estimand) for estimand in requested}

    def _estimate_effect(self, data: FrameData, estimand: str) -> EstimateWithStandardError:
        if not supports_estimand(self, estimand):
            raise ValueError(f"estimand must be {' or '.join(self.estimands)} for {self.name}; got {estimand!r}")
        return self.function(data, estimand)


def supports_estimand(estimator: Estimator, estimand: str) -> bool:
    """Return whether `estimator` accepts `estimand`. Only a `ReferenceEstimator` restricts its estimands."""
    if isinstance(estimator, OracleBound):
        estimator = estimator.estimator
    if not isinstance(estimator, ReferenceEstimator):
        return True
    return any(fnmatch.fnmatchcase(estimand, pattern) for pattern in estimator.estimands)
