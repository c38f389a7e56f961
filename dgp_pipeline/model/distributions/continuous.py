"""Distributions of real numbers."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from dgp_pipeline.model.distributions.base import InverseTransformLaw, Law
from dgp_pipeline.model.numerics import Array, Value, tabulate_function
from dgp_pipeline.model.streams import Shape, Stream


@dataclass(frozen=True)
class Normal(Law):
    """A normal distribution, clipped to [low, high].

    Parameters
    ----------
    mean, sd : Array or float, default 0 and 1
        The mean and the standard deviation before clipping.
    low, high : Array or float, optional
        A sample beyond one of these bounds is set to that bound.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Normal
    >>> Normal(40, 12, low=18).from_normal(np.array([-3.0, 0.0, 1.0])).tolist()
    [18.0, 40.0, 52.0]
    """

    mean: Value = 0.0
    sd: Value = 1.0
    low: Value = -math.inf
    high: Value = math.inf

    def from_normal(self, z: Array) -> Array:
        return np.asarray(np.clip(self.mean + self.sd * z, self.low, self.high))

    def cdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            unclipped = np.where(self.sd == 0, x >= self.mean, special.ndtr((x - self.mean) / np.abs(self.sd)))
        return np.where(x >= self.high, 1.0, unclipped * (x >= self.low))


@dataclass(frozen=True)
class LogNormal(Law):
    """The distribution of exp(Z), where Z is normal, capped at `cap`.

    Parameters
    ----------
    mu, sigma : Array or float
        The mean and the standard deviation of Z.
    cap : Array or float, optional
        A larger sample is set to this value.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import LogNormal
    >>> LogNormal(0, 1, cap=5).from_normal(np.array([0.0, 1.0, 2.0])).round(3).tolist()
    [1.0, 2.718, 5.0]
    """

    mu: Value
    sigma: Value
    cap: Value = math.inf

    def from_normal(self, z: Array) -> Array:
        return np.asarray(np.minimum(np.exp(self.mu + self.sigma * z), self.cap))

    def cdf(self, x: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            uncapped = np.where(self.sigma == 0, x >= np.exp(self.mu), special.ndtr((np.log(x) - self.mu) / self.sigma))
        return np.where(x >= self.cap, 1.0, uncapped)


@dataclass(frozen=True)
class Uniform(InverseTransformLaw):
    """A continuous uniform distribution.

    Parameters
    ----------
    low, high : Array or float, default 0 and 1
        The ends of the interval.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Uniform
    >>> Uniform(10, 20).quantile(np.array([0.25, 0.5])).tolist()
    [12.5, 15.0]
    """

    low: Value = 0.0
    high: Value = 1.0

    def quantile(self, u: Array) -> Array:
        return np.asarray(self.low + (self.high - self.low) * u)

    def cdf(self, x: Array) -> Array:
        return np.asarray(np.clip((x - self.low) / (self.high - self.low), 0, 1))


@dataclass(frozen=True)
class Gamma(InverseTransformLaw):
    """A gamma distribution, whose variance is mean² / k.

    Parameters
    ----------
    k : Array or float
        The shape parameter.
    mean : Array or float, default 1
        The mean, which is k times the scale parameter.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Gamma
    >>> Gamma(1, mean=10).quantile(np.array([0.5])).round(2).tolist()
    [6.93]
    """

    k: Value
    mean: Value = 1.0

    def draw(self, stream: Stream, size: Shape) -> Array:
        return np.asarray(stream.standard_gamma(self.k, size) / self.k * self.mean)

    def quantile(self, u: Array) -> Array:
        return np.asarray(special.gammaincinv(self.k, u) / self.k * self.mean)

    def cdf(self, x: Array) -> Array:
        return np.asarray(special.gammainc(self.k, x * self.k / self.mean))


@dataclass(frozen=True)
class Beta(Law):
    """A beta distribution, with the shape parameters a = mean·kappa and b = (1 − mean)·kappa.

    Parameters
    ----------
    mean : Array or float
        The mean, in (0, 1).
    kappa : Array or float
        The concentration, a + b. The variance is mean·(1 − mean) / (kappa + 1).

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Beta
    >>> Beta(0.25, kappa=4).cdf(np.array([0.5])).round(3).tolist()
    [0.875]
    """

    mean: Value
    kappa: Value

    def from_normal(self, z: Array) -> Array:
        a = self.mean * self.kappa
        b = (1 - self.mean) * self.kappa
        if self.shape or not z.ndim:
            return np.asarray(special.betaincinv(a, b, special.ndtr(z)))
        return _tabulate_beta_transform(float(a), float(b))(z)

    def cdf(self, x: Array) -> Array:
        return np.asarray(special.betainc(self.mean * self.kappa, (1 - self.mean) * self.kappa, x))


@functools.lru_cache(maxsize=32)
def _tabulate_beta_transform(a: float, b: float) -> Callable[[Array], Array]:
    """Tabulate z ↦ the beta quantile at Φ(z), to within 1e-9. It is twice as fast as drawing two gamma variables."""

    def compute_quantiles_and_slopes(z: Array) -> tuple[Array, Array]:
        quantiles = special.betaincinv(a, b, special.ndtr(z))
        complements = special.betaincinv(b, a, special.ndtr(-z))  # 1 − quantiles, without cancellation near 1
        log_density = special.xlogy(a - 1, quantiles) + special.xlogy(b - 1, complements) - special.betaln(a, b)
        slopes = np.exp(-z * z / 2 - log_density) / math.sqrt(2 * math.pi)
        return np.where(z < 0, quantiles, 1 - complements), slopes

    return tabulate_function(compute_quantiles_and_slopes, limit=7)
