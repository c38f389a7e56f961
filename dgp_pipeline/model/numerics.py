"""Elementwise functions for equations.

None of them calls BLAS or reads neighbouring rows, so a row's value never depends on the rest of its block.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Value = Array | float

KNOTS_PER_UNIT = 64  # in a tabulated function


def sigmoid(x: Value) -> Array:
    """Compute the logistic function, 1 / (1 + exp(−x)).

    It is three times as fast as SciPy's `expit` with AVX-512, and no slower without.

    Parameters
    ----------
    x : Array or float
        Log-odds.

    Returns
    -------
    Array
        Probabilities, with the shape of `x`.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import sigmoid
    >>> sigmoid(np.array([-1000, 0, 2])).round(3).tolist()
    [0.0, 0.5, 0.881]
    """
    with np.errstate(over="ignore"):
        return np.asarray(1 / (1 + np.exp(-x)))


def tanh(x: Array) -> Array:
    """Compute the hyperbolic tangent, to within 4e-16 of `np.tanh`, which is slower without AVX-512.

    Parameters
    ----------
    x : Array
        Real numbers.

    Returns
    -------
    Array
        Values in [−1, 1].

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import tanh
    >>> tanh(np.array([-1, 0, 1000])).round(3).tolist()
    [-0.762, 0.0, 1.0]
    """
    with np.errstate(over="ignore"):
        return np.asarray(1 - 2 / (1 + np.exp(2 * x)))


def tanh_ln(x: Array) -> Array:
    """Compute tanh(ln x) as the rational function 1 − 2 / (x² + 1).

    Parameters
    ----------
    x : Array
        Non-negative numbers.

    Returns
    -------
    Array
        Values in [−1, 1].

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import tanh_ln
    >>> tanh_ln(np.array([0, 1, 2])).round(3).tolist()
    [-1.0, 0.0, 0.6]
    """
    result: Array = 1 - 2 / (x * x + 1)
    return result


def ln1p(x: Array) -> Array:
    """Compute ln(1 + x). It is twice as fast as `np.log1p`, whose extra precision matters only for tiny `x`.

    Parameters
    ----------
    x : Array
        Numbers greater than −1.

    Returns
    -------
    Array
        The logarithms.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import ln1p
    >>> ln1p(np.array([0, 1])).round(3).tolist()
    [0.0, 0.693]
    """
    result: Array = np.log(1.0 + x)
    return result


@functools.lru_cache(maxsize=16)
def logistic_normal_mean(scale: float) -> Callable[[Array], Array]:
    """Build the function η ↦ E[sigmoid(η + scale·U)], where U is standard normal.

    Use it for the conditional mean of a binary outcome whose log-odds include a normal latent.

    Parameters
    ----------
    scale : float
        The standard deviation of the latent's term in the log-odds.

    Returns
    -------
    callable
        An elementwise function of η, with an absolute error of at most 1e-10.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import logistic_normal_mean
    >>> logistic_normal_mean(1.0)(np.array([0.0, 2.0])).round(3).tolist()
    [0.5, 0.845]
    """
    # The trapezoid rule converges geometrically here, at a rate set by the sigmoid's poles at ±iπ / scale.
    step = min(0.5, 0.6 / max(scale, 1))
    max_index = np.ceil(8.5 / step)
    nodes = np.arange(-max_index, max_index + 1) * step
    weights = np.exp(-nodes * nodes / 2)
    weights /= weights.sum()

    def integrate_values_and_slopes(eta: Array) -> tuple[Array, Array]:
        probabilities = sigmoid(eta[:, None] + scale * nodes)
        values = np.minimum((probabilities * weights).sum(axis=1), 1)
        slopes = (probabilities * (1 - probabilities) * weights).sum(axis=1)
        return values, slopes

    return tabulate_function(integrate_values_and_slopes, limit=int(26 + 7 * scale))


def tabulate_function(
    compute_values_and_slopes: Callable[[Array], tuple[Array, Array]], limit: int
) -> Callable[[Array], Array]:
    """Approximate a smooth, expensive function by a cubic Hermite spline that is constant outside [−limit, limit]."""
    knots = np.arange(-limit * KNOTS_PER_UNIT, limit * KNOTS_PER_UNIT + 2) / KNOTS_PER_UNIT
    values, slopes = compute_values_and_slopes(knots)
    min_value = values.min()
    max_value = values.max()
    # The coefficients of each interval's polynomial, in an offset that runs from 0 to 1.
    increments = np.diff(values)
    linear = slopes / KNOTS_PER_UNIT
    quadratic = 3 * increments - 2 * linear[:-1] - linear[1:]
    cubic = linear[:-1] + linear[1:] - 2 * increments

    def interpolate_values(x: Array) -> Array:
        offsets = (np.clip(x, -limit, limit) + limit) * KNOTS_PER_UNIT
        intervals = offsets.astype(np.intp)
        offsets -= intervals
        result: Array = cubic.take(intervals, mode="clip")
        for coefficients in (quadratic, linear, values):  # Horner's method, in place
            result *= offsets
            result += coefficients.take(intervals, mode="clip")
        return result.clip(min_value, max_value, out=result)

    return interpolate_values


def count_below(thresholds: Array, values: Array) -> Array:
    """Return, for each of `values`, how many of the ascending `thresholds` are strictly below it."""
    if len(thresholds) > 255:  # the count would overflow a uint8
        return np.searchsorted(thresholds, values)
    # For a few thresholds, comparing with each is several times faster than a binary search.
    is_above = values > thresholds.reshape((-1,) + (1,) * values.ndim)
    counts: Array = is_above.view(np.uint8).sum(axis=0, dtype=np.uint8)
    return counts
