"""The structural checks of what covariates reveal: all that treatment depends on, and nothing from after it."""

import numpy as np
import pytest
from bare import Bare
from faults import find_failed_checks, replace_equations
from mine import Mine

from dgp_pipeline import generate
from dgp_pipeline.authoring import Bernoulli, Categorical, LogNormal, Normal, Role, column, shared, sigmoid
from dgp_pipeline.checks.structural import run_structural_checks
from dgp_pipeline.config import resolve_dataset

# Equations for a covariate from which the confounder z cannot be recovered.
PROXY_EQUATIONS = {
    "added_noise": lambda block: np.exp(block.z + block.draw("error", Normal())),
    "drawn_from_distribution": lambda block: LogNormal(block.z, 1),
    "clipped": lambda block: np.maximum(block.z, 0),
    "thresholded": lambda block: 1.0 * (block.z > 0),
}


class WithSegments(Mine):
    @shared
    def segment(self):
        return self.draw("segment", Categorical([0.5, 0.3, 0.2]))

    @column(Role.CONFOUNDER, "flag", "1 in the second segment.")
    def second(self):
        return self.segment == 1

    @column(Role.CONFOUNDER, "flag", "1 in the third segment.")
    def third(self):
        return self.segment == 2

    @column(Role.TREATMENT, "flag", "Treated.")
    def d(self):
        return Bernoulli(sigmoid(self.x + 0.5 * self.segment))


@pytest.mark.parametrize("proxy", PROXY_EQUATIONS)
def test_partially_observed_confounder_fails_certification(proxy):
    process = replace_equations(Bare, x=PROXY_EQUATIONS[proxy])
    with pytest.raises(ValueError, match=r"given_covariates \(values of m .*look at Faulty\.d"):
        generate(process)


def test_confounder_identified_by_its_indicators_passes_certification():
    assert not find_failed_checks(WithSegments)


def test_confounder_with_a_missing_indicator_fails_certification():
    process = replace_equations(WithSegments, third=lambda block: block.segment == 1)
    assert find_failed_checks(process) == {"given_covariates"}


@pytest.mark.parametrize("leaked_column", ["y1", "y0", "y", "d"])
@pytest.mark.parametrize("role", [Role.PRE_PERIOD, Role.CONFOUNDER])
def test_pre_treatment_column_cannot_read_a_post_treatment_column(role, leaked_column):
    class Leaky(Mine):
        @column(role, "real", "Declared as measured before treatment.")
        def before(self):
            return self[leaked_column] + self.draw("error", Normal())

    results = run_structural_checks(resolve_dataset(Leaky).population, "calibration", [])
    assert [result.name for result in results if result.failed] == ["order_of_time"]
