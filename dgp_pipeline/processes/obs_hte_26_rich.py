"""An observational study with rare, adversely selected treatment and a zero-inflated, heavy-tailed outcome.

D ~ Bernoulli(m(X))                  m = σ(α_d + c·tanh(s·(β_d·X + g_d) / c))
Y = Bernoulli(p_pos(D)) · Gamma(shape k, mean μ_pos(D))
"""

import math

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Bernoulli,
    Check,
    Estimate,
    Gamma,
    Law,
    Params,
    Population,
    Role,
    Scenario,
    column,
    ln1p,
    param,
    shared,
    sigmoid,
    solve_intercept,
    tanh,
    tanh_ln,
)
from dgp_pipeline.processes.obs_hte_26_rich_checks import build_checks
from dgp_pipeline.processes.users import Users


class ObsParams(Params):
    treatment_rate: float = param(0.05, "The treated share of the population, E[m].", 0.001, 0.999)
    selection_strength: float = param(
        1.0, "s, the weight of the confounders in treatment assignment. 0 randomises treatment.", 0, 10
    )
    score_bound: float = param(2.0, "c, the bound on the confounders' term in the log-odds of treatment.", 0.1, 10)
    effect_scale: float = param(1.0, "e, the multiplier of tau_link and tau_zi. 0 means no effect.", 0, 10)
    gamma_shape: float = param(2.2, "k, the gamma shape of a positive outcome. Lower means heavier tails.", 0.1, 100)


class ObsHte26Rich(Users[ObsParams]):
    """An observational study with rare treatment and a zero-inflated, heavy-tailed outcome."""

    name = "obs_hte_26_rich"
    defaults = ObsParams()
    default_rows = 100_000
    scenarios = (
        Scenario("obs_no_effect", "An A/A test under confounding: any estimated effect is bias.", {"effect_scale": 0}),
        Scenario(
            "obs_rare_treatment",
            "0.5% of users are treated: few treated rows and large weights.",
            {"treatment_rate": 0.005},
        ),
        Scenario(
            "obs_poor_overlap",
            "Many propensities are near 0, so inverse-propensity weighting is unstable.",
            {"selection_strength": 3, "score_bound": 5},
        ),
        Scenario(
            "obs_heavy_tails",
            "A much more skewed outcome, for which normal intervals are less accurate.",
            {"gamma_shape": 0.3},
        ),
    )

    @shared
    def tanh_tenure_24(self) -> Array:
        return tanh(self.tenure_months / 24)

    @shared
    def tanh_tenure_48(self) -> Array:
        return tanh(self.tenure_months / 48)

    @shared
    def premium_urban(self) -> Array:
        """The interaction of premium_user with centred urban_resident."""
        return self.premium_user * (self.urban_resident - 0.5)

    @shared
    def selection_score(self) -> Array:
        """The log-odds of treatment without the intercept α_d."""
        linear_term = self.linear(
            tenure_months=-0.004,
            age_years=-0.012,
            income_monthly=-0.00005,
            prior_purchases_12m=-0.04,
            support_tickets_90d=0.22,
            premium_user=-0.45,
            mobile_user=-0.08,
            urban_resident=-0.12,
            referred_user=0.10,
        )
        g_d = (
            -0.55 * self.tanh_spend
            - 0.20 * self.centered_ln_sessions * tanh(self.tenure_months / 24 - 1)
            - 0.25 * self.premium_urban
            - 0.20 * self.mobile_user * tanh_ln((1 + self.avg_sessions_week) / 4)
            + 0.30 * self.referred_user * (1 - tanh(self.tenure_months / 36))
            + 0.35 * self.tanh_tickets
            - 0.25 * tanh(self.centered_ln_income / 1.3)
            - 0.12 * self.tanh_tenure_24
            - 0.10 * self.tanh_age_45
        )
        return self.p.score_bound * tanh(self.p.selection_strength / self.p.score_bound * (linear_term + g_d))

    @shared
    def propensity(self) -> Array:
        return sigmoid(self.constant("alpha_d") + self.selection_score)

    @shared
    def log_mean_effect(self) -> Array:
        """τ, the effect on the log of a positive outcome's mean."""
        tau = (
            0.08
            + 0.08 * self.tanh_sessions
            + self.linear(premium_user=0.11, mobile_user=0.03, referred_user=0.03)
            - 0.07 * self.tanh_tenure_48
            - 0.05 * self.tanh_age_40
            + 0.03 * self.urban_resident * self.tanh_spend
            - 0.04 * self.tanh_tickets
        )
        return self.p.effect_scale * np.asarray(np.clip(tau, 0.005, 0.35))

    @shared
    def log_odds_effect(self) -> Array:
        """τ_zi, the effect on the log-odds of a positive outcome."""
        return self.p.effect_scale * (
            0.03 + 0.02 * self.premium_user + 0.015 * self.referred_user - 0.02 * self.tanh_tenure_48
        )

    @shared
    def positive_probabilities(self) -> list[Array]:
        """p_pos, the probability of a positive outcome in each arm."""
        linear_term = self.linear(
            avg_sessions_week=0.02,
            age_years=-0.01,
            income_monthly=0.00002,
            prior_purchases_12m=0.10,
            support_tickets_90d=-0.15,
            premium_user=0.30,
            mobile_user=0.20,
            urban_resident=0.05,
            referred_user=0.15,
        )
        g_zi = (
            0.45 * tanh_ln((1 + self.avg_sessions_week) / 5)
            + 0.25 * tanh_ln((1 + self.spend_last_month) / 51)
            + 0.20 * self.ln_purchases
            - 0.30 * tanh_ln((1 + self.support_tickets_90d) / 2)
            + 0.15 * self.premium_user
            + 0.10 * self.mobile_user
        )
        log_odds = -0.8 + linear_term + g_zi
        return [sigmoid(log_odds), sigmoid(log_odds + self.log_odds_effect)]

    @shared
    def positive_means(self) -> list[Array]:
        """μ_pos, the mean of a positive outcome in each arm."""
        linear_term = self.linear(
            tenure_months=0.005,
            age_years=0.02,
            income_monthly=0.00005,
            prior_purchases_12m=0.08,
            support_tickets_90d=-0.55,
            premium_user=1.10,
            mobile_user=0.40,
            urban_resident=0.60,
            referred_user=0.30,
        )
        g_y = (
            1.4 * self.tanh_tenure_24
            + 0.6 * self.centered_ln_sessions * self.centered_ln_sessions
            + 0.25 * (self.ln_spend - math.log(61)) * self.centered_ln_sessions
            + 0.35 * tanh(self.centered_ln_income / 1.5)
            - 0.45 * ln1p(self.support_tickets_90d)
            + 0.20 * self.ln_purchases * tanh(self.tenure_months / 18)
            + 0.30 * self.mobile_user * self.centered_ln_sessions
            + 0.25 * self.premium_urban
            + 0.15 * self.referred_user * tanh(self.tenure_months / 12 - 1)
            - 0.20 * self.tanh_age_40
        )
        log_mean = linear_term + g_y
        return [np.exp(log_mean), np.exp(log_mean + self.log_mean_effect)]

    @shared
    def occurrence_noise(self) -> Array:
        """The uniform draw that decides whether the outcome is positive, in both arms."""
        return self.uniform("y_positive")

    @shared
    def magnitude_noise(self) -> Array:
        """The multiplier of a positive outcome, with mean 1, in both arms."""
        return self.draw("y_size", Gamma(self.p.gamma_shape))

    def compute_potential_outcome(self, arm: int) -> Array:
        is_positive = self.occurrence_noise < self.positive_probabilities[arm]
        return np.asarray(is_positive * self.magnitude_noise * self.positive_means[arm])

    @column(Role.TREATMENT, "flag", "1 if treated.")
    def d(self) -> Law:
        return Bernoulli(self.propensity)

    @column(Role.OUTCOME, "real", "Revenue after treatment: often zero, otherwise heavy-tailed.", low=0)
    def y(self) -> Array:
        return np.where(self.d, self.y1, self.y0)

    @column(Role.ORACLE, "real", "The propensity, P(d = 1 | X).", low=0, high=1)
    def m(self) -> Array:
        return self.propensity

    @column(Role.ORACLE, "real", "The effect on the log of a positive outcome's mean, τ(X).", low=0)
    def tau_link(self) -> Array:
        return self.log_mean_effect

    @column(Role.ORACLE, "real", "The effect on the log-odds of a positive outcome.", low=0)
    def tau_zi(self) -> Array:
        return self.log_odds_effect

    @column(Role.ORACLE, "real", "E[y | X, d = 0].", low=0)
    def g0(self) -> Array:
        return np.asarray(self.positive_probabilities[0] * self.positive_means[0])

    @column(Role.ORACLE, "real", "E[y | X, d = 1].", low=0)
    def g1(self) -> Array:
        return np.asarray(self.positive_probabilities[1] * self.positive_means[1])

    @column(Role.ORACLE, "real", "The conditional average treatment effect, g1 − g0.")
    def cate(self) -> Array:
        return np.asarray(self.g1 - self.g0)

    @column(Role.ORACLE, "real", "The outcome without treatment.", low=0)
    def y0(self) -> Array:
        return self.compute_potential_outcome(0)

    @column(Role.ORACLE, "real", "The outcome with treatment.", low=0)
    def y1(self) -> Array:
        return self.compute_potential_outcome(1)

    @classmethod
    def describe(cls, params: ObsParams) -> str:
        study = "An observational study" if params.selection_strength else "An experiment"
        assignment = "adversely selected" if params.selection_strength else "at random"
        effects = "heterogeneous effects" if params.effect_scale else "no effect"
        return f"{study}: {100 * params.treatment_rate:g}% treated, {assignment}, a heavy-tailed outcome and {effects}."

    @classmethod
    def calibrate(cls, population: Population[ObsParams]) -> dict[str, Estimate]:
        """Solve for the α_d that gives `treatment_rate`."""
        scores = population.sample(lambda block: block.selection_score)
        alpha_d, treatment_rate = solve_intercept(scores, population.params.treatment_rate)
        return {"alpha_d": alpha_d, "treatment_rate": treatment_rate}

    @classmethod
    def checks(cls, population: Population[ObsParams]) -> list[Check]:
        return build_checks(population)
