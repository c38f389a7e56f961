"""Three arms, assigned with probabilities that depend on the covariates.

m_k ∝ exp(α_k + s·w_k)               w = (0, 0.9 b − 0.4 a, 0.7 a − 0.9 b)
g_k = exp(3 + b + 0.4 a + e·τ_k)     τ = (0, 0.10 h, 0.15 − 0.20 tanh 2a)
y_k = g_k·Gamma(shape 2, mean 1)

a, b and h are the activity, purchase and response scores of `Users`.
"""

import numpy as np

from dgp_pipeline.authoring import (
    Array,
    Categorical,
    Check,
    Estimate,
    Gamma,
    Law,
    MultiArm,
    Params,
    Population,
    Role,
    Scenario,
    Term,
    column,
    gamma_noise,
    oracle_vs_outcomes,
    shared,
    tanh,
)
from dgp_pipeline.processes.users import Users, define_effect_scale, define_selection_strength

ARM_SHARES = np.array([0.5, 0.25, 0.25])
GAMMA_SHAPE = 2
MAX_NEWTON_STEPS = 50
NEWTON_TOLERANCE = 1e-8


class ArmsParams(Params):
    selection_strength: float = define_selection_strength()
    effect_scale: float = define_effect_scale()


class ThreeArms(Users[ArmsParams]):
    """Three arms with a skewed outcome and heterogeneous effects."""

    name = "multi_arm"
    design = MultiArm(arms=3)
    defaults = ArmsParams()
    default_rows = 30_000
    scenarios = (
        Scenario("arms_no_effect", "No arm has an effect, so any estimated effect is bias.", {"effect_scale": 0}),
        Scenario("arms_randomised", "An A/B/C test: two comparisons that share a control.", {"selection_strength": 0}),
    )

    @shared
    def selection_scores(self) -> list[Array]:
        """s·w_1 and s·w_2, the log-odds of arms 1 and 2 against arm 0 without their intercepts."""
        activity = self.activity_score
        purchase = self.purchase_score
        strength = self.p.selection_strength
        return [strength * (0.9 * purchase - 0.4 * activity), strength * (0.7 * activity - 0.9 * purchase)]

    @column(Role.TREATMENT, "count", "The arm: 0, 1 or 2.", high=2)
    def d(self) -> Law:
        odds = [np.exp(self.constant(f"alpha_{arm}") + score) for arm, score in enumerate(self.selection_scores, 1)]
        control_probability = 1 / (1 + odds[0] + odds[1])
        return Categorical([control_probability, odds[0] * control_probability, odds[1] * control_probability])

    @shared
    def outcome_noise(self) -> Array:
        """A multiplier with mean 1, shared by all arms."""
        return self.draw("y", Gamma(GAMMA_SHAPE))

    @column(Role.ORACLE, "real", "E[y0 | X].", low=0)
    def g0(self) -> Array:
        return np.asarray(np.exp(3 + self.purchase_score + 0.4 * self.activity_score))

    @column(Role.ORACLE, "real", "E[y1 | X].", low=0)
    def g1(self) -> Array:
        return np.asarray(self.g0 * np.exp(self.p.effect_scale * 0.10 * self.response_score))

    @column(Role.ORACLE, "real", "E[y2 | X].", low=0)
    def g2(self) -> Array:
        return np.asarray(self.g0 * np.exp(self.p.effect_scale * (0.15 - 0.20 * tanh(2 * self.activity_score))))

    @column(Role.ORACLE, "real", "The outcome in arm 0.", low=0)
    def y0(self) -> Array:
        return np.asarray(self.g0 * self.outcome_noise)

    @column(Role.ORACLE, "real", "The outcome in arm 1.", low=0)
    def y1(self) -> Array:
        return np.asarray(self.g1 * self.outcome_noise)

    @column(Role.ORACLE, "real", "The outcome in arm 2.", low=0)
    def y2(self) -> Array:
        return np.asarray(self.g2 * self.outcome_noise)

    @classmethod
    def calibrate(cls, population: Population[ArmsParams]) -> dict[str, Estimate]:
        """Solve for the α_1 and α_2 that give ARM_SHARES, by Newton's method with steps of at most 1."""
        scores = population.sample(lambda block: np.array(block.selection_scores))
        odds = np.exp(scores).transpose(1, 0, 2)  # indexed by arm, lattice and unit
        alphas = np.log(ARM_SHARES[1:] / ARM_SHARES[0])
        for _ in range(MAX_NEWTON_STEPS):
            propensities = odds * np.exp(alphas)[:, None, None]
            propensities /= 1 + propensities.sum(axis=0)
            mean_products = [[(first * second).mean() for first in propensities] for second in propensities]
            jacobian = np.diag(propensities.mean(axis=(1, 2))) - mean_products
            lattice_steps = np.linalg.solve(jacobian, propensities.mean(axis=2) - ARM_SHARES[1:, None])
            step = lattice_steps.mean(axis=1)
            alphas -= step.clip(-1, 1)
            if np.abs(step).max() < NEWTON_TOLERANCE:
                break
        return {f"alpha_{arm}": Estimate.from_replicates(lattice_steps[arm - 1], alphas[arm - 1]) for arm in (1, 2)}

    @classmethod
    def checks(cls, population: Population[ArmsParams]) -> list[Check]:
        def build_term(arm: int) -> Term:
            outcome_column = f"y{arm}"
            mean_column = f"g{arm}"
            return Term(
                f"mean of {outcome_column} / {mean_column}",
                lambda block: (block[outcome_column] / block[mean_column], 1.0),
                gamma_noise(GAMMA_SHAPE),
                [mean_column],
            )

        return [oracle_vs_outcomes(population, [build_term(arm) for arm in range(3)])]

    @classmethod
    def describe(cls, params: ArmsParams) -> str:
        assignment = "by the covariates" if params.selection_strength else "at random"
        effects = "heterogeneous effects" if params.effect_scale else "no effect"
        return f"Three arms, assigned {assignment}, with a skewed outcome and {effects}."
