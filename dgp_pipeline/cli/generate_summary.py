"""The result of `dgp generate` for each dataset, and its table."""

import collections
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from dgp_pipeline.cli.output import print_table
from dgp_pipeline.errors import format_truncated_list
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.store.version import Version

TABLE_HEADER = [
    "dataset",
    "version",
    "seeds",
    "treated share",
    "control correlation",
    "true effects",
    "checks passed",
    "path",
]


@dataclass(frozen=True)
class GenerationSummary:
    """The state of one dataset after `dgp generate`. The field names are the keys of the `--json` output."""

    dataset: str
    version: str
    latest: bool  # whether the version is the latest release
    seeds: list[int]  # the requested seeds that are published
    made: list[int]  # the seeds that this command published
    failed: list[int]  # the seeds that this command could not publish
    treated_share: float | None  # the mean over `seeds`
    control_correlation: float | None  # the mean over `seeds`
    true_ate: float | None
    true_effects: dict[str, float]
    checks_passed: int  # the total over `seeds`
    checks_with_too_few_rows: int  # the total over `seeds`
    path: str


def build_summary(
    dataset: Dataset, version: Version, attempted_seeds: Sequence[int], is_latest: bool
) -> GenerationSummary:
    # A seed that failed to regenerate can still have its earlier manifest.
    failed_seeds = {failure.seed for failure in version.read_failures()}.intersection(attempted_seeds)
    published_seeds = set(version.list_seeds()) - failed_seeds
    seeds = [seed for seed in dict.fromkeys([*dataset.seeds, *attempted_seeds]) if seed in published_seeds]

    verdict_counts: collections.Counter[str] = collections.Counter()
    check_values: dict[str, list[float]] = {"treatment_rate": [], "control_correlation": []}
    true_effects: dict[str, float] = {}
    for manifest in version.read_manifests(seeds):
        true_effects = {name: effect.value for name, effect in manifest.effects.population.items()}
        for result in manifest.checks:
            verdict_counts[result.verdict] += 1
            if result.name in check_values and result.value is not None:
                check_values[result.name].append(result.value)

    return GenerationSummary(
        dataset=dataset.name,
        version=version.id,
        latest=is_latest,
        seeds=seeds,
        made=[seed for seed in attempted_seeds if seed in published_seeds],
        failed=[seed for seed in attempted_seeds if seed not in published_seeds],
        treated_share=_compute_mean(check_values["treatment_rate"]),
        control_correlation=_compute_mean(check_values["control_correlation"]),
        true_ate=true_effects.get("ate"),
        true_effects=true_effects,
        checks_passed=verdict_counts["passed"],
        checks_with_too_few_rows=verdict_counts["too few rows"],
        path=version.url,
    )


def _compute_mean(values: Sequence[float]) -> float | None:
    return statistics.fmean(values) if values else None


def print_summary_table(summaries: Sequence[GenerationSummary]) -> None:
    print_table(TABLE_HEADER, [_build_row(summary) for summary in summaries])


def _build_row(summary: GenerationSummary) -> list[object]:
    effect_texts = [f"{name} {value:.4g}" for name, value in summary.true_effects.items()]
    checks_text = str(summary.checks_passed)
    if summary.checks_with_too_few_rows:
        checks_text += f" (+{summary.checks_with_too_few_rows} with too few rows)"
    return [
        summary.dataset,
        summary.version,
        format_seeds(summary.seeds, 4) or "none",
        summary.treated_share,
        summary.control_correlation,
        format_truncated_list(effect_texts, 2) or None,
        checks_text,
        summary.path,
    ]
