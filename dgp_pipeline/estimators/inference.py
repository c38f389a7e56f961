"""Two-sample comparisons and standard errors, which the reference estimators of all designs use."""

import numpy as np

from dgp_pipeline.estimators.protocol import EstimateWithStandardError, FrameData
from dgp_pipeline.model.numerics import Array


def read_arm_mask(data: FrameData, column: str = "d", min_row_count: int = 2) -> Array:
    """Return the mask of rows where `column` is 1. Raise ValueError if either arm has under `min_row_count` rows."""
    mask: Array = data[column] == 1
    selected_count = np.count_nonzero(mask)
    if min(selected_count, len(mask) - selected_count) < min_row_count:
        raise ValueError(
            f"an arm has fewer than {min_row_count} rows: {column} = 1 in {selected_count} of {len(mask)} rows"
        )
    return mask


def compare_means(outcome: Array, treated: Array) -> EstimateWithStandardError:
    """Return the treated rows' mean minus the other rows' mean, with Welch's standard error."""
    treated_outcome = outcome.compress(treated)
    control_outcome = outcome.compress(~treated)
    variance = treated_outcome.var(ddof=1) / len(treated_outcome) + control_outcome.var(ddof=1) / len(control_outcome)
    return float(treated_outcome.mean() - control_outcome.mean()), float(np.sqrt(variance))


def attach_standard_error(estimate: float, influence: Array) -> EstimateWithStandardError:
    """Return `estimate` with its standard error, from the influence function's value for each independent unit."""
    return float(estimate), float(influence.std(ddof=1) / np.sqrt(len(influence)))
