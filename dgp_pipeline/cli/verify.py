"""`dgp verify`: report the missing, corrupt and foreign files in a store, and optionally repair them."""

from collections.abc import Sequence
from typing import TypedDict

import click

from dgp_pipeline.cli.output import print_json, print_message
from dgp_pipeline.config import read_config
from dgp_pipeline.errors import InputError
from dgp_pipeline.pipeline.verification import verify_dataset
from dgp_pipeline.store.store import Store


class ProblemEntry(TypedDict):
    """One problem in the JSON output."""

    state: str
    path: str
    repaired: bool


def run_verify(names: Sequence[str], repair: bool, root: str | None, as_json: bool) -> int:
    """Return the exit status: 1 if any problem remains, and otherwise 0."""
    config = read_config(root)
    store = Store(config.root)
    dataset_names = store.select_datasets(names)
    if not dataset_names:
        raise InputError(f"there is no dataset to verify in {store.root}")

    entries: list[ProblemEntry] = []
    file_count = 0
    for name in dataset_names:
        result = verify_dataset(config, store, name, repair)
        for error in result.repair_errors:
            print_message(str(error))
        for problem in result.problems:
            url = store.filesystem.get_url(problem.path)
            entries.append(ProblemEntry(state=problem.state, path=url, repaired=problem in result.repaired_problems))
        file_count += result.file_count

    is_intact = all(entry["repaired"] for entry in entries)
    if as_json:
        print_json({"ok": is_intact, "files": file_count, "problems": entries})
    else:
        for entry in entries:
            suffix = ", repaired" if entry["repaired"] else ""
            click.echo(f"{entry['state']}{suffix}: {entry['path']}")
        click.echo(_format_summary(file_count, entries))
    return 0 if is_intact else 1


def _format_summary(file_count: int, entries: Sequence[ProblemEntry]) -> str:
    summary = f"Checked {_format_count(file_count, 'file')}; found {_format_count(len(entries), 'problem')}"
    if repaired_count := sum(entry["repaired"] for entry in entries):
        summary += f" and repaired {repaired_count:,}"
    return f"{summary}."


def _format_count(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
