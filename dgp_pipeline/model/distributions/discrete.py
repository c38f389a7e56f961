"""Distributions of flags, counts and categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from dgp_pipeline.model.distributions.base import InverseTransformLaw, Law
from dgp_pipeline.model.numerics import Array, Value, count_below
from dgp_pipeline.model.streams import Shape, Stream
from dgp_pipeline.model.tail_bounds import POISSON, TailBound

MAX_SUMMED_MEAN = 100  # summing Poisson probabilities takes time in proportion to the count, so larger means search


@dataclass(frozen=True)
class Bernoulli(Law):
    """A flag that is 1 with probability `mean`, and otherwise 0.

    Parameters
    ----------
    mean : Array or float
        The probability of 1.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Bernoulli
    >>> Bernoulli(0.25).cdf(np.array([0, 1])).tolist()
    [0.75, 1.0]
    """

    mean: Value

    def draw(self, stream: Stream, size: Shape) -> Array:
        return np.asarray(stream.random(size) < self.mean)

    def from_normal(self, z: Array) -> Array:
        return np.asarray(z > -special.ndtri(self.mean))

    def cdf(self, x: Array) -> Array:
        return np.where(x >= 1, 1.0, 1 - self.mean)

    def statistics(self, values: Array) -> dict[str, tuple[Array, Value]]:
        return {"mean": (values, self.mean)}


@dataclass(frozen=True)
class Poisson(InverseTransformLaw):
    """A Poisson count.

    Parameters
    ----------
    mean : Array or float
        The mean, which is also the variance.

    Raises
    ------
    ValueError
        When it is sampled, if `mean` is not in [0, 1e9).

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Poisson
    >>> Poisson(3).quantile(np.array([0.1, 0.5, 0.9])).tolist()
    [1, 3, 5]
    """

    mean: Value
    noise: ClassVar[TailBound] = POISSON

    def quantile(self, u: Array) -> Array:
        min_mean = np.min(self.mean)
        max_mean = np.max(self.mean)
        if not (min_mean >= 0 and max_mean < 1e9):
            invalid_mean = max_mean if min_mean >= 0 else min_mean
            raise ValueError(f"the mean of a Poisson must be in [0, 1e9); got {invalid_mean:g}")
        # Keep u below 1 by more than the rounding error of the summed probabilities, so that every row terminates.
        u = u * (1 - 1e-14)
        if not self.shape and max_mean <= MAX_SUMMED_MEAN:
            cumulative = self.cdf(np.arange(255))
            return count_below(cumulative[cumulative < u.max()], u)

        means = np.broadcast_to(self.mean, u.shape).ravel()
        has_large_means = max_mean > MAX_SUMMED_MEAN
        capped_means = np.minimum(means, MAX_SUMMED_MEAN) if has_large_means else means
        zero_probability = np.exp(-capped_means)
        counts = _sum_poisson_probabilities(u.ravel() - zero_probability, zero_probability, capped_means, k=1)
        if has_large_means:
            indices = np.flatnonzero(means > MAX_SUMMED_MEAN)
            counts[indices] = _search_poisson_quantiles(u.ravel()[indices], means[indices])
        return counts.reshape(u.shape)

    def cdf(self, x: Array) -> Array:
        return np.asarray(special.pdtr(x, self.mean))

    def statistics(self, values: Array) -> dict[str, tuple[Array, Value]]:
        return {"mean": (values, self.mean)}


def _sum_poisson_probabilities(remainder: Array, probability: Array, means: Array, k: int) -> Array:
    """Return how many of P(k), P(k + 1), … must be subtracted from `remainder` until it is not positive.

    `probability` is P(k − 1). It and `remainder` are modified in place.
    """
    counts = np.zeros(len(remainder), np.int32)
    # Update all rows while more than an eighth are unfinished, then recurse on those alone.
    while np.count_nonzero(is_unfinished := remainder > 0) * 8 > len(remainder):
        counts += is_unfinished
        probability *= means
        probability *= 1 / k
        remainder -= probability
        k += 1
    indices = np.flatnonzero(is_unfinished)
    if len(indices):
        counts[indices] += _sum_poisson_probabilities(remainder[indices], probability[indices], means[indices], k)
    return counts


def _search_poisson_quantiles(u: Array, means: Array) -> Array:
    """Start from the Cornish-Fisher approximation, and step by 1 to the exact quantile."""
    positive_u = np.maximum(u, 1e-17)
    z = special.ndtri(positive_u)
    counts = np.round(means + np.sqrt(means) * z + (z * z - 1) / 6)
    while (is_too_low := special.pdtr(counts, means) < u).any():
        counts += is_too_low
    while (is_too_high := special.pdtr(counts - 1, means) >= positive_u).any():
        counts -= is_too_high
    return np.asarray(counts)


@dataclass(frozen=True)
class NegativeBinomial(Law):
    """An overdispersed count, capped at `cap`.

    Parameters
    ----------
    mean : Array or float
        The mean before capping.
    dispersion : Array or float
        A positive number. The variance before capping is mean + dispersion·mean².
    cap : int
        A larger sample is set to this value.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import NegativeBinomial
    >>> NegativeBinomial(4, dispersion=0.5, cap=10).quantile(np.array([0.05, 0.5, 0.999])).tolist()
    [0, 3, 10]
    """

    mean: Value
    dispersion: Value
    cap: int

    def from_normal(self, z: Array) -> Array:
        if not self.shape:
            thresholds = special.ndtri(self.cdf(np.arange(self.cap)))
            return count_below(thresholds, z)
        from scipy.stats import nbinom  # slow to import, and needed only for parameters that vary by row

        r = 1 / self.dispersion
        counts = nbinom.ppf(special.ndtr(z), r, r / (r + self.mean))
        return np.asarray(np.minimum(counts, self.cap).astype(np.int32))

    def cdf(self, x: Array) -> Array:
        r = 1 / self.dispersion
        return np.where(x >= self.cap, 1.0, special.betainc(r, x + 1.0, r / (r + self.mean)))


@dataclass(frozen=True)
class Categorical(InverseTransformLaw):
    """A category code: 0, 1, 2 and so on.

    Parameters
    ----------
    shares : sequence of Array or float
        The probability of each code.

    Raises
    ------
    ValueError
        If `shares` do not sum to 1 on every row, to within 1e-6.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Categorical
    >>> Categorical([0.5, 0.3, 0.2]).quantile(np.array([0.1, 0.6, 0.9])).tolist()
    [0, 1, 2]
    """

    shares: Sequence[Value]

    def __post_init__(self) -> None:
        totals = np.ravel(sum(self.shares))
        errors = np.abs(totals - 1)
        if errors.max() > 1e-6:
            raise ValueError(f"the shares of a {type(self).__name__} must sum to 1; got {totals[errors.argmax()]:.7g}")

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(*map(np.shape, self.shares))

    @property
    def outcomes(self) -> Array:
        """The possible values, in the order of `shares`."""
        return np.arange(len(self.shares))

    def quantile(self, u: Array) -> Array:
        codes = np.zeros(np.broadcast_shapes(u.shape, self.shape), np.int32)
        cumulative_share = np.zeros(self.shape)
        for share in self.shares[:-1]:
            cumulative_share += share
            codes += u > cumulative_share
        return codes

    def cdf(self, x: Array) -> Array:
        outcome_shares = zip(self.outcomes, self.shares, strict=True)
        return np.asarray(sum(share * (x >= outcome) for outcome, share in outcome_shares))

    def statistics(self, values: Array) -> dict[str, tuple[Array, Value]]:
        outcome_shares = zip(self.outcomes, self.shares, strict=True)
        return {f"share with the value {outcome}": (values == outcome, share) for outcome, share in outcome_shares}


@dataclass(frozen=True)
class Choice(Categorical):
    """One of a list of numbers.

    Parameters
    ----------
    shares : sequence of Array or float
        The probability of each of `values`.
    values : sequence of float
        The possible values, in ascending order.

    Raises
    ------
    ValueError
        If `shares` do not sum to 1 on every row, to within 1e-6.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Choice
    >>> Choice([0.5, 0.3, 0.2], values=[0, 4, 7]).quantile(np.array([0.1, 0.6, 0.9])).tolist()
    [0, 4, 7]
    """

    values: Sequence[float]

    @property
    def outcomes(self) -> Array:
        return np.array(self.values)

    def quantile(self, u: Array) -> Array:
        return self.outcomes.take(super().quantile(u))
