"""An A/B test on revenue, with ratio metrics and a pre-period.

sessions(d) = 1 + Poisson(λ_d·U)          λ_d = exp(1.3 + a)·(1 + d·session_lift)
orders(d)   = Poisson(q_d·sessions(d))    q_d = order_rate·exp(0.8 b − 0.3 a + d·δ·h)
y(d)        = orders(d)·basket            basket = 30·exp(0.5 b + s(W + ε)/√2 − s²/2)

a, b and h are the activity, purchase and response scores of `Users`. A basket is the value of one order.
"""

import math
from typing import NamedTuple

import numpy as np

from dgp_pipeline.authoring import (
    BERNOULLI,
    Array,
    Bernoulli,
    Check,
    Estimate,
    Gamma,
    Law,
    Normal,
    Params,
    Poisson,
    Population,
    RatioMetrics,
    Role,
    Scenario,
    Term,
    column,
    follows,
    param,
    shared,
    within_bins,
)
from dgp_pipeline.model.process import Block
from dgp_pipeline.processes.users import TENURE_DISTRIBUTION, Users

MAX_NEWTON_STEPS = 50
NEWTON_TOLERANCE = 1e-8


class PrePeriodCounts(NamedTuple):
    sessions: Array
    orders: Array


class RevenueParams(Params):
    treatment_rate: float = param(0.5, "The probability of treatment.", 0.001, 0.999)
    lift: float = param(0.05, "The relative effect on revenue, E[y1] / E[y0] − 1.", -0.3, 1)
    session_lift: float = param(0.0, "The relative effect on the rate of sessions.", -0.5, 0.5)
    order_rate: float = param(0.15, "The mean orders per session of a user whose scores a and b are 0.", 0.001, 0.5)
    basket_spread: float = param(
        0.6, "s, the standard deviation of the log order value given X. Higher means heavier tails.", 0, 2
    )
    new_user_share: float = param(
        0.0, "The share of users with no pre-period data. They have the shortest tenures.", 0, 0.9
    )


class AbRevenue(Users[RevenueParams]):
    """An A/B test on revenue, with sessions, orders and a pre-period."""

    name = "ab_revenue"
    design = RatioMetrics()
    defaults = RevenueParams()
    default_rows = 20_000
    scenarios = (
        Scenario("revenue_no_effect", "An A/A test on a skewed metric.", {"lift": 0}),
        Scenario("revenue_harm", "A small negative effect, which is hard to detect.", {"lift": -0.02}),
        Scenario(
            "revenue_rare_orders", "Orders are rare, so revenue is 0 for almost all users.", {"order_rate": 0.004}
        ),
        Scenario("revenue_whales", "Heavy-tailed revenue: a few users have very large orders.", {"basket_spread": 1.5}),
        Scenario("revenue_new_users", "30% of users have no pre-period data.", {"new_user_share": 0.3}),
        Scenario("revenue_more_sessions", "Revenue rises while revenue per session falls.", {"session_lift": 0.15}),
    )

    @column(Role.ORACLE, "real", "U, the user's latent multiplier of the session rate, in both periods.", low=0)
    def latent_u(self) -> Law:
        return Gamma(2)

    @column(Role.ORACLE, "real", "W, the user's latent component of the log order value, in both periods.")
    def latent_w(self) -> Law:
        return Normal()

    @shared
    def session_rates(self) -> list[Array]:
        """λ_0 and λ_1, the mean number of sessions after the first in each arm, given X."""
        rate = np.exp(1.3 + self.activity_score)
        return [rate, rate * (1 + self.p.session_lift)]

    @shared
    def order_rate0(self) -> Array:
        """q_0, the mean orders per session without treatment."""
        return np.asarray(self.p.order_rate * np.exp(0.8 * self.purchase_score - 0.3 * self.activity_score))

    @shared
    def order_rate1(self) -> Array:
        """q_1, the mean orders per session with treatment."""
        return np.asarray(self.order_rate0 * np.exp(self.constant("delta") * self.response_score))

    @shared
    def mean_basket(self) -> Array:
        return np.asarray(30 * np.exp(0.5 * self.purchase_score))

    def draw_basket(self, stream_name: str) -> Array:
        """Draw each user's order value for one period."""
        sigma = self.p.basket_spread
        noise = self.draw(stream_name, Normal())
        log_multiplier = sigma / math.sqrt(2) * (self.latent_w + noise) - sigma * sigma / 2
        return np.asarray(self.mean_basket * np.exp(log_multiplier))

    @shared
    def basket(self) -> Array:
        """The value of each of the user's orders, in both arms."""
        return self.draw_basket("basket")

    @shared
    def session_noise(self) -> Array:
        """The uniform draw that both arms invert to get their session counts."""
        return self.uniform("sessions")

    @shared
    def order_noise(self) -> Array:
        """The uniform draw that both arms invert to get their order counts."""
        return self.uniform("orders")

    def compute_session_count(self, arm: int) -> Array:
        extra_sessions = _build_extra_sessions_distribution(self, arm).quantile(self.session_noise)
        return np.add(extra_sessions, 1, dtype=np.int32)

    @column(Role.TREATMENT, "flag", "1 if treated.")
    def d(self) -> Law:
        return Bernoulli(self.p.treatment_rate)

    @column(Role.ORACLE, "count", "Sessions without treatment.")
    def sessions0(self) -> Array:
        return self.compute_session_count(0)

    @column(Role.ORACLE, "count", "Sessions with treatment.")
    def sessions1(self) -> Array:
        if not self.p.session_lift:
            return self.sessions0
        return self.compute_session_count(1)

    @column(Role.ORACLE, "count", "Orders without treatment.")
    def orders0(self) -> Array:
        return Poisson(self.order_rate0 * self.sessions0).quantile(self.order_noise)

    @column(Role.ORACLE, "count", "Orders with treatment.")
    def orders1(self) -> Array:
        return Poisson(self.order_rate1 * self.sessions1).quantile(self.order_noise)

    @column(Role.ORACLE, "real", "Revenue without treatment.", low=0)
    def y0(self) -> Array:
        return np.asarray(self.orders0 * self.basket)

    @column(Role.ORACLE, "real", "Revenue with treatment.", low=0)
    def y1(self) -> Array:
        return np.asarray(self.orders1 * self.basket)

    @column(Role.ORACLE, "real", "E[y0 | X].", low=0)
    def g0(self) -> Array:
        return np.asarray(self.order_rate0 * self.mean_sessions0 * self.mean_basket)

    @column(Role.ORACLE, "real", "E[y1 | X].", low=0)
    def g1(self) -> Array:
        return np.asarray(self.order_rate1 * self.mean_sessions1 * self.mean_basket)

    @shared
    def mean_sessions0(self) -> Array:
        return 1 + self.session_rates[0]

    @shared
    def mean_sessions1(self) -> Array:
        return 1 + self.session_rates[1]

    @shared
    def conversion0(self) -> Array:
        """P(orders0 > 0 | X)."""
        return _compute_conversion_probability(self.order_rate0, self.session_rates[0])

    @shared
    def conversion1(self) -> Array:
        """P(orders1 > 0 | X)."""
        return _compute_conversion_probability(self.order_rate1, self.session_rates[1])

    @shared
    def pre_period_counts(self) -> PrePeriodCounts:
        """The sessions and orders in the pre-period, before new users are masked."""
        sessions = 1 + self.draw("sessions_pre", _build_extra_sessions_distribution(self, 0))
        orders = self.draw("orders_pre", Poisson(self.order_rate0 * sessions))
        return PrePeriodCounts(sessions, orders)

    def apply_new_user_mask(self, values: Array) -> Array:
        """Return `values` with NaN for the `new_user_share` of users with the shortest tenure."""
        if not self.p.new_user_share:
            return values
        max_new_user_tenure = TENURE_DISTRIBUTION.quantile(np.array(self.p.new_user_share))
        return np.where(self.tenure_months <= max_new_user_tenure, np.nan, values)

    @column(Role.PRE_PERIOD, "real", "Revenue in the pre-period; null for a new user.", low=0, nullable=True)
    def y_pre(self) -> Array:
        return self.apply_new_user_mask(self.pre_period_counts.orders * self.draw_basket("basket_pre"))

    @column(Role.PRE_PERIOD, "real", "Sessions in the pre-period; null for a new user.", low=1, nullable=True)
    def sessions_pre(self) -> Array:
        return self.apply_new_user_mask(self.pre_period_counts.sessions)

    @column(Role.PRE_PERIOD, "real", "Orders in the pre-period; null for a new user.", low=0, nullable=True)
    def orders_pre(self) -> Array:
        return self.apply_new_user_mask(self.pre_period_counts.orders)

    @classmethod
    def calibrate(cls, population: Population[RevenueParams]) -> dict[str, Estimate]:
        """Solve for the δ that gives `lift`.

        The log of E[y1] / E[y0] is convex and increasing in δ, so Newton's method needs no safeguard.
        """
        params = population.params
        if not (params.lift or params.session_lift):
            return {"delta": Estimate(0.0, 0.0)}

        def compute_terms(block: Block) -> Array:
            g1_at_zero_delta = block.g0 / block.mean_sessions0 * block.mean_sessions1
            return np.array([block.g0, g1_at_zero_delta, block.response_score])

        g0, g1_at_zero_delta, response_score = population.sample(compute_terms).transpose(1, 0, 2)
        delta = 0.0
        for _ in range(MAX_NEWTON_STEPS):
            g1 = g1_at_zero_delta * np.exp(delta * response_score)
            derivative = (g1 * response_score).mean() / g1.mean()
            step = math.log(g1.mean() / g0.mean() / (1 + params.lift)) / derivative
            delta -= step
            if abs(step) < NEWTON_TOLERANCE:
                break
        lattice_log_ratios = np.log(g1.mean(axis=1) / g0.mean(axis=1))
        return {"delta": Estimate.from_replicates(lattice_log_ratios / derivative, delta)}

    @classmethod
    def checks(cls, population: Population[RevenueParams]) -> list[Check]:
        return [_build_counts_check(population), _build_balance_check(population)]


def _build_extra_sessions_distribution(block: Block, arm: int) -> Poisson:
    """Return the distribution of the number of sessions after the first, given X and U."""
    return Poisson(block.session_rates[arm] * block.latent_u)


def _compute_conversion_probability(order_rate: Array, session_rate: Array) -> Array:
    """Return P(orders > 0 | X), with U integrated out."""
    no_order_probability = np.exp(-order_rate)  # in one session
    return np.asarray(1 - no_order_probability / (1 + session_rate * (1 - no_order_probability) / 2) ** 2)


def _build_counts_check(population: Population[RevenueParams]) -> Check:
    def build_terms(arm: int) -> list[Term]:
        sessions_column = f"sessions{arm}"
        session_terms = follows(
            population,
            sessions_column,
            lambda block: _build_extra_sessions_distribution(block, arm),
            ["latent_u", "avg_sessions_week", "d"],
            lambda block: block[sessions_column] - 1,
        )
        order_terms = follows(
            population,
            f"orders{arm}",
            lambda block: Poisson(block[f"order_rate{arm}"] * block[sessions_column]),
            [sessions_column, "d"],
        )
        return session_terms + order_terms

    description = "Sessions and orders follow their Poisson distributions in both arms."
    return within_bins(population, "oracle", "counts", description, build_terms(0) + build_terms(1))


def _build_balance_check(population: Population[RevenueParams]) -> Check:
    pre_period_columns = population.named(Role.PRE_PERIOD)
    terms = [
        Term("share of null y_pre", lambda block: (np.isnan(block.y_pre), block.p.new_user_share), BERNOULLI, ["d"]),
        Term("mean of d", lambda block: (block.d, block.p.treatment_rate), BERNOULLI, pre_period_columns),
    ]
    description = "The pre-period columns are balanced between the arms, and their share of nulls is new_user_share."
    return within_bins(population, "y_pre", "balance", description, terms)
