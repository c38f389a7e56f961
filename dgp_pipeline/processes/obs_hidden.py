"""A hidden confounder, U = ±1, whose strength is stated in DoubleML's units.

d ~ Bernoulli(m_U)        m_U = σ(α_d + s·(0.7 b − 0.5 a) + γ_d·U)
y0 = μ + γ_y·U + 6ε       y1 = y0 + 2e·h

a, b and h are the activity, purchase and response scores of `Users`, and μ is its baseline outcome.
"""

import math
from typing import NamedTuple

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Bernoulli,
    Check,
    Choice,
    Estimate,
    HiddenConfounding,
    Law,
    Normal,
    Params,
    Population,
    Role,
    Scenario,
    Term,
    column,
    normal_noise,
    oracle_vs_outcomes,
    param,
    shared,
    sigmoid,
    solve_intercept,
)
from dgp_pipeline.processes.users import Users, define_effect_scale, define_selection_strength

NOISE_STD = 6


class HiddenParams(Params):
    treatment_rate: float = param(0.3, "The treated share of the population.", 0.001, 0.999)
    selection_strength: float = define_selection_strength()
    cf_y: float = param(0.08, "The share of the outcome's residual variance that the confounder explains.", 0, 0.5)
    cf_d: float = param(
        0.08, "The share of the inverse-propensity weights' variance that is due to the confounder.", 0, 0.5
    )
    effect_scale: float = define_effect_scale()


class ObsHidden(Users[HiddenParams]):
    """An observational study with a hidden confounder."""

    name = "obs_hidden"
    design = HiddenConfounding()
    defaults = HiddenParams()
    default_rows = 50_000
    scenarios = (
        Scenario(
            "hidden_no_effect", "No effect, so the adjusted estimate equals the confounding bias.", {"effect_scale": 0}
        ),
        Scenario("hidden_strong", "A confounder whose bias is larger than the effect.", {"cf_y": 0.2, "cf_d": 0.2}),
    )

    @column(Role.ORACLE, "real", "U, the hidden confounder: −1 or 1.", low=-1, high=1)
    def latent_u(self) -> Law:
        return Choice(shares=(0.5, 0.5), values=(-1, 1))

    @shared
    def selection_score(self) -> Array:
        """The term of the log-odds of treatment that depends on the covariates."""
        return self.p.selection_strength * (0.7 * self.purchase_score - 0.5 * self.activity_score)

    @shared
    def propensities_given_u(self) -> tuple[Array, Array]:
        """m₋ and m₊, the propensities at U = −1 and U = 1."""
        return _compute_propensities(self.constant("alpha_d") + self.selection_score, self.constant("gamma_d"))

    @column(Role.TREATMENT, "flag", "1 if treated.")
    def d(self) -> Law:
        is_u_positive = self.latent_u > 0
        m_minus, m_plus = self.propensities_given_u
        return Bernoulli(np.where(is_u_positive, m_plus, m_minus))

    @column(Role.ORACLE, "real", "The propensity given the covariates alone, P(d = 1 | X).", low=0, high=1)
    def m(self) -> Array:
        m_minus, m_plus = self.propensities_given_u
        return np.asarray((m_minus + m_plus) / 2)

    @column(Role.ORACLE, "real", "E[y0 | X].")
    def g0(self) -> Array:
        return self.baseline_outcome

    @column(Role.ORACLE, "real", "E[y1 | X].")
    def g1(self) -> Array:
        return np.asarray(self.baseline_outcome + 2 * self.p.effect_scale * self.response_score)

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self) -> Array:
        mean_given_u = self.baseline_outcome + self.constant("gamma_y") * self.latent_u
        return np.asarray(mean_given_u + self.draw("y", Normal(0, NOISE_STD)))

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self) -> Array:
        return np.asarray(self.y0 + 2 * self.p.effect_scale * self.response_score)

    @shared
    def bias(self) -> Array:
        """γ_y·Δ / v, the bias that remains after adjusting for X, where Δ = m₊ − m and v = m(1 − m)."""
        _, m_plus = self.propensities_given_u
        return np.asarray(self.constant("gamma_y") * (m_plus - self.m) / (self.m * (1 - self.m)))

    @classmethod
    def calibrate(cls, population: Population[HiddenParams]) -> dict[str, Estimate]:
        """Solve for the α_d, γ_d and γ_y that give `treatment_rate`, `cf_d` and `cf_y`, and compute DoubleML's rho."""
        params = population.params
        scores = population.sample(lambda block: block.selection_score)
        gamma_d = _solve_gamma_d(scores, params)
        alpha_d, lattice_moments = _compute_moments(scores, gamma_d, params.treatment_rate)
        # γ_d is nearly proportional to √cf_d, so this slope converts the error of √cf_d to that of γ_d.
        slope = gamma_d / math.sqrt(params.cf_d) if params.cf_d else 0.0
        lattice_gamma_d = _compute_sqrt_cf_d(_Moments(*lattice_moments)) * slope

        # Index 0 is pooled over the lattices. The rest are per lattice, and give the standard error.
        moments = _Moments(*np.column_stack([lattice_moments.mean(axis=1), lattice_moments]))
        residual_u_variance = 1 - moments.explained_u_variance
        gamma_y = NOISE_STD * np.sqrt(params.cf_y / (1 - params.cf_y) / residual_u_variance)
        constants = {
            "alpha_d": alpha_d,
            "gamma_d": Estimate.from_replicates(lattice_gamma_d, gamma_d),
            "gamma_y": Estimate.from_replicates(gamma_y[1:], gamma_y[0]),
        }
        if params.cf_y and params.cf_d:
            residual_variance = NOISE_STD**2 + gamma_y**2 * residual_u_variance
            max_bias = np.sqrt(
                residual_variance * moments.weight_variance * params.cf_y * params.cf_d / (1 - params.cf_d)
            )
            rho = -gamma_y * moments.u_imbalance / max_bias
            constants["rho"] = Estimate.from_replicates(rho[1:], rho[0])
        return constants

    @classmethod
    def checks(cls, population: Population[HiddenParams]) -> list[Check]:
        bin_columns = [*population.named(Role.CONFOUNDER), "latent_u"]

        def build_term(arm: int) -> Term:
            return Term(
                f"mean of y{arm} given latent_u",
                lambda block: (block[f"y{arm}"], block[f"g{arm}"] + block.constant("gamma_y") * block.latent_u),
                normal_noise(NOISE_STD),
                bin_columns,
            )

        return [oracle_vs_outcomes(population, [build_term(0), build_term(1)])]

    @classmethod
    def describe(cls, params: HiddenParams) -> str:
        if params.cf_y and params.cf_d:
            return "An observational study with a hidden confounder of stated strength."
        return "An observational study with no hidden confounding."


class _Moments(NamedTuple):
    """The means that calibration needs, where Δ = (m₊ − m₋) / 2, v = m(1 − m) and v_U = m_U(1 − m_U)."""

    weight_variance: Array  # E[1/v], the variance of the inverse-propensity weights
    weight_variance_given_u: Array  # E[1/v_U], the same if U were observed
    explained_u_variance: Array  # E[Δ²/v], the variance of U that treatment explains given X
    u_imbalance: Array  # E[Δ/v], the difference in the mean of U between the arms given X


def _compute_propensities(log_odds: Array, gamma_d: float) -> tuple[Array, Array]:
    """Return m₋ and m₊."""
    return sigmoid(log_odds - gamma_d), sigmoid(log_odds + gamma_d)


def _compute_moments(scores: Array, gamma_d: float, treatment_rate: float) -> tuple[Estimate, Array]:
    """Return α_d, and an array with a row for each field of `_Moments` and a column for each lattice."""
    alpha_d, _ = solve_intercept(np.hstack([scores - gamma_d, scores + gamma_d]), treatment_rate)
    m_minus, m_plus = _compute_propensities(alpha_d.value + scores, gamma_d)
    m = (m_minus + m_plus) / 2
    delta = (m_plus - m_minus) / 2
    inverse_v = 1 / (m * (1 - m))
    inverse_v_given_u = (1 / (m_minus * (1 - m_minus)) + 1 / (m_plus * (1 - m_plus))) / 2
    terms = (inverse_v, inverse_v_given_u, delta**2 * inverse_v, delta * inverse_v)
    return alpha_d, np.array([term.mean(axis=1) for term in terms])


def _compute_sqrt_cf_d(moments: _Moments) -> Array:
    cf_d = 1 - moments.weight_variance / moments.weight_variance_given_u
    return np.asarray(np.sqrt(np.maximum(cf_d, 0)))


def _solve_gamma_d(scores: Array, params: HiddenParams) -> float:
    """Return the γ_d that gives `cf_d`. The search matches √cf_d, which is nearly linear in γ_d."""
    from scipy.optimize import brentq

    if not params.cf_d:
        return 0.0
    target = math.sqrt(params.cf_d)

    def compute_residual(gamma_d: float) -> float:
        _, lattice_moments = _compute_moments(scores, gamma_d, params.treatment_rate)
        return float(_compute_sqrt_cf_d(_Moments(*lattice_moments.mean(axis=1)))) - target

    return brentq(compute_residual, target / 2, 3 * target, xtol=1e-10)
