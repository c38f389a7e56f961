"""Bounds on the deviation of a sum of independent terms from its mean."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dgp_pipeline.model.numerics import Array, Value

ROUNDING = 1e-9  # the relative floating-point error that checks allow


def compute_bernstein_bound(variance: Value, scale: Value, alpha: float) -> Array:
    """Return the t for which P(|S − E S| ≥ t) ≤ alpha, where S is a sum of independent terms.

    Bernstein's inequality bounds that probability by 2 exp(−t² / (2 (variance + scale·t))) at every sample size.
    `scale` is 1/3 for Bernoulli and Poisson terms, and 0 for normal ones.
    """
    log_level = np.log(2 / alpha)
    bound: Array = log_level * scale + np.sqrt((log_level * scale) ** 2 + 2 * log_level * variance)
    return bound


@dataclass(frozen=True)
class TailBound:
    """The parameters of Bernstein's inequality for one family of terms."""

    variance: Callable[[Array, Array], Array]  # of a sum, given the sum of the terms' means and their count
    scale: float
    spread: float = 1.0  # the typical range of one term; a tolerance above half of it is uninformative


BERNOULLI = TailBound(lambda mean_sum, count: np.maximum(mean_sum * (1 - mean_sum / count), 0), scale=1 / 3)
POISSON = TailBound(lambda mean_sum, count: mean_sum, scale=1 / 3, spread=2)


def normal_noise(sd: float) -> TailBound:
    """Return the tail bound of normal values, for the `noise` of a `Term`.

    Parameters
    ----------
    sd : float
        The standard deviation of each value around its conditional mean.

    Returns
    -------
    TailBound

    Examples
    --------
    >>> from dgp_pipeline.authoring import Term, normal_noise
    >>> term = Term("mean of y0", lambda block: (block.y0, block.g0), normal_noise(2), within=["g0"])
    >>> term.noise.variance(0, 100)  # of the sum of 100 values
    400
    """
    return TailBound(lambda mean_sum, count: count * sd**2, scale=0, spread=2 * sd + 4 * ROUNDING)


def gamma_noise(shape: float) -> TailBound:
    """Return the tail bound of a Bernoulli variable times a gamma variable of mean 1, for the `noise` of a `Term`.

    Parameters
    ----------
    shape : float
        The shape parameter of the gamma distribution.

    Returns
    -------
    TailBound
        Its variance is the raw second moment, as Bernstein's moment condition requires.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Term, gamma_noise
    >>> term = Term("mean of y0 / g0", lambda block: (block.y0 / block.g0, 1.0), gamma_noise(2), within=["g0"])
    >>> term.noise.variance(100, 100)  # of the sum of 100 values of mean 1
    150.0
    """
    scale = max(1 / shape, (shape + 2) / (3 * shape))
    return TailBound(lambda mean_sum, count: mean_sum * (1 + 1 / shape), scale)
