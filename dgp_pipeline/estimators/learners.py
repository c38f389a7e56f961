"""Small parametric models of outcomes and propensities. A basis has a row for each term and a column for each user."""

import numpy as np

from dgp_pipeline.estimators.protocol import FrameData
from dgp_pipeline.model.numerics import Array, sigmoid

KNOT_QUANTILES = (0.2, 0.5, 0.8)
MAX_NEWTON_STEPS = 25
# Newton's method converges quadratically, so the decrement that would follow is about the square of this.
NEWTON_DECREMENT_TOLERANCE = 1e-4
MIN_PROBABILITY = 1e-6


def invert_gram_matrix(gram: Array) -> Array:
    """Return the pseudo-inverse. It scales the matrix to a unit diagonal, so that the rank is independent of units."""
    norms = np.sqrt(np.where(gram.diagonal() > 1e-9, gram.diagonal(), 1))
    scale = np.outer(norms, norms)
    return np.asarray(np.linalg.pinv(gram / scale, rcond=1e-10, hermitian=True) / scale)


def build_spline_basis(data: FrameData) -> Array:
    """Return an intercept and a centered linear spline of each confounder. A binary confounder gets no knots."""
    basis = [np.ones(len(data.frame))]
    for name in data.attrs["confounders"]:
        values = data[name]
        knots = np.unique(np.quantile(values, KNOT_QUANTILES, method="inverted_cdf"))
        hinges = [np.maximum(values - knot, 0) for knot in knots if values.min() < knot < values.max()]
        basis += [term - term.mean() for term in (values, *hinges)]
    return np.array(basis)


def predict_mean(basis: Array, outcome: Array, training_mask: Array) -> Array:
    """Fit least squares on the users in `training_mask`, and return the prediction for every user."""
    training_basis = basis.compress(training_mask, axis=1)
    term_count, row_count = training_basis.shape
    if row_count <= term_count:
        raise ValueError(f"each arm must have more rows than the model's {term_count} terms; got {row_count}")
    inverse_gram = invert_gram_matrix(training_basis @ training_basis.T)
    coefficients = inverse_gram @ (training_basis @ outcome.compress(training_mask))
    return np.asarray(coefficients @ basis)


def predict_probability(basis: Array, labels: Array, training_mask: Array | None = None) -> Array:
    """Fit a logistic regression on the users in `training_mask` (default: all), and predict for every user."""
    training_basis = basis
    if training_mask is not None:
        training_basis = basis.compress(training_mask, axis=1)
        labels = labels.compress(training_mask)
    if labels.min() == labels.max():
        return np.full(basis.shape[1], float(labels[0]))
    coefficients = _fit_logistic_regression(training_basis, labels)
    return np.asarray(sigmoid(coefficients @ basis).clip(MIN_PROBABILITY, 1 - MIN_PROBABILITY))


def _fit_logistic_regression(basis: Array, labels: Array) -> Array:
    """Return the coefficients, found by Newton's method from the intercept-only model."""
    coefficients = np.zeros(len(basis))
    coefficients[0] = np.log(labels.mean() / (1 - labels.mean()))
    for _ in range(MAX_NEWTON_STEPS):
        probability = sigmoid(coefficients @ basis)
        weighted_basis = basis * np.sqrt(probability * (1 - probability))
        gradient = basis @ (labels - probability)
        step = invert_gram_matrix(weighted_basis @ weighted_basis.T) @ gradient
        coefficients += step
        if step @ gradient < NEWTON_DECREMENT_TOLERANCE:
            break
    return coefficients
