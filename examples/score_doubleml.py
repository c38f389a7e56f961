"""Score DoubleML's interactive regression model (IRM) on the observational dataset.

python examples/score_doubleml.py [SEEDS ROWS]
"""

import sys

import pandas as pd
from doubleml import DoubleMLData, DoubleMLIRM
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dgp_pipeline import evaluate, reference_estimators


def estimate_with_irm(frame: pd.DataFrame) -> tuple[float, float]:
    data = DoubleMLData(frame, frame.attrs["outcome"], frame.attrs["treatment"], frame.attrs["confounders"])
    outcome = HistGradientBoostingRegressor(loss="poisson", max_iter=50)
    propensity = make_pipeline(StandardScaler(), LogisticRegression())
    model = DoubleMLIRM(data, outcome, propensity, n_folds=3, score="ATTE").fit()
    return model.coef[0], model.se[0]


if __name__ == "__main__":
    seed_count, row_count = map(int, sys.argv[1:] or (20, 100_000))
    estimators = {"doubleml_irm": estimate_with_irm, **reference_estimators("obs_hte_26_rich")}
    result = evaluate(estimators, "obs_hte_26_rich", range(seed_count), "att", n=row_count)
    print(result[["failed", "truth", "bias", "bias_mcse", "rmse", "coverage", "seconds_per_fit"]].to_string())
