"""Estimands, each declared once as a function of the means of some terms, and numerical estimates of their values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from dgp_pipeline.model.numerics import Array, Value

if TYPE_CHECKING:
    from dgp_pipeline.model.process import Block

type Terms = Callable[[Block], Sequence[Value]]
type MeansFunction = Callable[..., Value]  # takes one mean for each term; must also accept complex numbers


@dataclass(frozen=True)
class Estimate:
    """A numerically computed population quantity, with its standard error.

    Parameters
    ----------
    value : float
        The quantity.
    error : float
        The standard error of the numerical method, or 0 for an exact value.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Estimate
    >>> Estimate(2.5, 0.0)
    Estimate(value=2.5, error=0.0)
    """

    value: float
    error: float

    @classmethod
    def from_replicates(cls, replicates: Array, value: float | None = None) -> Self:
        """Create an estimate from independent replicates of a quantity.

        Parameters
        ----------
        replicates : ndarray
            One value for each lattice.
        value : float, optional
            A more accurate value, such as one from the pooled lattices. The default is the mean of `replicates`.

        Returns
        -------
        Estimate
            Its error is the standard error of the mean of `replicates`.

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Estimate
        >>> Estimate.from_replicates(np.array([1.0, 3.0]))
        Estimate(value=2.0, error=1.0)
        """
        error = replicates.std(ddof=1) / np.sqrt(len(replicates))
        return cls(float(replicates.mean() if value is None else value), float(error))

    @classmethod
    def from_means(cls, function: MeansFunction, means: Array) -> Self:
        """Create an estimate of a function of several means, with a delta-method standard error.

        Parameters
        ----------
        function : callable
            Takes one argument for each mean. It is differentiated by calling it with complex numbers.
        means : ndarray
            One row for each mean and one column for each lattice, as `Population.means` returns.

        Returns
        -------
        Estimate

        Examples
        --------
        >>> import numpy as np
        >>> from dgp_pipeline.authoring import Estimate, difference
        >>> Estimate.from_means(difference, np.array([[1.0, 1.0], [2.0, 4.0]]))
        Estimate(value=2.0, error=1.0)
        """
        pooled_means = means.mean(axis=1)
        linearized_replicates = compute_gradient(function, pooled_means) @ means
        return cls.from_replicates(linearized_replicates, float(function(*pooled_means)))

    @property
    def margin(self) -> float:
        """A bound on the numerical error: with 15 degrees of freedom, Student's t has P(|t| > 12) < 1e-8."""
        return 12 * self.error


def compute_gradient(function: MeansFunction, point: Array) -> Array:
    """Return the gradient at `point` by complex-step differentiation, which has no cancellation error."""
    values = np.array([function(*(point + 1e-30j * direction)) for direction in np.eye(len(point))])
    return np.asarray(values.imag / 1e-30)


def difference(without: Value, treated: Value) -> Value:
    """Return E[y1] − E[y0]. Use it as the `of_means` of an estimand with two terms.

    Parameters
    ----------
    without : float
        The mean without treatment, E[y0].
    treated : float
        The mean with treatment, E[y1].

    Returns
    -------
    float

    Examples
    --------
    >>> from dgp_pipeline.authoring import difference
    >>> difference(1.0, 3.5)
    2.5
    """
    return treated - without


def weighted_difference(without: Value, treated: Value, weight: Value) -> Value:
    """Return (E[w·y1] − E[w·y0]) / E[w]. With an indicator as the weight w, this is the effect in a subgroup.

    Parameters
    ----------
    without : float
        E[w·y0].
    treated : float
        E[w·y1].
    weight : float
        E[w].

    Returns
    -------
    float

    Examples
    --------
    >>> from dgp_pipeline.authoring import weighted_difference
    >>> weighted_difference(0.5, 1.0, 0.25)
    2.0
    """
    return (treated - without) / weight


@dataclass(frozen=True)
class Estimand:
    """A quantity to estimate, defined as `of_means` applied to the means of `terms`.

    Parameters
    ----------
    name : str
        The name that `estimand=` selects.
    description : str
        One line for the data card.
    of_means : callable
        Takes the mean of each term, and returns the estimand's value.
    terms : callable
        Takes a block, and returns the terms, computed from the drawn potential outcomes.
    expected : callable, optional
        Terms with less noise, for which `of_means` has the same value. The true value is integrated from them, and the
        certificate verifies it against `terms`. The default is `terms`.
    sample : callable, optional
        The terms that give the estimand's value in one seed. The default is `expected`.
    is_causal : bool, default True
        False for a quantity that can be nonzero when treatment has no effect.

    Examples
    --------
    >>> import numpy as np
    >>> from dgp_pipeline.authoring import Estimand, weighted_difference
    >>> def compute_terms(block):
    ...     is_engaged = block.x > 0
    ...     return is_engaged * block.y0, is_engaged * block.y1, is_engaged
    >>> estimand = Estimand("engaged", "The effect where x > 0.", weighted_difference, compute_terms)
    >>> estimand.compute_value(np.array([0.5, 1.5, 0.5]))
    2.0
    """

    name: str
    description: str
    of_means: MeansFunction
    terms: Terms
    expected: Terms | None = None
    sample: Terms | None = None
    is_causal: bool = True

    def compute_expected_terms(self, block: Block) -> Sequence[Value]:
        """Compute the terms from which the population value is integrated."""
        return (self.expected or self.terms)(block)

    def compute_sample_terms(self, block: Block) -> Sequence[Value]:
        """Compute the terms that give the value in one seed."""
        return (self.sample or self.compute_expected_terms)(block)

    def compute_value(self, means: Array) -> float | None:
        """Apply `of_means`. Return None if the result is not finite, as for the ATT when no unit is treated."""
        with np.errstate(all="ignore"):
            value = float(self.of_means(*means))
        return value if np.isfinite(value) else None


def average_per_unit(term: Value, unit_count: int) -> Array:
    """Return the mean of `term` over the rows of each unit."""
    values = np.asarray(term, float)
    return values.mean(axis=1) if values.ndim == 2 else np.broadcast_to(values, unit_count)


def compute_term_means(terms: Sequence[Value]) -> Array:
    return np.array([np.mean(term) for term in terms], float)
