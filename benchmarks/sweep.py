"""Run every seed check and certificate on correct processes, and count the false alarms. Exit with 1 if there is one.

python benchmarks/sweep.py [--share 0.01] [DATASET ...]
"""

import argparse
import collections
import dataclasses
import logging
import sys

import numpy as np
import pandas as pd

from dgp_pipeline import semi_synthetic
from dgp_pipeline.checks.certification import certify_population
from dgp_pipeline.errors import InputError
from dgp_pipeline.execution.parallel import map_threads
from dgp_pipeline.pipeline.parts import make_part
from dgp_pipeline.pipeline.validation import get_seed_validator
from dgp_pipeline.processes import get_built_in_datasets

logger = logging.getLogger(__name__)

# The size of the full sweep, for each dataset. --share scales all five.
SEED_COUNT = 300
TINY_SEED_COUNT = 50  # for each of TINY_ROW_COUNTS
LARGE_ROW_COUNT = 3_000_000
PARAMETER_SET_COUNT = 60
CERTIFICATE_COUNT = 20

TINY_ROW_COUNTS = (1, 10, 100, 1000)
HEADERS = ("process", "seeds", "certificates", "check results", "false alarms", "largest gap / tolerance")


def build_datasets():
    """Return the built-in datasets, and both kinds of semi-synthetic one over a table with skew, text and nulls."""
    rng = np.random.default_rng(26)
    row_count = 3000
    table = pd.DataFrame({"spend": rng.lognormal(3, 1.5, row_count), "plan": rng.choice(["a", "b", "c"], row_count)})
    table["age"] = np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(40, 9, row_count))
    with_outcome = semi_synthetic(table, outcome="spend")
    with_outcome = dataclasses.replace(with_outcome, name="semi_synthetic, with its own outcome")
    return [*get_built_in_datasets().values(), semi_synthetic(table), with_outcome]


def validate_seed(dataset, seed):
    """Return the result of each check of one seed."""
    validator = get_seed_validator(dataset.population)
    total = {}
    for part_index in range(dataset.part_count):
        validator.merge_statistics(total, validator.measure(make_part(dataset, seed, part_index)))
    return validator.evaluate_statistics(total)


def draw_parameter_value(spec, rng):
    """Draw a value at an end of the parameter's range, or inside it on a linear or a logarithmic scale."""
    if spec.kind in (bool, str):
        return rng.choice(spec.choices or [True, True, True, False])
    fraction = rng.choice([0, 1, rng.random(), rng.random(), 1000 ** -rng.random(), 1000 ** -rng.random()])
    return spec.kind(min(spec.low + fraction * (spec.high - spec.low), spec.high))


def draw_variant(dataset, rng):
    """Return the dataset with a random row count and random parameters for which it can be calibrated."""
    while True:
        params = {name: draw_parameter_value(spec, rng) for name, spec in dataset.params.get_specs().items()}
        row_count = int(300_000 ** rng.random() ** 0.5)
        variant = dataset.with_overrides(row_count, params)
        try:
            get_seed_validator(variant.population)
        except InputError as error:
            logger.debug("Skipped parameters with an unreachable calibration target: %s", error)
        else:
            return variant


def run_trials(dataset, share):
    """Yield the kind ("seeds" or "certificates"), the dataset variant and the check results of each trial."""

    def scale_count(count):
        return max(round(count * share), 1)

    cases = [(dataset, seed) for seed in range(scale_count(SEED_COUNT))]
    cases.append((dataset.with_overrides(scale_count(LARGE_ROW_COUNT)), 0))
    for row_count in TINY_ROW_COUNTS:
        cases += [(dataset.with_overrides(row_count), seed) for seed in range(scale_count(TINY_SEED_COUNT))]
    case_results = map_threads(lambda case: validate_seed(*case), cases)
    for (variant, _), results in zip(cases, case_results, strict=True):
        yield "seeds", variant, results

    rng = np.random.default_rng(26)
    for index in range(scale_count(PARAMETER_SET_COUNT)):
        variant = draw_variant(dataset, rng)
        yield "seeds", variant, validate_seed(variant, index)
        if index < scale_count(CERTIFICATE_COUNT):
            yield "certificates", variant, certify_population(variant.population, f"sweep {index}").results


def run_sweep(dataset, share):
    """Print the dataset's table row, report each false alarm on stderr, and return their number."""
    counts = collections.Counter()
    max_tolerance_ratio = 0.0
    for kind, variant, results in run_trials(dataset, share):
        counts[kind] += 1
        counts["results"] += len(results)
        for result in results:
            max_tolerance_ratio = max(max_tolerance_ratio, result.tolerance_ratio)
            if result.failed:
                counts["false alarms"] += 1
                print(f"{dataset.name}, {variant.params}, {variant.row_count} rows: {result}", file=sys.stderr)
    count_cells = [f"{counts[key]:,}" for key in ("seeds", "certificates", "results", "false alarms")]
    print_row([dataset.name, *count_cells, f"{max_tolerance_ratio:.2f}"])
    return counts["false alarms"]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="DATASET")
    parser.add_argument("--share", type=float, default=1.0, help="the fraction of the full sweep to run")
    options = parser.parse_args()

    print_row(HEADERS)
    print_row(["---"] * len(HEADERS))
    false_alarm_count = 0
    for dataset in build_datasets():
        if not options.names or dataset.process.name in options.names:
            false_alarm_count += run_sweep(dataset, options.share)
    return 1 if false_alarm_count else 0


if __name__ == "__main__":
    sys.exit(main())
