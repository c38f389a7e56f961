"""A randomised experiment with a binary outcome and a pre-period covariate.

D ~ Bernoulli(treatment_rate)        U ~ N(0, 1)
Y ~ Bernoulli(σ(α_y + g_y(X) + λU + D·τ(X)))
y_pre = p − E[p] + σ_noise·ε         p = σ(α_y + g_y(X) + λU)
"""

import math

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Bernoulli,
    Beta,
    Categorical,
    Check,
    Estimate,
    InputError,
    Law,
    LogNormal,
    Model,
    Normal,
    Params,
    Poisson,
    Population,
    Role,
    Scenario,
    column,
    ln1p,
    logistic_normal_mean,
    param,
    shared,
    sigmoid,
    tanh,
)
from dgp_pipeline.processes.cuped_binary_26_checks import build_checks

PLAN_SHARES = {"free": 0.55, "plus": 0.30, "pro": 0.15}
REGION_SHARES = {"na": 0.80, "eu": 0.20}


class CupedParams(Params):
    treatment_rate: float = param(0.5, "The probability of treatment.", 0.001, 0.999)
    theta_logit: float = param(0.38, "θ, the scale of the effect on the log-odds. 0 means no effect.", 0, 5)
    add_pre: bool = param(True, "Whether there is a pre-period covariate, and a latent U in the outcome.")
    pre_target_corr: float = param(0.65, "The correlation of y_pre with y among controls.", 0.001, 1)
    latent_strength: float = param(1.2, "λ, the weight of the latent U in the outcome's log-odds.", 0, 10)
    baseline_gain: float = param(
        13.0, "The multiplier of the confounders' coefficients in the outcome. 1 gives those of Causalis.", 0, 50
    )


class CupedBinary26(Model[CupedParams]):
    """A randomised experiment with a binary outcome and a pre-period covariate."""

    name = "cuped_binary_26"
    defaults = CupedParams()
    default_rows = 10_000
    axes = (
        *("tenure_months", "spend_last_month", "support_tickets", "referral_count", "discount_rate"),
        *("email_open_rate", "plan_tier", "region", "latent_u"),
    )
    scenarios = (
        Scenario("cuped_no_effect", "An A/A test, which measures the false-positive rate.", {"theta_logit": 0}),
        Scenario(
            "cuped_weak_pre",
            "A weak pre-period covariate, so CUPED reduces the variance little.",
            {"pre_target_corr": 0.2},
        ),
        Scenario(
            "cuped_latent_pre",
            "The pre-period covariate mostly measures the latent U, so the confounders cannot replace it.",
            {"baseline_gain": 1, "latent_strength": 2.8},
        ),
        Scenario(
            "cuped_causalis",
            "The coefficients of Causalis, with a feasible correlation: the confounders are weak predictors.",
            {"baseline_gain": 1, "pre_target_corr": 0.4},
        ),
    )

    @column(Role.CONFOUNDER, "real", "Months since sign-up.", low=0)
    def tenure_months(self) -> Law:
        return LogNormal(2.5, 0.5)

    @column(Role.CONFOUNDER, "real", "Spend in the month before the experiment.", low=0)
    def spend_last_month(self) -> Law:
        return LogNormal(4.0, 0.8)

    @column(Role.CONFOUNDER, "real", "Average discount on past orders.", low=0, high=1)
    def discount_rate(self) -> Law:
        return Beta(mean=0.1, kappa=20)

    @column(Role.CONFOUNDER, "count", "Support tickets opened.")
    def support_tickets(self) -> Law:
        return Poisson(1.8)

    @column(Role.CONFOUNDER, "real", "Share of emails opened.", low=0, high=1)
    def email_open_rate(self) -> Law:
        return Beta(mean=0.45, kappa=14)

    @column(Role.CONFOUNDER, "count", "Users referred.")
    def referral_count(self) -> Law:
        return Poisson(0.8)

    @column(Role.CATEGORY, "text", "Subscription plan.", categories=list(PLAN_SHARES))
    def plan_tier(self) -> Law:
        return Categorical(tuple(PLAN_SHARES.values()))

    @column(Role.CATEGORY, "text", "North America or Europe.", categories=list(REGION_SHARES))
    def region(self) -> Law:
        return Categorical(tuple(REGION_SHARES.values()))

    @column(Role.CONFOUNDER, "flag", "1 if the user has the plus plan.", derived=True)
    def plan_tier_plus(self) -> Array:
        return np.asarray(self.plan_tier == list(PLAN_SHARES).index("plus"))

    @column(Role.CONFOUNDER, "flag", "1 if the user has the pro plan.", derived=True)
    def plan_tier_pro(self) -> Array:
        return np.asarray(self.plan_tier == list(PLAN_SHARES).index("pro"))

    @column(Role.CONFOUNDER, "flag", "1 if the user is in Europe.", derived=True)
    def region_eu(self) -> Array:
        return np.asarray(self.region == list(REGION_SHARES).index("eu"))

    @shared
    def centered_ln_spend(self) -> Array:
        return ln1p(self.spend_last_month) - 4

    @shared
    def baseline_log_odds(self) -> Array:
        """α_y + g_y(X), the log-odds of conversion without treatment at U = 0."""
        score = (
            0.18 * (ln1p(self.tenure_months) - 2.4)
            + 0.14 * self.centered_ln_spend
            - 0.10 * ln1p(self.support_tickets)
            + 0.08 * ln1p(self.referral_count)
            + self.linear(
                discount_rate=-0.95, email_open_rate=0.35, plan_tier_plus=0.15, plan_tier_pro=0.28, region_eu=0.05
            )
        )
        alpha_y = -1.4
        mean_score = 0.144
        return alpha_y + mean_score + self.p.baseline_gain * (score - mean_score)

    @shared
    def log_odds_effect(self) -> Array:
        """τ(X), which is θ times a factor for each covariate, clipped to [0, 2θ]."""
        tenure = sigmoid(0.20 * (self.tenure_months - 10))
        spend = sigmoid(0.55 * self.centered_ln_spend)
        opens = 0.85 + 0.35 * self.email_open_rate
        tickets = sigmoid(-0.45 * (self.support_tickets - 2.5))
        referrals = 0.90 + 0.18 * tanh(0.8 * self.referral_count)
        segment = 1 + self.linear(plan_tier_plus=0.12, plan_tier_pro=0.26, region_eu=0.06)
        theta = self.p.theta_logit
        return np.asarray(np.clip(theta * tenure * spend * opens * tickets * referrals * segment, 0, 2 * theta))

    def compute_log_odds(self, arm: int) -> Array:
        """Return the log-odds of conversion in `arm` at U = 0."""
        return self.baseline_log_odds + self.log_odds_effect if arm else self.baseline_log_odds

    @property
    def latent_weight(self) -> float:
        """λ, which is 0 without a pre-period covariate."""
        return self.p.latent_strength if self.p.add_pre else 0.0

    @shared
    def conversion0(self) -> Array:
        """P(Y = 1 | X, U, D = 0)."""
        return sigmoid(self.compute_log_odds(0) + self.latent_weight * self.latent_u)

    @shared
    def conversion1(self) -> Array:
        """P(Y = 1 | X, U, D = 1)."""
        return sigmoid(self.compute_log_odds(1) + self.latent_weight * self.latent_u)

    @shared
    def outcome_noise(self) -> Array:
        """The uniform draw that both arms compare with their conversion probabilities."""
        return self.uniform("y")

    @property
    def pre_signal(self) -> Array:
        """p − E[p], which is y_pre without its noise."""
        return self.conversion0 - self.constant("control_conversion")

    @column(Role.TREATMENT, "flag", "1 if treated.")
    def d(self) -> Law:
        return Bernoulli(self.p.treatment_rate)

    @column(Role.OUTCOME, "flag", "1 if the user converted.")
    def y(self) -> Array:
        return np.where(self.d, self.y1, self.y0)

    @column(
        Role.PRE_PERIOD,
        "real",
        "A noisy pre-period signal of conversion, with mean 0.",
        when=lambda params: params.add_pre,
    )
    def y_pre(self) -> Array:
        return self.pre_signal + self.constant("sigma_noise") * self.draw("y_pre", Normal())

    @column(Role.ORACLE, "real", "The propensity, P(d = 1 | X).", low=0, high=1)
    def m(self) -> float:
        return self.p.treatment_rate

    @column(Role.ORACLE, "real", "The effect on the log-odds, τ(X).", low=0)
    def tau_link(self) -> Array:
        return self.log_odds_effect

    @column(Role.ORACLE, "real", "E[y | X, d = 0], with the latent integrated out.", low=0, high=1)
    def g0(self) -> Array:
        return logistic_normal_mean(self.latent_weight)(self.compute_log_odds(0))

    @column(Role.ORACLE, "real", "E[y | X, d = 1], with the latent integrated out.", low=0, high=1)
    def g1(self) -> Array:
        return logistic_normal_mean(self.latent_weight)(self.compute_log_odds(1))

    @column(Role.ORACLE, "real", "The conditional average treatment effect, g1 − g0.", low=-1, high=1)
    def cate(self) -> Array:
        return np.asarray(self.g1 - self.g0)

    @column(Role.ORACLE, "flag", "The outcome without treatment.")
    def y0(self) -> Array:
        return np.asarray(self.outcome_noise < self.conversion0)

    @column(Role.ORACLE, "flag", "The outcome with treatment.")
    def y1(self) -> Array:
        return np.asarray(self.outcome_noise < self.conversion1)

    @column(Role.ORACLE, "real", "The standard normal latent U, shared by y and y_pre.")
    def latent_u(self) -> Array:
        return self.draw("latent_u", Normal())

    @classmethod
    def describe(cls, params: CupedParams) -> str:
        effects = "small heterogeneous effects" if params.theta_logit else "no effect"
        covariate = "a pre-period covariate" if params.add_pre else "no pre-period covariate"
        return f"A randomised experiment with a binary outcome, {effects} and {covariate}."

    @classmethod
    def calibrate(cls, population: Population[CupedParams]) -> dict[str, Estimate]:
        """Solve for the σ_noise that gives `pre_target_corr`."""
        if not population.params.add_pre:
            return {}
        target = population.params.pre_target_corr
        conversion = population.sample(lambda block: block.conversion0)
        # Index 0 is pooled over the lattices. The rest are per lattice, and give the standard error.
        conversion_rate = np.array([conversion.mean(), *conversion.mean(axis=1)])
        signal_variance = np.array([conversion.var(), *conversion.var(axis=1)])
        outcome_variance = conversion_rate * (1 - conversion_rate)
        ceiling = np.sqrt(signal_variance / outcome_variance)  # the correlation at σ_noise = 0
        if target > ceiling[0]:
            max_target = math.floor(ceiling[0] * 1e4) / 1e4  # rounded down, so that the printed value is accepted
            raise InputError(
                f"pre_target_corr must be at most {max_target:.4f}, the correlation ceiling for these parameters; "
                f"got {target:g}; lower it, or raise baseline_gain or latent_strength"
            )
        sigma_noise = np.sqrt(np.maximum(signal_variance * (ceiling**2 / target**2 - 1), 0))
        correlation = signal_variance / np.sqrt((signal_variance + sigma_noise[0] ** 2) * outcome_variance)
        constants = {
            "control_conversion": conversion_rate,
            "correlation_ceiling": ceiling,
            "sigma_noise": sigma_noise,
            "control_correlation": correlation,
        }
        return {name: Estimate.from_replicates(values[1:], values[0]) for name, values in constants.items()}

    @classmethod
    def checks(cls, population: Population[CupedParams]) -> list[Check]:
        return build_checks(population)
