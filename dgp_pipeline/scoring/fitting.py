"""Fit estimators to seeds that are drawn in memory. This is the code that runs in worker processes."""

import functools
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from dgp_pipeline import frames
from dgp_pipeline.estimators.protocol import Estimator, OracleBound
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.scoring.effects import parse_effect, split_by_estimand
from dgp_pipeline.scoring.predictions import parse_predictions, score_predictions
from dgp_pipeline.scoring.results import (
    EffectResult,
    FitError,
    FitResult,
    ResultRecord,
    capture_failure,
    create_undefined_truth_error,
)

CATE = "cate"  # the estimand whose estimators predict each row's effect, and the oracle column with that effect


@dataclass(frozen=True)
class EvaluationSpec:
    """The estimands to estimate, and the options for scoring them."""

    estimands: tuple[str, ...]
    level: float = 0.95
    truth: str = "population"  # or "sample"
    top_share: float = 0.2

    @property
    def is_per_row(self) -> bool:
        return self.estimands == (CATE,)

    @property
    def frame_attrs(self) -> dict[str, str | list[str] | float]:
        """The entries of `frame.attrs` that tell an estimator what to compute."""
        estimand = self.estimands[0] if len(self.estimands) == 1 else list(self.estimands)
        return {"estimand": estimand, "level": self.level}


@dataclass(frozen=True)
class Fit:
    """One estimator's results on one seed, by estimand. `sample_truths` is filled only for `truth="sample"`."""

    estimator: str
    seed: int
    seconds: float
    results: Mapping[str, FitResult]
    sample_truths: Mapping[str, float | None] = field(default_factory=dict)

    @property
    def has_error(self) -> bool:
        return any(isinstance(result, FitError) for result in self.results.values())

    def with_sample_truths(self, sample_truths: Mapping[str, float | None]) -> Self:
        """Return a copy that is scored against `sample_truths`. A result whose truth is None becomes an error."""
        results = dict(self.results)
        for estimand, truth in sample_truths.items():
            result = results[estimand]
            if truth is None and isinstance(result, EffectResult):
                results[estimand] = create_undefined_truth_error(estimand, result)
        return type(self)(self.estimator, self.seed, self.seconds, results, sample_truths)

    def to_records(self) -> dict[str, ResultRecord]:
        """Flatten each estimand's result and sample truth, for the fits table and the cache."""
        records = {}
        for estimand, result in self.results.items():
            truth = self.sample_truths.get(estimand)
            records[estimand] = result.to_record() if truth is None else {"truth": truth, **result.to_record()}
        return records


def run_fit(
    estimator_name: str, seed: int, spec: EvaluationSpec, compute_results: Callable[[], dict[str, FitResult]]
) -> Fit:
    """Call and time `compute_results`. If it raises, the error is the result for every estimand."""
    start_time = time.perf_counter()
    results = capture_failure(compute_results)
    if isinstance(results, FitError):
        results = dict.fromkeys(spec.estimands, results)
    return Fit(estimator_name, seed, time.perf_counter() - start_time, results)


def estimate_effects(
    estimator: Estimator, frame: pd.DataFrame, spec: EvaluationSpec, available_estimands: Collection[str]
) -> dict[str, FitResult]:
    """Call `estimator` once, and parse its output for each estimand separately."""
    outputs = split_by_estimand(estimator(frame), spec.estimands, available_estimands)
    results: dict[str, FitResult] = {}
    for estimand in spec.estimands:
        if estimand in outputs:
            parse_output = functools.partial(parse_effect, outputs[estimand], estimand, spec.level)
            results[estimand] = capture_failure(parse_output)
        else:
            results[estimand] = FitError(f"the result has no entry for the estimand {estimand}")
    return results


@dataclass(frozen=True)
class StudyCell:
    """One dataset at one grid point, with the estimators to fit to it."""

    dataset: Dataset
    estimators: Mapping[str, Estimator]
    spec: EvaluationSpec

    def iter_fits(self, seeds: Sequence[int], estimator_names: Sequence[str]) -> Iterator[Fit]:
        """Draw each seed once, and fit each of the named estimators to it."""
        spec = self.spec
        column_names = frames.get_frame_columns(self.dataset, any(map(self._is_oracle_bound, estimator_names)))
        truth_estimands = spec.estimands if spec.truth == "sample" and not spec.is_per_row else ()
        available_estimands = list(self.dataset.population.estimands)
        samples = frames.draw_samples(self.dataset, seeds, column_names, truth_estimands)

        for seed, sample in zip(seeds, samples, strict=True):
            # The test sample is drawn on first use, and shared by the seed's estimators.
            get_test_sample = functools.cache(functools.partial(self._draw_test_sample, seed))
            for name in estimator_names:
                # An estimator may modify its frame, so only the last one gets the sample's arrays without a copy.
                frame = self._build_frame(name, sample, copy=name != estimator_names[-1])
                if spec.is_per_row:
                    compute_results = functools.partial(self._score_predictor, name, frame, get_test_sample)
                else:
                    estimator = self.estimators[name]
                    compute_results = functools.partial(estimate_effects, estimator, frame, spec, available_estimands)
                fit = run_fit(name, seed, spec, compute_results)
                yield fit.with_sample_truths(sample.truths) if truth_estimands else fit

    def _is_oracle_bound(self, estimator_name: str) -> bool:
        return isinstance(self.estimators[estimator_name], OracleBound)

    def _build_frame(
        self, estimator_name: str, sample: frames.Sample, copy: bool, excluded_columns: Sequence[str] = ()
    ) -> pd.DataFrame:
        """Build an estimator's input. Only an OracleBound gets the oracle columns."""
        visible_columns = frames.get_frame_columns(self.dataset, self._is_oracle_bound(estimator_name))
        column_names = [name for name in visible_columns if name not in excluded_columns]
        frame = frames.to_frame(self.dataset, sample.values, column_names, copy)
        frame.attrs.update(self.spec.frame_attrs)
        return frame

    def _draw_test_sample(self, seed: int) -> frames.Sample:
        """Draw the blocks that follow the training rows, which are an independent sample of the same population."""
        dataset = self.dataset
        training_block_count = len(list(dataset.population.iter_sources(seed, dataset.row_count)))
        column_names = frames.get_frame_columns(dataset, True)
        return frames.draw_sample(dataset, seed, column_names, first_block=training_block_count)

    def _score_predictor(
        self, estimator_name: str, training_frame: pd.DataFrame, get_test_sample: Callable[[], frames.Sample]
    ) -> dict[str, FitResult]:
        """Train a CATE estimator, and score the function that it returns on the test sample."""
        predict = self.estimators[estimator_name](training_frame)
        if not callable(predict):
            raise TypeError(
                "for estimand='cate', an estimator must return a function that predicts each row's effect; "
                f"got {type(predict).__name__}"
            )
        test_sample = get_test_sample()
        population = self.dataset.population
        post_treatment_columns = population.design.get_post_treatment_columns(population)
        test_frame = self._build_frame(estimator_name, test_sample, copy=True, excluded_columns=post_treatment_columns)
        predictions = parse_predictions(predict(test_frame), test_sample.values["user_id"], self.spec.level)
        return {CATE: score_predictions(predictions, test_sample.values[CATE], self.spec.top_share, self.spec.level)}
