"""`dgp datasets`: list the datasets that can be generated."""

from dataclasses import asdict, dataclass

from dgp_pipeline.cli.output import print_json, print_table
from dgp_pipeline.config import read_config
from dgp_pipeline.errors import format_truncated_list
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.parameters import ParameterValue
from dgp_pipeline.processes.semi_synthetic import NAME as SEMI_SYNTHETIC
from dgp_pipeline.processes.semi_synthetic import DrawnOutcome


@dataclass(frozen=True)
class DatasetEntry:
    """One row of the listing. The field names are the keys of the JSON output."""

    dataset: str
    process: str
    design: str
    estimands: list[str]
    rows: int | None
    parameters: dict[str, ParameterValue]
    enabled: bool
    description: str


def run_datasets(as_json: bool) -> int:
    config = read_config()
    entries = [
        _describe_dataset(config.get_dataset(name), enabled=name in config.enabled_dataset_names)
        for name in config.dataset_names
    ]
    process_names = [entry.process for entry in entries]
    entries.sort(key=lambda entry: process_names.index(entry.process))  # groups each process with its scenarios
    if SEMI_SYNTHETIC not in process_names:
        entries.append(_describe_semi_synthetic())

    if as_json:
        print_json([asdict(entry) for entry in entries])
    else:
        rows = (
            [entry.dataset, entry.design, format_truncated_list(entry.estimands, 4), entry.description]
            for entry in entries
        )
        print_table(["dataset", "design", "estimands", "description"], rows)
    return 0


def _describe_dataset(dataset: Dataset, enabled: bool) -> DatasetEntry:
    return DatasetEntry(
        dataset=dataset.name,
        process=dataset.process.name,
        design=dataset.process.design.name,
        estimands=[estimand.name for estimand in dataset.process.estimands()],
        rows=dataset.row_count,
        parameters=dataset.params.to_dict(),
        enabled=enabled,
        description=dataset.description,
    )


def _describe_semi_synthetic() -> DatasetEntry:
    """Describe `semi_synthetic`, which has no Dataset until the user names a table."""
    return DatasetEntry(
        dataset=SEMI_SYNTHETIC,
        process=SEMI_SYNTHETIC,
        design=DrawnOutcome.design.name,
        estimands=[estimand.name for estimand in DrawnOutcome.estimands()],
        rows=None,
        parameters=DrawnOutcome.defaults.to_dict(),
        enabled=False,
        description='Your own table as the population: set table = "users.csv" in dgp.toml.',
    )
