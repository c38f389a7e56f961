"""A user-defined process with parameters, and without the optional conditional means."""

import numpy as np

from dgp_pipeline.authoring import Bernoulli, Model, Normal, Params, Role, column, param, shared, sigmoid


class BareParams(Params):
    shape: str = param("linear", "The effect's form.", choices=["linear", "step"])
    steps: int = param(2, "The number of steps.", 1, 9)
    size: float = param(1, "The effect of one step.", 0, 5)


class Bare(Model[BareParams]):
    """A covariate that is a function of a shared draw, and potential outcomes with independent noise."""

    name = "bare"
    defaults = BareParams()

    @shared
    def z(self):
        return self.draw("z", Normal())

    @column(Role.CONFOUNDER, "real", "A covariate.")
    def x(self):
        return np.exp(self.z)

    @column(Role.TREATMENT, "flag", "Treated.")
    def d(self):
        return Bernoulli(sigmoid(self.z))

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self):
        return Normal(self.z, 1 + self.x)

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self):
        step_count = self.p.steps if self.p.shape == "step" else 1
        return Normal(self.z + self.p.size * step_count)
