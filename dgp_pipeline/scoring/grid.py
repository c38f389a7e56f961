"""Expand the `datasets` and `grid` arguments of `study` into the datasets to simulate."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from dgp_pipeline.config import DatasetLike, resolve_dataset
from dgp_pipeline.errors import InputError
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.scoring.registry import MEASURES
from dgp_pipeline.scoring.results import EFFECT_FIELDS

type Datasets = DatasetLike | Iterable[DatasetLike] | Mapping[str, DatasetLike]
type GridPoint = Mapping[str, object]
type Grid = Mapping[str, object] | Sequence[GridPoint] | None

MAX_GRID_POINTS = 10_000
# Each axis becomes a column of the fits table and the summary, beside these.
_RESERVED_COLUMNS = {
    *EFFECT_FIELDS,
    *MEASURES,
    *(f"{name}_mcse" for name in (*MEASURES, "truth")),
    *("dataset", "version", "estimand", "estimator", "seed", "level", "top_share", "truth", "oracle_bound"),
    *("error", "ignored", "seconds", "low", "high", "covers", "rejects"),
    *("seeds", "failed", "first_error", "seconds_per_fit", "verdict"),
}


def resolve_datasets(datasets: Datasets) -> dict[str, Dataset]:
    """Return the datasets by label, which is a mapping's key or else the dataset's name."""
    dataset_by_label: dict[str, Dataset] = {}
    if isinstance(datasets, Mapping):
        dataset_by_label = {str(label): resolve_dataset(dataset) for label, dataset in datasets.items()}
    else:
        # A DataFrame is iterable but is no collection of datasets. `resolve_dataset` rejects it with a specific error.
        if isinstance(datasets, str | pd.DataFrame) or not isinstance(datasets, Iterable):
            datasets = [datasets]
        for dataset in map(resolve_dataset, datasets):
            if dataset_by_label.setdefault(dataset.name, dataset) != dataset:
                raise InputError(f"two datasets have the same name, {dataset.name!r}; pass a dict that labels each one")
    if not dataset_by_label:
        raise InputError("datasets must contain at least one dataset; got none")
    return dataset_by_label


def expand_grid(grid: Grid) -> list[GridPoint]:
    """Return every combination of a mapping's values, or the points of a list. No grid is one empty point."""
    if grid is None:
        return [{}]
    points = _list_combinations(grid) if isinstance(grid, Mapping) else grid
    if not isinstance(points, list | tuple) or not points or not all(isinstance(point, Mapping) for point in points):
        raise InputError(
            'grid must be a dict such as {"n": [500, 5000]} or a list of dicts, with at least one point; '
            f"got {grid!r:.60}"
        )
    return list(points)


def _list_combinations(grid: Mapping[str, object]) -> list[GridPoint]:
    axis_values = [
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        for values in grid.values()
    ]
    point_count = math.prod(map(len, axis_values))
    if point_count > MAX_GRID_POINTS:
        raise InputError(f"grid must have at most {MAX_GRID_POINTS:,} points; got {point_count:,}")
    return [dict(zip(grid, values, strict=True)) for values in itertools.product(*axis_values)]


def list_axes(points: Sequence[GridPoint]) -> list[str]:
    """Return "n", followed by each parameter that any of the `points` sets."""
    axes = list(dict.fromkeys(["n", *(name for point in points for name in point)]))
    for name in axes:
        if name in _RESERVED_COLUMNS:
            raise InputError(f"the grid parameter {name} has the name of a result column; rename the parameter")
    return axes


def apply_grid(dataset_by_label: Mapping[str, Dataset], points: Sequence[GridPoint]) -> list[tuple[str, Dataset]]:
    """Return each label with its dataset at each point. Points that give equal datasets, like 1 and 1.0, count once."""
    variants = [
        (label, _apply_point(dataset, point)) for label, dataset in dataset_by_label.items() for point in points
    ]
    return list(dict.fromkeys(variants))


def _apply_point(dataset: Dataset, point: GridPoint) -> Dataset:
    parameters = {name: value for name, value in point.items() if name != "n"}
    try:
        return dataset.with_overrides(point.get("n"), parameters)
    except InputError as error:
        raise InputError(f"{dataset.name}: {error}") from None
