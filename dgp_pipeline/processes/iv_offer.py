"""An instrumental-variable study: an offer, z, raises the uptake of a self-selected treatment, d.

z ~ Bernoulli(σ(α_z + offer_targeting·a))      d(z) = 1 if V < σ(α_{0 or 1} + 0.8 b),  V ~ Uniform(0, 1)
y0 = μ + 12κ(½ − V) + 6ε                       y1 = y0 + e·(3h + 6κ(½ − V))

a, b and h are the activity, purchase and response scores of `Users`, and μ is its baseline outcome.
"""

import numpy as np

from dgp_pipeline.authoring import (
    BERNOULLI,
    Array,
    Bernoulli,
    Check,
    Estimate,
    InputError,
    Instrument,
    Law,
    Normal,
    Params,
    Population,
    Role,
    Scenario,
    Term,
    Uniform,
    column,
    normal_noise,
    param,
    shared,
    sigmoid,
    solve_intercept,
    within_bins,
)
from dgp_pipeline.processes.users import Users, define_effect_scale

NOISE_STD = 6
OFFER_RATE = 0.5


class OfferParams(Params):
    offer_targeting: float = param(
        0.8, "The weight of the activity score in the log-odds of an offer. 0 randomises the offer.", 0, 5
    )
    uptake_without: float = param(0.10, "The share of users who take the treatment without an offer.", 0, 0.99)
    uptake_with: float = param(
        0.45, "The share of users who take the treatment with an offer. It must exceed uptake_without.", 0.001, 0.999
    )
    hidden_strength: float = param(
        1.0, "κ, the weight of the hidden preference for treatment in the outcome and in the effect.", 0, 5
    )
    effect_scale: float = define_effect_scale()


class IvOffer(Users[OfferParams]):
    """An offer as the instrument for a treatment whose uptake depends on a hidden confounder."""

    name = "iv_offer"
    design = Instrument()
    defaults = OfferParams()
    default_rows = 50_000
    scenarios = (
        Scenario("iv_no_effect", "No effect, and strong self-selection.", {"effect_scale": 0}),
        Scenario("iv_weak", "A weak instrument: 1% of users are compliers.", {"uptake_with": 0.11}),
        Scenario("iv_randomised", "An A/B test with non-compliance.", {"offer_targeting": 0, "uptake_without": 0}),
    )

    @column(Role.INSTRUMENT, "flag", "1 if the user got the offer.")
    def z(self) -> Law:
        return Bernoulli(sigmoid(self.constant("alpha_z") + self.p.offer_targeting * self.activity_score))

    @column(Role.ORACLE, "real", "V, the user's latent resistance to treatment.", low=0, high=1)
    def latent_u(self) -> Law:
        return Uniform()

    @shared
    def uptake0(self) -> Array:
        """P(d0 = 1 | X)."""
        if not self.p.uptake_without:
            return np.zeros(self.shape)
        return sigmoid(self.constant("alpha_0") + 0.8 * self.purchase_score)

    @shared
    def uptake1(self) -> Array:
        """P(d1 = 1 | X)."""
        return sigmoid(self.constant("alpha_1") + 0.8 * self.purchase_score)

    @column(Role.ORACLE, "flag", "1 if the user would take the treatment without an offer.")
    def d0(self) -> Array:
        return np.asarray(self.latent_u < self.uptake0)

    @column(Role.ORACLE, "flag", "1 if the user would take the treatment with an offer.")
    def d1(self) -> Array:
        return np.asarray(self.latent_u < self.uptake1)

    @column(Role.ORACLE, "real", "The propensity, P(d = 1 | X).", low=0, high=1)
    def m(self) -> Array:
        return np.asarray(self.uptake0 + self.m_z * (self.uptake1 - self.uptake0))

    @shared
    def hidden_preference(self) -> Array:
        """κ(½ − V), which is higher for users who are more likely to take the treatment."""
        return self.p.hidden_strength * (0.5 - self.latent_u)

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self) -> Array:
        return np.asarray(self.baseline_outcome + 12 * self.hidden_preference + self.draw("y", Normal(0, NOISE_STD)))

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self) -> Array:
        return np.asarray(self.y0 + self.p.effect_scale * (3 * self.response_score + 6 * self.hidden_preference))

    @column(Role.ORACLE, "real", "E[y0 | X].")
    def g0(self) -> Array:
        return self.baseline_outcome

    @column(Role.ORACLE, "real", "E[y1 | X].")
    def g1(self) -> Array:
        return np.asarray(self.baseline_outcome + self.p.effect_scale * 3 * self.response_score)

    def compute_gain(self, uptake: Array) -> Array:
        """Return E[(y1 − y0)·1{V < uptake} | X]."""
        return np.asarray(
            self.p.effect_scale * 3 * uptake * (self.response_score + self.p.hidden_strength * (1 - uptake))
        )

    @shared
    def gain0(self) -> Array:
        """E[(y1 − y0)·d0 | X]."""
        return self.compute_gain(self.uptake0)

    @shared
    def gain1(self) -> Array:
        """E[(y1 − y0)·d1 | X]."""
        return self.compute_gain(self.uptake1)

    @classmethod
    def calibrate(cls, population: Population[OfferParams]) -> dict[str, Estimate]:
        """Solve for the intercepts that give the offer rate and the two uptake rates."""
        params = population.params
        if params.uptake_with <= params.uptake_without:
            raise InputError(
                f"uptake_with must be above uptake_without, which is {params.uptake_without:g}; "
                f"got {params.uptake_with:g}"
            )
        scores = population.sample(lambda block: np.array([block.activity_score, block.purchase_score]))
        activity_score, purchase_score = scores.transpose(1, 0, 2)
        constants = {}
        constants["alpha_z"], _ = solve_intercept(params.offer_targeting * activity_score, OFFER_RATE)
        if params.uptake_without:  # no finite intercept gives a rate of 0
            constants["alpha_0"], _ = solve_intercept(0.8 * purchase_score, params.uptake_without)
        constants["alpha_1"], _ = solve_intercept(0.8 * purchase_score, params.uptake_with)
        return constants

    @classmethod
    def checks(cls, population: Population[OfferParams]) -> list[Check]:
        bin_columns = [*population.named(Role.CONFOUNDER), "z"]
        terms = [
            Term(
                "mean of y0 given V",
                lambda block: (block.y0, block.g0 + 12 * block.hidden_preference),
                normal_noise(NOISE_STD),
                [*bin_columns, "latent_u"],
            ),
            Term("mean of d0", lambda block: (block.d0, block.uptake0), BERNOULLI, bin_columns),
            Term("mean of d1", lambda block: (block.d1, block.uptake1), BERNOULLI, bin_columns),
        ]
        description = "y0, d0 and d1 match their conditional means, both with and without an offer."
        return [within_bins(population, "oracle", "oracle_vs_outcomes", description, terms)]
