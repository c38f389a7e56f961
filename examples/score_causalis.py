"""Score Causalis's CUPED estimator on the randomised dataset.

python examples/score_causalis.py [SEEDS ROWS]
"""

import sys

import pandas as pd
from causalis.data_contracts import CausalData
from causalis.scenarios.cuped import CUPEDModel

from dgp_pipeline import evaluate, reference_estimators


def estimate_with_causalis(frame: pd.DataFrame) -> tuple[float, float]:
    pre = [frame.attrs["pre_period"]]
    data = CausalData(df=frame, outcome=frame.attrs["outcome"], treatment=frame.attrs["treatment"], confounders=pre)
    result = CUPEDModel(use_t=False).fit(data, covariates=pre).estimate(diagnostic_data=False)
    return result.value, (result.ci_upper_absolute - result.ci_lower_absolute) / (2 * 1.959964)


if __name__ == "__main__":
    seed_count, row_count = map(int, sys.argv[1:] or (200, 10_000))
    estimators = {"causalis_cuped": estimate_with_causalis, **reference_estimators("cuped_binary_26")}
    result = evaluate(estimators, "cuped_binary_26", range(seed_count), n=row_count)
    print(result[["failed", "truth", "bias", "bias_mcse", "rmse", "coverage", "seconds_per_fit"]].to_string())
