"""The Gaussian copula that correlates a process's covariates."""

from collections.abc import Mapping, Sequence

import numpy as np

from dgp_pipeline.model.numerics import Array


class Copula:
    """A Gaussian copula: correlated standard normals, each of which a column transforms to its own distribution.

    Assign one to a process's `copula` attribute.

    Parameters
    ----------
    columns : sequence of str
        The columns to correlate. The equation of each must return a distribution.
    correlations : mapping of (str, str) to float
        The correlation of the normals for each pair of columns. Pairs that are omitted are uncorrelated.

    Raises
    ------
    ValueError
        If a pair names a column that is not in `columns`, or the correlation matrix is not positive definite.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Copula
    >>> Copula(["age", "income"], {("age", "income"): 0.4}).matrix.tolist()
    [[1.0, 0.4], [0.4, 1.0]]
    """

    def __init__(self, columns: Sequence[str], correlations: Mapping[tuple[str, str], float]) -> None:
        self.columns = tuple(columns)
        self.matrix = np.eye(len(columns))
        for (first_name, second_name), correlation in correlations.items():
            i = columns.index(first_name)
            j = columns.index(second_name)
            self.matrix[i, j] = self.matrix[j, i] = correlation
        self._cholesky_factor = np.linalg.cholesky(self.matrix)

    def mix(self, independent_normals: Sequence[Array]) -> dict[str, Array]:
        """Return each column's correlated normals, given one array of independent standard normals for each column."""
        correlated_normals = {}
        for i, name in enumerate(self.columns):
            # A matrix product would round differently with the block size and the number of BLAS threads.
            total = self._cholesky_factor[i, 0] * independent_normals[0]
            for j in range(1, i + 1):
                total += self._cholesky_factor[i, j] * independent_normals[j]
            correlated_normals[name] = total
        return correlated_normals
