"""An experiment that is randomised by cluster.

for each cluster:  d ~ Bernoulli(treatment_rate),  C ~ N(0, 1)
y0 = μ + 6(√icc·C + √(1 − icc)·ε)        y1 = y0 + e·h·(1 − size_effect·ln(cluster_size / 32))

μ and h are the baseline outcome and the response score of `Users`.
"""

import math

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Bernoulli,
    Check,
    Clustered,
    Normal,
    Params,
    Population,
    Role,
    Scenario,
    column,
    follows,
    param,
    shared,
    within_bins,
)
from dgp_pipeline.processes.users import Users, define_effect_scale

CLUSTERS = Clustered(sizes=(4, 8, 12, 16, 24, 32, 64, 96))
NOISE_STD = 6


class ClusterParams(Params):
    treatment_rate: float = param(0.5, "The probability that a cluster is treated.", 0.001, 0.999)
    icc: float = param(0.1, "The intra-cluster correlation of the outcome noise.", 0, 1)
    size_effect: float = param(0.5, "The decrease of the relative effect per unit of log cluster size.", -2, 2)
    effect_scale: float = define_effect_scale()


class ClusterTrial(Users[ClusterParams]):
    """An experiment that is randomised by cluster, in clusters of 4 to 96 users."""

    name = "cluster_trial"
    design = CLUSTERS
    defaults = ClusterParams()
    default_rows = 25_600
    scenarios = (
        Scenario(
            "cluster_no_effect",
            "An A/A test: standard errors that ignore clusters give too many false positives.",
            {"effect_scale": 0},
        ),
        Scenario("cluster_few", "Only 32 clusters: cluster-robust standard errors are too small.", {}, rows=1024),
    )

    @column(Role.TREATMENT, "flag", "1 if the user's cluster is treated.")
    def d(self) -> Array:
        return CLUSTERS.draw(self, "d", Bernoulli(self.p.treatment_rate))

    @column(Role.ORACLE, "real", "The cluster's probability of treatment.", low=0, high=1)
    def m(self) -> float:
        return self.p.treatment_rate

    @shared
    def treatment_effect(self) -> Array:
        size_multiplier = 1 - self.p.size_effect * np.log(self.cluster_size / 32)
        return np.asarray(self.p.effect_scale * self.response_score * size_multiplier)

    @shared
    def outcome_noise(self) -> Array:
        cluster_noise = CLUSTERS.draw(self, "cluster", Normal())
        user_noise = self.draw("y", Normal())
        return NOISE_STD * (math.sqrt(self.p.icc) * cluster_noise + math.sqrt(1 - self.p.icc) * user_noise)

    @column(Role.ORACLE, "real", "E[y0 | X].")
    def g0(self) -> Array:
        return self.baseline_outcome

    @column(Role.ORACLE, "real", "E[y1 | X, cluster_size].")
    def g1(self) -> Array:
        return np.asarray(self.baseline_outcome + self.treatment_effect)

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self) -> Array:
        return np.asarray(self.baseline_outcome + self.outcome_noise)

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self) -> Array:
        return np.asarray(self.y0 + self.treatment_effect)

    @classmethod
    def checks(cls, population: Population[ClusterParams]) -> list[Check]:
        icc = population.params.icc
        cluster_mean_distribution = Normal(0, NOISE_STD * np.sqrt(icc + (1 - icc) / CLUSTERS.sizes))
        terms = follows(
            population,
            "a cluster's mean of y0 − g0",
            lambda block: cluster_mean_distribution,
            ["cluster_size", "d"],
            lambda block: CLUSTERS.aggregate_by_assignment_unit(block.y0 - block.g0),
        )
        description = "A cluster's mean noise has the standard deviation that cluster_size and icc imply."
        return [within_bins(population, "oracle", "intra_cluster_correlation", description, terms)]
