"""`dgp study`: run a study of the estimators in a user's Python file."""

import contextlib
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from dgp_pipeline import studies
from dgp_pipeline.cli.output import format_cell, print_message, print_records, print_table, print_verdicts
from dgp_pipeline.config import Config, read_config
from dgp_pipeline.errors import InputError
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.inputs.modules import load_member
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.scoring.arguments import parse_estimand_options, parse_estimators
from dgp_pipeline.scoring.fits_table import describe_unscored_results
from dgp_pipeline.scoring.registry import Display, list_displayed_measures
from dgp_pipeline.scoring.thresholds import parse_rule


def run_study(
    estimator: str,
    names: Sequence[str],
    scenarios: bool,
    grid: Sequence[str],
    seeds: str,
    estimands: Sequence[str],
    level: float,
    cache: Path | None,
    workers: int,
    report: Path | None,
    rules: Sequence[str],
    as_json: bool,
) -> int:
    """Print the summary, and return the exit code: 1 if a rule does not pass, or if every fit failed."""
    for rule in rules:
        parse_rule(rule)  # reject an invalid rule before any fit runs
    if report and (report.is_dir() or report.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"--report must be the name of an HTML file, such as report.html; got {report}")
    config = read_config()

    # Stdout is reserved for the summary, so anything that the user's code prints goes to stderr.
    with contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        # Suppress the warnings of `study`, whose stacklevel points here. They are printed after the summary.
        warnings.filterwarnings("ignore", module=__name__)
        estimators = _load_estimators(estimator)
        datasets = _load_datasets(config, names, include_scenarios=scenarios)
        default_estimand = datasets[0].process.estimands()[0].name if datasets else ""
        result = studies.study(
            estimators,
            datasets,
            _parse_grid_options(grid),
            seeds,
            parse_estimand_options(estimands) or default_estimand,
            level=level,
            cache=cache,
            workers=workers,
        )

    if as_json:
        print_records(result.summary)
    else:
        _print_summary(result.summary)
    for message in describe_unscored_results(result.fits):
        print_message(message)
    if report and not result.summary.empty:
        print_message(f"Wrote the report to {result.report(report)}")
    if not result.complete:
        raise KeyboardInterrupt  # the study caught the original one in order to return its partial results
    if rules:
        return print_verdicts(result.judge(*rules))
    return 1 if result.fits["error"].notna().all() else 0


def _load_estimators(reference: str) -> dict[str, Estimator]:
    """Load the function, or the list or dict of functions, at FILE.py:NAME. A single function is keyed by NAME."""
    member = _load_reference(reference)
    if callable(member):
        member = {reference.rpartition(":")[2]: member}
    return parse_estimators(member)


def _load_datasets(config: Config, names: Sequence[str], include_scenarios: bool) -> list[Dataset]:
    """Load each name or FILE.py:CLASS, by default the enabled datasets. For duplicate names, the last is used."""
    datasets = [
        Dataset.from_process(_load_reference(name)) if ":" in name else config.get_dataset(name)
        for name in names or config.enabled_dataset_names
    ]
    dataset_by_name = {}
    for dataset in datasets:
        dataset_by_name[dataset.name] = dataset
        if include_scenarios:
            dataset_by_name |= {scenario.name: scenario for scenario in dataset.list_scenarios()}
    return list(dataset_by_name.values())


def _load_reference(reference: str) -> object:
    """Import the object that FILE.py:NAME refers to."""
    file_name, _, member_name = reference.rpartition(":")
    if not file_name or not member_name:
        raise InputError(f"expected FILE.py:NAME, such as mine.py:estimator; got {reference!r}")
    path = Path(file_name).absolute()
    if path.suffix == ".py" and not path.is_file():
        raise InputError(f"the file {file_name} does not exist")
    return load_member(path.parent, path.name.removesuffix(".py"), member_name)


def _parse_grid_options(options: Sequence[str]) -> dict[str, list[str]] | None:
    grid: dict[str, list[str]] = {}
    for option in options:
        name, _, values = option.partition("=")
        if not values.strip():
            raise InputError(f"--grid must be NAME=VALUE,VALUE, such as n=1000,5000; got {option!r}")
        grid.setdefault(name.strip(), []).extend(values.split(","))
    return grid or None


def _print_summary(summary: pd.DataFrame) -> None:
    # The columns up to `failed` identify a row and count its fits.
    label_columns = list(summary.loc[:, :"failed"].columns)
    value_columns = [name for name in ("truth", *list_displayed_measures(Display.CLI)) if name in summary]
    rows = []
    for row in summary.to_dict("records"):
        labels = [row[name] for name in label_columns]
        values = [format_cell(row[name], row.get(f"{name}_mcse")) for name in value_columns]
        rows.append([*labels, *values, row["verdict"]])
    print_table([*label_columns, *value_columns, "verdict"], rows)
