"""The user population that most processes share: eleven confounders, and three scores computed from them."""

import math

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Bernoulli,
    Copula,
    Law,
    LogNormal,
    Model,
    NegativeBinomial,
    Normal,
    Params,
    Poisson,
    Role,
    column,
    ln1p,
    param,
    shared,
    sigmoid,
    tanh,
    tanh_ln,
)

TENURE_DISTRIBUTION = LogNormal(math.log(24), 0.6, cap=120)


class Users[P: Params](Model[P]):
    """Six confounders from a Gaussian copula, and five that are drawn conditionally on them."""

    axes = (
        *("tenure_months", "avg_sessions_week", "spend_last_month", "age_years", "income_monthly", "urban_resident"),
        *("premium_user", "prior_purchases_12m", "support_tickets_90d", "mobile_user", "referred_user"),
    )
    copula = Copula(
        ["tenure_months", "avg_sessions_week", "spend_last_month", "age_years", "income_monthly", "urban_resident"],
        {
            ("tenure_months", "avg_sessions_week"): 0.20,
            ("tenure_months", "spend_last_month"): 0.20,
            ("tenure_months", "age_years"): 0.30,
            ("tenure_months", "income_monthly"): 0.20,
            ("avg_sessions_week", "spend_last_month"): 0.45,
            ("avg_sessions_week", "age_years"): -0.20,
            ("avg_sessions_week", "income_monthly"): 0.30,
            ("avg_sessions_week", "urban_resident"): 0.10,
            ("spend_last_month", "age_years"): -0.10,
            ("spend_last_month", "income_monthly"): 0.40,
            ("spend_last_month", "urban_resident"): 0.10,
            ("age_years", "income_monthly"): 0.20,
            ("age_years", "urban_resident"): -0.10,
            ("income_monthly", "urban_resident"): 0.10,
        },
    )

    @column(Role.CONFOUNDER, "real", "Months since sign-up.", low=0, high=120)
    def tenure_months(self) -> Law:
        return TENURE_DISTRIBUTION

    @column(Role.CONFOUNDER, "count", "Sessions in an average week.", high=40)
    def avg_sessions_week(self) -> Law:
        return NegativeBinomial(mean=5, dispersion=0.5, cap=40)

    @column(Role.CONFOUNDER, "real", "Spend in the month before treatment.", low=0, high=500)
    def spend_last_month(self) -> Law:
        return LogNormal(math.log(60), 0.9, cap=500)

    @column(Role.CONFOUNDER, "real", "Age in years.", low=18, high=80)
    def age_years(self) -> Law:
        return Normal(36, 12, low=18, high=80)

    @column(Role.CONFOUNDER, "real", "Monthly income.", low=0, high=20_000)
    def income_monthly(self) -> Law:
        return LogNormal(math.log(4000), 0.5, cap=20_000)

    @column(Role.CONFOUNDER, "flag", "1 if the user lives in a city.")
    def urban_resident(self) -> Law:
        return Bernoulli(0.60)

    @column(Role.CONFOUNDER, "flag", "1 if the user has the premium plan.", derived=True)
    def premium_user(self) -> Law:
        score = 0.7 * self.ln_sessions + 0.45 * self.ln_spend + 0.35 * self.ln_income + 0.015 * self.tenure_months
        return Bernoulli(sigmoid(-5.0 + score))

    @column(Role.CONFOUNDER, "flag", "1 if the user mostly uses a mobile device.", derived=True)
    def mobile_user(self) -> Law:
        return Bernoulli(
            sigmoid(1.5 - 0.03 * (self.age_years - 35) + 0.30 * self.urban_resident + 0.25 * self.ln_sessions)
        )

    @column(Role.CONFOUNDER, "flag", "1 if another user referred them.", derived=True)
    def referred_user(self) -> Law:
        score = -0.02 * (self.tenure_months - 12) + 0.45 * self.mobile_user + 0.20 * self.urban_resident
        return Bernoulli(sigmoid(-1.2 + score))

    @column(Role.CONFOUNDER, "count", "Purchases in the last 12 months.", derived=True)
    def prior_purchases_12m(self) -> Law:
        return Poisson(
            np.clip(1.0 + 0.55 * self.ln_sessions + 0.45 * self.ln_spend + 0.25 * self.premium_user, 0.1, 30)
        )

    @column(Role.CONFOUNDER, "count", "Support tickets in the last 90 days.", derived=True)
    def support_tickets_90d(self) -> Law:
        rate = 0.6 + 0.25 * self.ln_sessions + 0.30 * (1 - self.premium_user) + 0.15 * self.tanh_age_45
        return Poisson(np.clip(rate, 0.05, 10))

    @shared
    def ln_sessions(self) -> Array:
        return ln1p(self.avg_sessions_week)

    @shared
    def ln_spend(self) -> Array:
        return ln1p(self.spend_last_month)

    @shared
    def ln_income(self) -> Array:
        return ln1p(self.income_monthly)

    @shared
    def ln_purchases(self) -> Array:
        return ln1p(self.prior_purchases_12m)

    @shared
    def centered_ln_sessions(self) -> Array:
        """S = ln((1 + sessions) / 6)."""
        return self.ln_sessions - math.log(6)

    @shared
    def centered_ln_income(self) -> Array:
        """I = ln((1 + income) / 4001)."""
        return self.ln_income - math.log(4001)

    @shared
    def tanh_sessions(self) -> Array:
        """tanh S."""
        return tanh_ln((1 + self.avg_sessions_week) / 6)

    @shared
    def tanh_spend(self) -> Array:
        """tanh P, where P is centred log spend."""
        return tanh_ln((1 + self.spend_last_month) / 61)

    @shared
    def tanh_tickets(self) -> Array:
        """tanh K, where K is the centred log count of support tickets."""
        return tanh_ln((1 + self.support_tickets_90d) / 2.5)

    @shared
    def tanh_age_40(self) -> Array:
        """A smooth step from −1 to 1, centred at age 40."""
        return tanh((self.age_years - 40) / 15)

    @shared
    def tanh_age_45(self) -> Array:
        """A smooth step from −1 to 1, centred at age 45."""
        return tanh((self.age_years - 45) / 12)

    @shared
    def activity_score(self) -> Array:
        """a, which increases with the user's activity."""
        return np.asarray(
            (0.55 + 0.20 * self.mobile_user) * self.centered_ln_sessions
            + 0.25 * self.tanh_spend
            + 0.15 * self.premium_user
        )

    @shared
    def purchase_score(self) -> Array:
        """b, which increases with the user's tendency to purchase."""
        return np.asarray(
            0.50 * self.tanh_spend
            + 0.40 * self.premium_user
            + 0.25 * tanh(self.tenure_months / 24 - 1)
            - 0.30 * self.tanh_tickets
            + 0.20 * self.urban_resident * tanh(self.centered_ln_income / 1.5)
        )

    @shared
    def response_score(self) -> Array:
        """h, the user's response to treatment. It is negative for 8% of users, whom treatment harms."""
        return np.asarray(0.9 + 0.8 * self.tanh_sessions - 0.8 * self.tanh_age_40 + 0.3 * self.referred_user)

    @shared
    def baseline_outcome(self) -> Array:
        """μ, the mean untreated outcome in the processes with an additive outcome."""
        return np.asarray(20 + 8 * self.purchase_score + 4 * self.activity_score)


def define_effect_scale() -> float:
    """Return the declaration of the `effect_scale` parameter, which several processes share."""
    return param(1.0, "e, the multiplier of the treatment effect. 0 means no effect.", -10, 10)


def define_selection_strength() -> float:
    """Return the declaration of the `selection_strength` parameter, which several processes share."""
    return param(1.0, "s, the weight of the confounders in treatment assignment. 0 randomises treatment.", 0, 5)
