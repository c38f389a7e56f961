"""The base classes of all distributions."""

from abc import ABC, abstractmethod
from typing import ClassVar, NoReturn

import numpy as np
from scipy import special

from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.streams import Shape, Stream
from dgp_pipeline.model.tail_bounds import BERNOULLI, TailBound


class Law(ABC):
    """The probability distribution of one variable.

    A column's equation may return one. To define another, subclass this and implement `cdf` and `from_normal`. The
    subclass's instance attributes are its parameters, and their values enter the version id.

    Attributes
    ----------
    noise : TailBound
        The tail bound of the values that `statistics` returns.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy import special
    >>> from dgp_pipeline.authoring import Law
    >>> class Exponential(Law):
    ...     def cdf(self, x):
    ...         return 1 - np.exp(-x)
    ...
    ...     def from_normal(self, z):
    ...         return -special.log_ndtr(-z)
    >>> print(Exponential().quantile(np.array(0.5)).round(3))
    0.693
    """

    noise: ClassVar[TailBound] = BERNOULLI
    __array_ufunc__ = None  # makes NumPy defer `array + distribution` to the reflected operators below

    def _reject_arithmetic(self, other: object) -> NoReturn:
        raise ValueError("a distribution is not a number; draw from it first, with self.draw(name, distribution)")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _reject_arithmetic

    @property
    def shape(self) -> Shape:
        """The broadcast shape of the parameters. It is empty unless the distribution differs between rows."""
        return np.broadcast_shapes(*(value.shape for value in vars(self).values() if isinstance(value, np.ndarray)))

    @abstractmethod
    def cdf(self, x: Array) -> Array:
        """Evaluate the cumulative distribution function.

        Parameters
        ----------
        x : Array
            Values in the distribution's support.

        Returns
        -------
        Array
            P(X ≤ x).

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Normal
        >>> Normal().cdf(np.array([0, 1.96])).round(3).tolist()
        [0.5, 0.975]
        """

    @abstractmethod
    def from_normal(self, z: Array) -> Array:
        """Transform standard normal values to this distribution, by a non-decreasing function.

        Parameters
        ----------
        z : Array
            Standard normal values.

        Returns
        -------
        Array
            The quantiles at Φ(z).

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Normal
        >>> Normal(10, 2).from_normal(np.array([-1.0, 1.0])).tolist()
        [8.0, 12.0]
        """

    def quantile(self, u: Array) -> Array:
        """Evaluate the inverse of `cdf`. Potential outcomes that transform the same `u` share their noise.

        Parameters
        ----------
        u : Array
            Probabilities, such as the result of `self.uniform(name)`.

        Returns
        -------
        Array
            The quantiles at `u`.

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Normal
        >>> Normal().quantile(np.array([0.5, 0.975])).round(2).tolist()
        [0.0, 1.96]
        """
        return self.from_normal(special.ndtri(u))

    def draw(self, stream: Stream, size: Shape) -> Array:
        """Draw independent samples. An equation calls the process's `draw`, which supplies the stream.

        Parameters
        ----------
        stream : Stream
            The variable's random number generator.
        size : tuple of int
            The shape of the result.

        Returns
        -------
        Array
            The samples.

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Normal
        >>> Normal().draw(np.random.default_rng(0), (3,)).shape
        (3,)
        """
        return self.from_normal(stream.standard_normal(size))

    def statistics(self, values: Array) -> dict[str, tuple[Array, Value]]:
        """Compute functions of samples whose means are known, for the checks to compare.

        Parameters
        ----------
        values : Array
            Samples that should follow this distribution.

        Returns
        -------
        dict of str to (Array, Array or float)
            Each statistic's value on each sample, and its expected mean. A check's label is "<key> of <variable>".

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Bernoulli
        >>> Bernoulli(0.3).statistics(np.array([0, 1, 0]))
        {'mean': (array([0, 1, 0]), 0.3)}
        """
        statistics: dict[str, tuple[Array, Value]] = {}
        for level in (0.15, 0.5, 0.85):
            threshold = self.quantile(np.array(level))
            statistics[f"share up to the {level:.0%} quantile"] = (values <= threshold, self.cdf(threshold))
        return statistics


class InverseTransformLaw(Law):
    """A distribution that is defined by its quantile function, and is sampled by transforming uniform numbers."""

    @abstractmethod
    def quantile(self, u: Array) -> Array: ...

    def from_normal(self, z: Array) -> Array:
        return self.quantile(special.ndtr(z))

    def draw(self, stream: Stream, size: Shape) -> Array:
        return self.quantile(stream.random(size))
