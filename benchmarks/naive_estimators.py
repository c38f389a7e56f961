"""Score each design's naive estimator, and another library's valid one. Print the table of docs/catalogue.md.

python benchmarks/naive_estimators.py [--share 0.01] [DATASET ...]
"""

import argparse
import functools
from collections.abc import Callable
from dataclasses import dataclass

import libraries

from dgp_pipeline import reference_estimators, study
from dgp_pipeline.config import resolve_dataset

HEADER = [
    "dataset",
    "estimand",
    "truth",
    "seeds",
    "estimator",
    "bias",
    "coverage",
    "verdict",
    "rejects, with no effect",
]


@dataclass(frozen=True)
class Case:
    dataset: str
    null_dataset: str  # the dataset's scenario with no effect
    estimands: list[str]
    naive_name: str  # a key of `reference_estimators`
    valid_name: str  # the label in the table
    valid_estimator: Callable
    seed_count: int
    row_count: int | None = None  # None means the dataset's default


def list_cases():
    hidden = resolve_dataset("obs_hidden")
    estimate_sensitivity_bound = functools.partial(
        libraries.estimate_doubleml_sensitivity,
        cf_y=hidden.params.cf_y,
        cf_d=hidden.params.cf_d,
        rho=hidden.population.constants["rho"].value,
    )
    doubleml_sizes = {"seed_count": 200, "row_count": 20_000}  # each of DoubleML's fits takes seconds
    return [
        Case(
            "revenue_new_users",
            "revenue_no_effect",
            ["ate"],
            "cuped_without_new_users",
            "tea_tasting_cuped",
            libraries.estimate_tea_tasting_cuped,
            seed_count=2000,
        ),
        Case(
            "ab_revenue",
            "revenue_no_effect",
            ["ratio"],
            "mean_of_ratios",
            "tea_tasting_ratio",
            libraries.estimate_tea_tasting_ratio,
            seed_count=2000,
        ),
        Case(
            "multi_arm",
            "arms_no_effect",
            ["ate_1", "ate_2"],
            "difference_in_means",
            "doubleml_apos",
            libraries.estimate_doubleml_apos,
            **doubleml_sizes,
        ),
        Case(
            "iv_offer",
            "iv_no_effect",
            ["late"],
            "wald",
            "doubleml_iivm",
            libraries.estimate_doubleml_iivm,
            **doubleml_sizes,
        ),
        Case(
            "obs_hidden",
            "hidden_no_effect",
            ["ate"],
            "aipw",
            "doubleml_sensitivity",
            estimate_sensitivity_bound,
            **doubleml_sizes,
        ),
        Case(
            "cluster_trial",
            "cluster_no_effect",
            ["ate"],
            "difference_in_means",
            "statsmodels_clustered",
            libraries.estimate_statsmodels_clustered,
            seed_count=1000,
        ),
        Case(
            "panel_rollout",
            "rollout_no_effect",
            ["att"],
            "two_way_fixed_effects",
            "diff_diff",
            libraries.estimate_diff_diff,
            seed_count=1000,
        ),
    ]


def format_measure(row, measure):
    """Return the measure's value ± its Monte Carlo standard error."""
    return f"{row[measure]:.3f} ± {row[f'{measure}_mcse']:.3f}"


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def run_case(case, seed_share):
    """Run the case on `seed_share` of its seeds, and print a row for each estimator and estimand."""
    seed_count = max(round(case.seed_count * seed_share), 2)
    options = {"seeds": range(seed_count), "estimand": case.estimands, "workers": 2, "progress": False}
    if case.row_count:
        options["grid"] = {"n": [case.row_count]}
    valid_label = f"valid: `{case.valid_name}`"
    estimators = {
        f"naive: `{case.naive_name}`": reference_estimators(case.dataset, case.estimands[0])[case.naive_name],
        valid_label: case.valid_estimator,
    }
    summary = study(estimators, case.dataset, **options).summary
    null_summary = study(case.valid_estimator, case.null_dataset, **options).summary.set_index("estimand")

    for row in summary.to_dict("records"):
        false_positive_rate = ""
        if row["estimator"] == valid_label:
            false_positive_rate = format_measure(null_summary.loc[row["estimand"]], "power")
        labels = [f"`{case.dataset}`", row["estimand"], f"{row['truth']:.4g}", f"{row['seeds']:,}", row["estimator"]]
        measures = [format_measure(row, "bias"), format_measure(row, "coverage"), row["verdict"], false_positive_rate]
        print_row(labels + measures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="the share of the seeds to run")
    parser.add_argument("datasets", nargs="*", help="default: all")
    options = parser.parse_args()

    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    for case in list_cases():
        if not options.datasets or case.dataset in options.datasets:
            run_case(case, options.share)


if __name__ == "__main__":
    main()
