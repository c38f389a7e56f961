"""Summarize the parts of a seed, and build its manifest from the summaries. Nothing here touches the store."""

import functools
import importlib.metadata
import platform
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from dgp_pipeline.checks.check import CheckStatistics
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.estimands import compute_term_means
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.pipeline.parts import Part
from dgp_pipeline.pipeline.validation import get_seed_validator
from dgp_pipeline.store.records import DataFile, Effects, Manifest, SeedFailure, VersionIdentity, VersionMetadata

RECORDED_LIBRARIES = ("dgp-pipeline", "numpy", "scipy", "pandas", "pyarrow", "pandera")

type SeedOutcome = Manifest | SeedFailure


@dataclass
class PartSummary:
    """What a manifest needs from one part: a few tens of kilobytes, whatever the row count."""

    files: list[DataFile] = field(default_factory=list)
    statistics: CheckStatistics = field(default_factory=dict)
    term_sums: dict[str, Array] = field(default_factory=dict)  # each estimand's terms, summed over the rows


def summarize_part(dataset: Dataset, part: Part) -> PartSummary:
    """Sum the estimands' terms and measure the value checks.

    The caller adds the files and the schema statistics, which can be measured for several parts at once.
    """
    population = dataset.population
    term_sums = {}
    for name, estimand in population.estimands.items():
        block_sums = [
            (row_range.stop - row_range.start) * compute_term_means(estimand.compute_sample_terms(block))
            for row_range, block in part.blocks
        ]
        term_sums[name] = np.sum(block_sums, axis=0)
    return PartSummary(statistics=get_seed_validator(population).measure_values(part), term_sums=term_sums)


def build_manifest(
    dataset: Dataset, metadata: VersionMetadata, seed: int, summaries: Iterable[PartSummary]
) -> SeedOutcome:
    """Merge the summaries of a seed's parts, and return its manifest, or a failure if any check fails."""
    population = dataset.population
    validator = get_seed_validator(population)
    total = PartSummary()
    for summary in summaries:
        total.files += summary.files
        total.term_sums = {name: total.term_sums.get(name, 0) + sums for name, sums in summary.term_sums.items()}
        validator.merge_statistics(total.statistics, summary.statistics)

    results = validator.evaluate_statistics(total.statistics)
    if failed_checks := [str(result) for result in results if result.failed]:
        reason = f"failed the check {'; '.join(failed_checks)}"
        return SeedFailure(version=metadata.version, seed=seed, reason=reason, checks=results)

    sample_effects = {
        name: population.estimands[name].compute_value(sums / dataset.row_count)
        for name, sums in total.term_sums.items()
    }
    table_order = list(population.tables)
    return Manifest(
        **{name: getattr(metadata, name) for name in VersionIdentity.model_fields},
        seed=seed,
        effects=Effects(population=metadata.effects.population, sample=sample_effects),
        files=sorted(total.files, key=lambda file: table_order.index(file.table)),
        checks=results,
        libraries=_read_library_versions(),
    )


@functools.cache
def _read_library_versions() -> dict[str, str]:
    library_versions = {name: importlib.metadata.version(name) for name in RECORDED_LIBRARIES}
    return {"python": platform.python_version(), **library_versions}
