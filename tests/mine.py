"""A minimal user-defined process. Tests also copy this file and replace parts of its text."""

from dgp_pipeline.authoring import Bernoulli, Model, Normal, Role, column, shared, sigmoid


class Mine(Model):
    """A linear outcome with confounded treatment."""

    name = "mine"
    default_rows = 4000

    @column(Role.CONFOUNDER, "real", "Engagement.")
    def x(self):
        return Normal()

    @shared
    def noise(self):
        return self.draw("noise", Normal())

    @column(Role.TREATMENT, "flag", "Treated.")
    def d(self):
        return Bernoulli(sigmoid(0.8 * self.x))

    @column(Role.ORACLE, "real", "The outcome without treatment.")
    def y0(self):
        return 1.5 * self.x + self.noise

    @column(Role.ORACLE, "real", "The outcome with treatment.")
    def y1(self):
        return self.y0 + 2

    @column(Role.ORACLE, "real", "E[y0 | x].")
    def g0(self):
        return 1.5 * self.x

    @column(Role.ORACLE, "real", "E[y1 | x].")
    def g1(self):
        return self.g0 + 2
