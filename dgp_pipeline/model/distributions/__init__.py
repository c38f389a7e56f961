"""Probability distributions. Each can draw samples, and gives the expected values that checks compare them with.

Any parameter may be an array with one value for each row. The version id hashes the values of a distribution's fields
in order, so no field may be added, removed or reordered.
"""

from dgp_pipeline.model.distributions.base import Law
from dgp_pipeline.model.distributions.continuous import Beta, Gamma, LogNormal, Normal, Uniform
from dgp_pipeline.model.distributions.copula import Copula
from dgp_pipeline.model.distributions.discrete import Bernoulli, Categorical, Choice, NegativeBinomial, Poisson

__all__ = [
    "Bernoulli",
    "Beta",
    "Categorical",
    "Choice",
    "Copula",
    "Gamma",
    "Law",
    "LogNormal",
    "NegativeBinomial",
    "Normal",
    "Poisson",
    "Uniform",
]
