"""Three learners of the average effect, over three sizes and three scenarios. Stop it at any time: it resumes.

python examples/compare_learners.py [SEEDS SMALLEST_SIZE]
"""

import sys

from doubleml import DoubleMLData, DoubleMLIRM
from econml.dml import LinearDML
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dgp_pipeline import study

BOOSTING = {"loss": "poisson", "max_iter": 60, "max_depth": 4, "random_state": 0}


def create_propensity_model():
    return make_pipeline(StandardScaler(), LogisticRegression())


def estimate_with_irm(frame):
    data = DoubleMLData(frame, "y", "d", frame.attrs["confounders"])
    model = DoubleMLIRM(data, HistGradientBoostingRegressor(**BOOSTING), create_propensity_model(), n_folds=3).fit()
    return model.coef[0], model.se[0]


def estimate_with_linear_dml(frame):
    x = frame[frame.attrs["confounders"]]
    outcome = HistGradientBoostingRegressor(**BOOSTING)
    model = LinearDML(model_y=outcome, model_t=create_propensity_model(), discrete_treatment=True, random_state=0)
    inference = model.fit(frame["y"], frame["d"], X=x).ate_inference(x)
    return {"estimate": inference.mean_point, "std_error": inference.stderr_mean}


def estimate_with_t_learner(frame):
    """It has no standard error, so its coverage is left empty."""
    x = frame[frame.attrs["confounders"]]
    control, treated = (
        HistGradientBoostingRegressor(**BOOSTING).fit(x[frame["d"] == arm], frame["y"][frame["d"] == arm])
        for arm in (0, 1)
    )
    return (treated.predict(x) - control.predict(x)).mean()


if __name__ == "__main__":
    seed_count, min_row_count = map(int, sys.argv[1:] or (100, 5_000))
    result = study(
        {
            "doubleml_irm": estimate_with_irm,
            "econml_dml": estimate_with_linear_dml,
            "t_learner": estimate_with_t_learner,
        },
        ["obs_hte_26_rich", "obs_no_effect", "obs_poor_overlap"],
        grid={"n": [min_row_count, 2 * min_row_count, 4 * min_row_count]},
        seeds=range(seed_count),
        cache="fits",
        workers=2,
    )
    print(result)
    result.report("learners.html")
