"""Reference estimators for a staggered rollout, on a balanced panel of users and periods."""

from collections.abc import Sequence

import numpy as np

from dgp_pipeline.estimators.inference import attach_standard_error
from dgp_pipeline.estimators.learners import invert_gram_matrix
from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData, ReferenceEstimator
from dgp_pipeline.model.estimand_tables import CellAverage, build_cell_table
from dgp_pipeline.model.numerics import Array


def estimate_two_way_fixed_effects(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Regress `y` on `d` with user and period fixed effects, and cluster the standard error by user.

    This is biased, because early adopters serve as controls for late ones while their own effects still grow.
    """
    outcome, treatment = map(_remove_fixed_effects, _read_panels(data, "y", "d"))
    treatment_variation = (treatment * treatment).sum(axis=1).mean()
    slope = (treatment * outcome).sum(axis=1).mean() / treatment_variation
    residuals = outcome - slope * treatment
    return attach_standard_error(slope, (treatment * residuals).sum(axis=1) / treatment_variation)


def _remove_fixed_effects(panel: Array) -> Array:
    return np.asarray(panel - panel.mean(axis=0) - panel.mean(axis=1, keepdims=True) + panel.mean())


def estimate_callaway_santanna(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Compare each cohort with the never treated. Valid if trends are parallel."""
    return _aggregate_cell_effects(data, estimand, [])


def estimate_callaway_santanna_adjusted(data: FrameData, estimand: str) -> EstimateWithStandardError:
    """Compare each cohort with the never treated. Valid if trends are parallel given the confounders."""
    return _aggregate_cell_effects(data, estimand, data.attrs["confounders"])


def _aggregate_cell_effects(data: FrameData, estimand: str, covariates: Sequence[str]) -> EstimateWithStandardError:
    """Average the difference-in-differences estimates of the estimand's cells, weighted by cohort size.

    Each is the cohort's change since its last untreated period, minus the change predicted from the never treated.
    """
    outcome, first_treated, *covariate_panels = data.compute_once(_read_panels, "y", "first_treated", *covariates)
    user_count = len(outcome)
    user_cohorts = first_treated[:, 0]
    never_treated = user_cohorts == 0
    regressors = np.array([np.ones(user_count), *(panel[:, 0] - panel[:, 0].mean() for panel in covariate_panels)])

    cell_table = data.compute_once(_build_observed_cell_table)
    if estimand not in cell_table or not cell_table[estimand].cells:
        raise ValueError(f"the estimand {estimand!r} needs at least 1 user in its cohorts and periods; got 0")
    if never_treated.sum() <= len(regressors):
        raise ValueError(
            f"the frame must have at least {len(regressors) + 1} users with first_treated = 0; "
            f"got {never_treated.sum()}"
        )

    # This matrix maps a value for each user to its least-squares coefficients among the never treated.
    control_regressors = regressors * never_treated
    least_squares = invert_gram_matrix(control_regressors @ regressors.T) @ control_regressors
    effect_sums, control_influence, cell_counts = np.zeros((3, user_count))
    for cohort, period in cell_table[estimand].cells:
        in_cohort = user_cohorts == cohort
        change = outcome[:, period - 1] - outcome[:, cohort - 2]  # period p is at index p − 1
        residuals = change - least_squares @ change @ regressors
        effect_sums += in_cohort * residuals
        control_influence += residuals * (regressors @ in_cohort @ least_squares)
        cell_counts += in_cohort
    estimate = effect_sums.sum() / cell_counts.sum()
    influence = (effect_sums - estimate * cell_counts - control_influence) / cell_counts.mean()
    return attach_standard_error(estimate, influence)


def _build_observed_cell_table(data: FrameData) -> dict[str, CellAverage]:
    """Return the estimands that the frame's cohorts and periods define."""
    cohorts = np.unique(data["first_treated"][data["period"] == 1])
    return build_cell_table([int(cohort) for cohort in cohorts if cohort != 0], int(data["period"].max()))


def _read_panels(data: FrameData, *names: str) -> list[Array]:
    """Return each named column as an array of shape (user_count, period_count)."""
    order = np.lexsort([data["period"], data["user_id"]])
    period_count = int(data["period"].max())
    return [data[name][order].reshape(-1, period_count) for name in names]


_CELL_ESTIMANDS = ("att", "att_event_*", "att_g*")
TWO_WAY_FIXED_EFFECTS = ReferenceEstimator("two_way_fixed_effects", estimate_two_way_fixed_effects, ("att",))
CALLAWAY_SANTANNA = ReferenceEstimator("callaway_santanna", estimate_callaway_santanna, _CELL_ESTIMANDS)
CALLAWAY_SANTANNA_ADJUSTED = ReferenceEstimator(
    "callaway_santanna_adjusted", estimate_callaway_santanna_adjusted, _CELL_ESTIMANDS
)
