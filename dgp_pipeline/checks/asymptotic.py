"""The certificate's statistical checks of outcomes whose distribution is not declared.

Their tolerances use the sample variance. That is too small when a few large values dominate a mean and the sample
happens to contain none. Each tolerance therefore also allows for log(2 / alpha) unobserved events, each as large as
the values that make up the outcome's variance: the "event size".
"""

import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dgp_pipeline.checks.assumptions import ConditionalMean
from dgp_pipeline.checks.binning import Bins, add_elementwise
from dgp_pipeline.checks.check import Check, Comparisons
from dgp_pipeline.model.columns import COVARIATE_ROLES
from dgp_pipeline.model.estimands import Estimand, average_per_unit, compute_gradient
from dgp_pipeline.model.evaluation import evaluate_equation, get_state
from dgp_pipeline.model.lineage import trace_equation
from dgp_pipeline.model.numerics import Array, Value
from dgp_pipeline.model.population import Population
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.tail_bounds import ROUNDING

MAX_LABEL_COLUMNS = 4  # of those that an estimand's terms read, how many its label names


def build_conditional_means_check(population: Population, table: str, means: Sequence[ConditionalMean]) -> Check:
    """Build the check that each assumption's residual has mean 0, within bins of each covariate and of the mean."""
    residuals = [_Residual(population, assumption) for assumption in means]
    labels = [label for residual in residuals for label in residual.labels]
    subjects = {label: residual.assumption.residual_names for residual in residuals for label in residual.labels}

    def measure_block(block: Block) -> list[Array]:
        """Return two arrays for each residual: its sums by bin, and its moments."""
        statistics = []
        for residual in residuals:
            values = residual.compute_values(block)
            statistics.append(residual.bins.sum_by_bin(block, values, values * values))
            statistics.append(_sum_moments(values.ravel()))
        return statistics

    def compare_means(totals: list[Array], alpha: float) -> Comparisons:
        group_means = []
        tolerances = []
        for residual, (bin_sums, moments) in zip(residuals, itertools.batched(totals, 2, strict=True), strict=True):
            row_count, value_sum, square_sum = residual.bins.sum_by_group(bin_sums)
            event_size = max(residual.event_size, _estimate_event_size_from_moments(moments))
            bound = _compute_sum_bound(square_sum, event_size, alpha / len(labels))
            group_means.append(value_sum / row_count)
            tolerances.append(np.where(row_count > 0, bound / row_count + residual.rounding_error, np.inf))
        return Comparisons(labels, np.concatenate(group_means), 0.0, np.concatenate(tolerances))

    description = "Each conditional mean is the mean of its outcome, within bins of each covariate and of itself."
    return Check(
        table, "conditional_means", description, measure_block, compare_means, add_elementwise, subjects=subjects
    )


class _Residual:
    """The weighted difference between an outcome and its stated conditional mean, and the bins to test it in."""

    def __init__(self, population: Population, assumption: ConditionalMean) -> None:
        sample = population.reference_sample
        self.assumption = assumption
        self._aggregate = population.design.aggregate_by_assignment_unit
        magnitudes = np.abs(sample[assumption.mean])
        self._weight_threshold = magnitudes.mean() + magnitudes.std() + 1e-300

        features = [*population.named(*COVARIATE_ROLES), assumption.mean]
        self.bins = Bins(population, features, self.compute_values(sample).shape[1:])
        self.labels = [f"{assumption.label}, {group}" for group in self.bins.group_labels]

        outcome = sample[assumption.outcome]
        # A rare flag may be 0 throughout the reference sample, but an event of an integer outcome is at least 1.
        min_event_size = 0.0 if outcome.dtype.kind == "f" else 1.0
        weighted_outcome = self._aggregate(outcome * self._compute_weights(sample))
        self.event_size = max(min_event_size, _estimate_event_size(weighted_outcome))
        self.rounding_error = ROUNDING * (1 + np.abs(outcome).mean())

    def compute_values(self, block: Block) -> Array:
        outcome = block[self.assumption.outcome].astype(float)
        if self.assumption.baseline:
            outcome = outcome - block[self.assumption.baseline]
        return self._aggregate((outcome - block[self.assumption.mean]) * self._compute_weights(block))

    def _compute_weights(self, block: Block) -> Array:
        """Return weights below 1 for rows with a very large mean, which would otherwise dominate the tolerance."""
        magnitudes = np.abs(block[self.assumption.mean])
        return np.asarray(self._weight_threshold / np.maximum(magnitudes, self._weight_threshold))


def build_estimand_check(population: Population, table: str, estimand: Estimand) -> Check:
    """Build the check of an estimand's true value against the potential outcomes.

    It compares the realised terms with their conditional expectations, and those with their population integral. Each
    step has far less noise than one direct comparison. Both use the estimand's linearisation at the population means.
    """
    sample = population.reference_sample
    truth = population.effects[estimand.name]
    term_means = population.expected_means[estimand.name].mean(axis=1)
    gradient = compute_gradient(estimand.of_means, term_means)

    def linearize_terms(block: Block, terms: Sequence[Value]) -> Array:
        if len(terms) != len(gradient):
            raise ValueError(
                f"the estimand {estimand.name} must have as many terms as expected terms ({len(gradient)}); "
                f"got {len(terms)}"
            )
        unit_count = get_state(block).source.size
        products = (slope * average_per_unit(term, unit_count) for slope, term in zip(gradient, terms, strict=True))
        return np.asarray(sum(products))

    def estimate_largest_event(terms: Sequence[Value]) -> float:
        unit_count = get_state(sample).source.size
        event_sizes = [_estimate_event_size(average_per_unit(term, unit_count)) for term in terms]
        return float(np.max(np.abs(gradient) * event_sizes))

    realised_terms = evaluate_equation(sample, estimand.name, estimand.terms)
    declared_event_size = np.abs(gradient).max() * population.process.largest_outcome(population.params)
    min_event_sizes = [
        max(estimate_largest_event(realised_terms), declared_event_size),
        estimate_largest_event(estimand.compute_expected_terms(sample)),
    ]
    rounding_error = ROUNDING * (1 + np.abs(gradient) @ [np.abs(term).mean() for term in realised_terms])
    subjects = _build_estimand_labels(population, estimand)

    def measure_block(block: Block) -> Array:
        expected = linearize_terms(block, estimand.compute_expected_terms(block))
        realised = linearize_terms(block, estimand.terms(block))
        return np.array([_sum_moments(realised - expected), _sum_moments(expected - gradient @ term_means)])

    def compare_steps(moments: Array, alpha: float) -> Comparisons:
        unit_count, sums, square_sums, _ = moments.T
        event_sizes = np.maximum(min_event_sizes, [_estimate_event_size_from_moments(step) for step in moments])
        bound = _compute_sum_bound(square_sums - sums**2 / unit_count, event_sizes, alpha / 2)
        integration_errors = [0, truth.margin]
        tolerance = bound / unit_count + integration_errors + rounding_error
        return Comparisons(list(subjects), truth.value + sums / unit_count, truth.value, tolerance)

    description = f"The stated {estimand.name} is that of the potential outcomes as they are drawn."
    return Check(table, f"estimand_{estimand.name}", description, measure_block, compare_steps, subjects=subjects)


def _build_estimand_labels(population: Population, estimand: Estimand) -> dict[str, list[str]]:
    """Return the labels of an estimand's two comparisons, each with the columns that it names."""
    expected_columns = trace_equation(population, estimand.compute_expected_terms).columns[-MAX_LABEL_COLUMNS:]
    realised_columns = trace_equation(population, estimand.terms).columns[-MAX_LABEL_COLUMNS:]
    expected_text = ", ".join(expected_columns) or "its expected terms"
    realised_text = ", ".join(realised_columns) or "its terms"
    return {
        f"{estimand.name} from {realised_text}, against {expected_text}": [*realised_columns, *expected_columns],
        f"{estimand.name} from {expected_text}, against its population integral": expected_columns,
    }


def build_independent_units_check(
    population: Population, table: str, variables: Mapping[str, Callable[[Block], Array]]
) -> Check:
    """Build the check that consecutive units are independent.

    Each variable becomes a flag for being above its mean. For four independent flags with the same distribution,
    (a − b)(c − d) is as likely to be 1 as −1.
    """

    def compute_unit_means(block: Block, name: str) -> Array:
        return average_per_unit(variables[name](block), get_state(block).source.size)

    thresholds = {name: compute_unit_means(population.reference_sample, name).mean() for name in variables}
    subjects = {f"agreement of {name} between neighbouring units": variables[name] for name in variables}

    def measure_block(block: Block) -> Array:
        statistics = []
        for name, threshold in thresholds.items():
            flags = (compute_unit_means(block, name) > threshold).astype(np.int8)
            a, b, c, d = flags[: len(flags) // 4 * 4].reshape(-1, 4).T
            signs = (a - b) * (c - d)
            statistics.append([signs.sum(), np.count_nonzero(signs)])
        return np.array(statistics)

    def compare_signs(total: Array, alpha: float) -> Comparisons:
        sign_sums = total[:, 0]
        sign_counts = np.maximum(total[:, 1], 1)
        bound = _compute_sum_bound(sign_counts, 0, alpha / len(subjects))
        return Comparisons(list(subjects), sign_sums / sign_counts, 0.0, bound / sign_counts)

    description = "A unit's values are independent of the next unit's."
    return Check(table, "independent_units", description, measure_block, compare_signs, subjects=subjects)


def _compute_sum_bound(square_sum: Value, event_size: Value, alpha: float) -> Array:
    """Return the bound that a sum of independent terms of mean 0 exceeds with probability about `alpha` at most."""
    log_level = np.log(2 / alpha)
    return np.asarray(np.sqrt(2 * log_level * np.maximum(square_sum, 0)) + log_level * event_size)


def _sum_moments(values: Array) -> Array:
    """Return the count of `values`, and the sums of their first, second and absolute third powers."""
    squares = values * values
    return np.array([len(values), values.sum(), squares.sum(), (squares * np.abs(values)).sum()])


def _estimate_event_size(values: Array) -> float:
    """Return the magnitude of the values that make up the variance. It is 1 for a flag, however rare."""
    deviations = np.abs(values - values.mean())
    if not deviations.any():
        return 0.0
    return float(2 * (deviations**2).sum() / deviations.sum())


def _estimate_event_size_from_moments(moments: Array) -> float:
    """Return the mean magnitude of the values behind a result of `_sum_moments`, weighted by their squares."""
    _, _, square_sum, cube_sum = moments
    return float(cube_sum / square_sum) if square_sum > 0 else 0.0
