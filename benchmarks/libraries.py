"""A valid estimator for each design, computed by another library from the frame as it is generated."""

import warnings

import doubleml as dml
import numpy as np
import statsmodels.formula.api as smf
import tea_tasting as tt
from diff_diff import CallawaySantAnna
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures, SplineTransformer, StandardScaler


def estimate_tea_tasting_cuped(frame):
    """tea-tasting rejects nulls, so a new user's `y_pre` is imputed with the mean."""
    return _run_experiment(frame.fillna({"y_pre": frame["y_pre"].mean()}), tt.Mean("y", "y_pre"))


def estimate_tea_tasting_ratio(frame):
    return _run_experiment(frame, tt.RatioOfMeans("y", "sessions", "y_pre", "sessions_pre"))


def _run_experiment(frame, metric):
    result = tt.Experiment({"metric": metric}, variant="d").analyze(frame)["metric"]
    return {
        "estimate": result.effect_size,
        "ci_lower": result.effect_size_ci_lower,
        "ci_upper": result.effect_size_ci_upper,
        "p_value": result.pvalue,
    }


def estimate_doubleml_apos(frame):
    model = dml.DoubleMLAPOS(_build_doubleml_data(frame), *_build_learners(), treatment_levels=[0, 1, 2], n_folds=3)
    contrast = model.fit().causal_contrast(reference_levels=0)
    return {f"ate_{arm}": (contrast.thetas[arm - 1], contrast.ses[arm - 1]) for arm in (1, 2)}


def estimate_doubleml_iivm(frame):
    regressor, classifier = _build_learners()
    data = _build_doubleml_data(frame, z_cols="z")
    model = dml.DoubleMLIIVM(data, regressor, classifier, classifier, n_folds=3).fit()
    return model.coef[0], model.se[0]


def estimate_doubleml_sensitivity(frame, cf_y, cf_d, rho):
    """Return the lower sensitivity bound if `rho` is negative, else the upper one."""
    model = dml.DoubleMLIRM(_build_doubleml_data(frame), *_build_learners(), n_folds=3).fit()
    bounds = model.sensitivity_analysis(cf_y, cf_d, rho).sensitivity_params
    side = "lower" if rho < 0 else "upper"
    return bounds["theta"][side][0], bounds["se"][side][0]


def _build_doubleml_data(frame, **roles):
    return dml.DoubleMLData(frame, "y", "d", frame.attrs["confounders"], **roles)


def _build_learners():
    """Return a regressor and a classifier."""
    return _add_spline_features(Ridge(1e-3)), _add_spline_features(LogisticRegression(solver="newton-cholesky", C=0.1))


def _add_spline_features(model):
    """Use the log scale and pairwise interactions, because additive splines of the raw columns leave a visible bias."""
    features = make_union(SplineTransformer(n_knots=4), PolynomialFeatures(interaction_only=True, include_bias=False))
    return make_pipeline(FunctionTransformer(np.log1p), StandardScaler(), features, model)


def estimate_statsmodels_clustered(frame):
    fit = smf.ols("y ~ d", frame).fit(cov_type="cluster", cov_kwds={"groups": frame["cluster_id"]})
    return fit.params["d"], fit.bse["d"]


def estimate_diff_diff(frame):
    with warnings.catch_warnings(action="ignore"):
        fit = CallawaySantAnna().fit(frame, outcome="y", unit="user_id", time="period", first_treat="first_treated")
    return fit.overall_att, fit.overall_se
