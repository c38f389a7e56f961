"""The design with one binary treatment that is assigned to clusters of users."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.identities import Identities
from dgp_pipeline.designs.binary import ATE, BinaryTreatment
from dgp_pipeline.estimators.binary import DIFFERENCE_IN_MEANS
from dgp_pipeline.estimators.clustered import CLUSTER_MEANS, CLUSTER_ROBUST
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.model.columns import Column, Role, column
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.estimands import Estimand, weighted_difference
from dgp_pipeline.model.evaluation import get_state
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.plots.clustered import plot_cluster_means, plot_effect_by_cluster_size
from dgp_pipeline.plots.panels import Plot, plot_balance, plot_effects, plot_outcome_by_arm

CLUSTER_ATE = Estimand(
    "cluster_ate",
    "The mean of the clusters' average effects, with equal weight on every cluster.",
    weighted_difference,
    terms=lambda block: (block.y0 / block.cluster_size, block.y1 / block.cluster_size, 1 / block.cluster_size),
    expected=lambda block: (0, block.cate / block.cluster_size, 1 / block.cluster_size),
)


class Clustered(BinaryTreatment):
    """One binary treatment that is assigned to clusters of users.

    The process declares `d`, drawn with this design's `draw`, its probability `m`, and `y0` and `y1`. The design
    derives `cluster_id`, `cluster_size`, `y` and `cate`. Its estimands are `ate` and `cluster_ate`.

    A unit consists of one cluster of each size. A block's arrays have a row for each unit and a column for each of the
    unit's users.

    Parameters
    ----------
    sizes : sequence of int
        The number of users in each of a unit's clusters.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Clustered
    >>> design = Clustered(sizes=(2, 3, 5))
    >>> design.users_per_unit
    10
    >>> [estimand.name for estimand in design.get_estimands()]
    ['ate', 'cluster_ate']
    """

    name = "clusters"

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = np.array(sizes)
        self.rows_per_unit = self.users_per_unit = int(self.sizes.sum())

    def draw(self, x: Block, variable: str, law: Law) -> Array:
        """Draw one value for each cluster, and repeat it for each of the cluster's users.

        Parameters
        ----------
        x : Model
            The block to draw for: `self` in an equation.
        variable : str
            The name of the random stream. A block can draw from each stream only once.
        law : Law
            The distribution of a cluster's value.

        Returns
        -------
        ndarray of shape (unit_count, users_per_unit)
            Each user's value.

        Examples
        --------
        >>> from dgp_pipeline import generate
        >>> from dgp_pipeline.authoring import Bernoulli, Clustered, Model, Normal, Role, column
        >>> class Schools(Model):
        ...     name = "schools"
        ...     design = Clustered(sizes=(3, 5))
        ...     @column(Role.TREATMENT, "flag", "1 if the school is treated.")
        ...     def d(self):
        ...         return self.design.draw(self, "d", Bernoulli(0.5))
        ...     @column(Role.ORACLE, "real", "The probability of treatment.")
        ...     def m(self):
        ...         return 0.5
        ...     @column(Role.ORACLE, "real", "The outcome without treatment.")
        ...     def y0(self):
        ...         return Normal()
        ...     @column(Role.ORACLE, "real", "The outcome with treatment.")
        ...     def y1(self):
        ...         return self.y0 + 1
        >>> generate(Schools, n=16).groupby("cluster_id")["d"].nunique().tolist()
        [1, 1, 1, 1]
        """
        return self._expand_to_users(x.draw(variable, law, per_unit=len(self.sizes)))

    def aggregate_by_assignment_unit(self, values: Array) -> Array:
        """Return the mean of each cluster, as an array of shape (unit_count, len(sizes))."""
        cluster_starts = self.sizes.cumsum() - self.sizes
        return np.asarray(np.add.reduceat(values, cluster_starts, axis=1, dtype=float) / self.sizes)

    def get_required_columns(self) -> Mapping[str, Role]:
        return {**super().get_required_columns(), "m": Role.ORACLE}

    def build_derived_columns(self, declared: Mapping[str, Column]) -> Iterable[Column]:
        declare_id = column(Role.CLUSTER, "id", "The user's cluster, numbered from 1.", low=1, name="cluster_id")
        declare_size = column(Role.CLUSTER, "count", "The number of users in that cluster.", name="cluster_size")
        return [
            declare_id(self._compute_cluster_ids),
            declare_size(self._compute_cluster_sizes),
            *super().build_derived_columns(declared),
        ]

    def get_estimands(self) -> Sequence[Estimand]:
        return [ATE, CLUSTER_ATE]

    def build_identities(self, population: Population) -> Identities:
        def compare_with_cluster_mean(block: Block) -> Array:
            return np.asarray(block.d == self._expand_to_users(self.aggregate_by_assignment_unit(block.d)))

        return super().build_identities(population) | {"d is constant within a cluster": compare_with_cluster_mean}

    def get_reference_estimators(self, population: Population) -> dict[str, Estimator]:
        return {
            "difference_in_means": DIFFERENCE_IN_MEANS,
            "cluster_means": CLUSTER_MEANS,
            "cluster_robust": CLUSTER_ROBUST,
        }

    def get_plots(self, population: Population) -> Sequence[Plot]:
        return [plot_outcome_by_arm, plot_cluster_means, plot_effect_by_cluster_size, plot_balance, plot_effects]

    def _compute_cluster_ids(self, block: Block) -> Array:
        clusters_per_unit = len(self.sizes)
        first_ids = get_state(block).source.get_unit_indices() * clusters_per_unit + 1
        return self._expand_to_users(first_ids[:, None] + np.arange(clusters_per_unit))

    def _compute_cluster_sizes(self, block: Block) -> Array:
        unit_count = get_state(block).source.size
        return self._expand_to_users(np.tile(self.sizes, (unit_count, 1)))

    def _expand_to_users(self, cluster_values: Array) -> Array:
        return cluster_values.repeat(self.sizes, axis=1)
