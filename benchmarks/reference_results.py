"""Score the reference estimators over many seeds. Prints the table of docs/catalogue.md.

python benchmarks/reference_results.py [SEED_COUNT]
"""

import sys
from collections.abc import Iterator

from dgp_pipeline import evaluate, reference_estimators
from dgp_pipeline.reports.markdown import format_markdown_table

STUDIES = [
    ("cuped_binary_26", "ate"),
    ("cuped_no_effect", "ate"),
    ("obs_hte_26_rich", "ate"),
    ("obs_hte_26_rich", "att"),
]
MEASURES = ["bias", "empirical_se", "coverage", "power"]


def score_estimators(seed_count: int) -> Iterator[list[str]]:
    for dataset, estimand in STUDIES:
        summary = evaluate(reference_estimators(dataset), dataset, range(seed_count), estimand, workers=2)
        for name, row in summary.iterrows():
            measures = [f"{row[measure]:.3g} ± {row[f'{measure}_mcse']:.2g}" for measure in MEASURES]
            yield [f"`{dataset}`", estimand, f"{row['truth']:.4g}", f"`{name}`", f"{row['estimate']:.4g}", *measures]


if __name__ == "__main__":
    header = ["dataset", "estimand", "truth", "estimator", "mean estimate", *MEASURES]
    print(format_markdown_table(header, score_estimators(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)))
