"""Align predictions of each row's effect (the CATE) with their rows, and score them."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from dgp_pipeline.errors import format_truncated_list
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.scoring.labels import (
    PREDICTION_SPELLINGS,
    convert_to_pandas,
    extract_labeled_values,
    match_fields,
    require_level,
)
from dgp_pipeline.scoring.results import PredictionScore

PREDICTION_FIELDS = ("estimate", "std_error", "ci_lower", "ci_upper")


@dataclass(frozen=True)
class Predictions:
    """Predicted effects with one element for each row, in row order. A field that was not reported is None."""

    estimate: Array
    std_error: Array | None = None
    ci_lower: Array | None = None
    ci_upper: Array | None = None
    ignored: str | None = None  # unrecognized labels, comma-separated


def parse_predictions(output: object, user_ids: Array, level: float) -> Predictions:
    """Parse a predictor's output for a frame that has these `user_ids` and the index 0, 1, …."""
    output = convert_to_pandas(output)
    if isinstance(output, pd.DataFrame) and output.shape[1] == 1:
        output = output.iloc[:, 0]
    if isinstance(output, pd.DataFrame):
        # The labels are passed separately, because the dict drops duplicates, which must be reported.
        return _parse_columns(list(output), dict(output.items()), user_ids, level)
    columns = None if isinstance(output, pd.Series) else extract_labeled_values(output)
    if columns is None:
        return Predictions(_match_to_rows(output, user_ids))
    return _parse_columns(list(columns), columns, user_ids, level)


def _parse_columns(
    labels: list[Hashable], columns: Mapping[Hashable, object], user_ids: Array, level: float
) -> Predictions:
    label_by_field = match_fields(labels, PREDICTION_SPELLINGS)
    if "estimate" not in label_by_field:
        raise TypeError(f"the predictions must have a column cate or estimate; got {format_truncated_list(labels)}")
    fields = {field: columns[label] for field, label in label_by_field.items()}
    if "level" in fields:
        for reported_level in np.unique(np.asarray(fields["level"])):
            require_level(reported_level, level)
    if "user_id" in fields:
        table = pd.DataFrame(fields).set_index("user_id")
        fields = {field: table[field] for field in table.columns}

    arrays = {field: _match_to_rows(fields[field], user_ids) for field in PREDICTION_FIELDS if field in fields}
    ignored_labels = [str(label) for label in labels if label not in label_by_field.values()]
    return Predictions(**arrays, ignored=format_truncated_list(ignored_labels) if ignored_labels else None)


def _match_to_rows(values: object, user_ids: Array) -> Array:
    """Return `values` in row order. A Series is matched by the frame's index or by user_id, others by position."""
    array = np.asarray(values, float)
    if array.size != len(user_ids) or array.squeeze().ndim > 1:
        raise ValueError(f"the predictions must have shape ({len(user_ids)},); got {array.shape}")
    if not isinstance(values, pd.Series):
        return array.ravel()

    # After groupby, the row labels are the last level of the index, behind the group keys.
    labels = values.index.get_level_values("user_id" if "user_id" in values.index.names else -1)
    candidate_labels: list[pd.Index] = [pd.Index(user_ids)]
    if labels.name != "user_id":
        candidate_labels.insert(0, pd.RangeIndex(len(user_ids)))
    if labels.is_unique:
        for row_labels in candidate_labels:
            indices = labels.get_indexer(row_labels)
            if indices.min() >= 0:
                return array[indices]
    raise ValueError(
        "the predictions' index must be the frame's index or its user_id; "
        f"got {format_truncated_list(list(values.index[:4]), 3)}"
    )


def score_predictions(predictions: Predictions, cate: Array, top_share: float, level: float) -> PredictionScore:
    """Compute one seed's prediction measures against the true effects `cate`."""
    predicted = predictions.estimate
    if invalid_count := np.count_nonzero(~np.isfinite(predicted)):
        raise ValueError(f"the predictions must be finite; got {invalid_count:,} that are NaN or infinite")

    top_count = max(1, round(top_share * len(cate)))
    optimal_top_effect = _compute_top_effect(cate, cate, top_count)
    measures = {
        "pehe": float(np.sqrt(np.mean((predicted - cate) ** 2))),
        "pehe_constant": float(cate.std()),
        "regret": optimal_top_effect - _compute_top_effect(predicted, cate, top_count),
        "regret_constant": optimal_top_effect - float(cate.mean()),
        "auuc": _compute_auuc(predicted, cate),
    }
    if interval := _compute_interval(predictions, level):
        lower, upper = interval
        if invalid_count := np.count_nonzero(~(lower <= upper)):
            raise ValueError(f"ci_lower must be at most ci_upper; got {invalid_count:,} missing or reversed intervals")
        measures["coverage"] = float(np.mean((lower <= cate) & (cate <= upper)))
        measures["ci_width"] = float(np.mean(upper - lower))
    return PredictionScore(measures, predictions.ignored)


def _compute_top_effect(scores: Array, cate: Array, top_count: int) -> float:
    """Return the mean true effect of the `top_count` rows with the highest `scores`."""
    threshold = np.partition(scores, -top_count)[-top_count]
    is_above = scores > threshold
    # Rows tied at the threshold contribute their mean, as under random tie-breaking, so that row order is irrelevant.
    tied_total = (top_count - is_above.sum()) * cate[scores == threshold].mean()
    return float(cate[is_above].sum() + tied_total) / top_count


def _compute_auuc(predicted: Array, cate: Array) -> float:
    """Return the uplift area relative to that of the optimal ranking, or NaN if the true effect is constant."""
    is_heterogeneous = cate.std() > 1e-9 * (1 + abs(cate.mean()))
    if not is_heterogeneous:
        return math.nan
    return _compute_uplift_area(predicted, cate) / _compute_uplift_area(cate, cate)


def _compute_uplift_area(scores: Array, cate: Array) -> float:
    """Return the area between the uplift curve of the ranking by `scores` and that of a random ranking."""
    ranks = pd.Series(scores).rank().to_numpy()
    return float(((ranks - ranks.mean()) * (cate - cate.mean())).sum())


def _compute_interval(predictions: Predictions, level: float) -> tuple[Array, Array] | None:
    """Return the reported bounds, or else normal bounds from the standard errors, or else None."""
    if predictions.ci_lower is not None and predictions.ci_upper is not None:
        return predictions.ci_lower, predictions.ci_upper
    if predictions.std_error is None:
        return None
    half_width = special.ndtri((1 + level) / 2) * predictions.std_error
    return predictions.estimate - half_width, predictions.estimate + half_width
