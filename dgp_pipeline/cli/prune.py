"""`dgp prune`: list the expired versions, ask for confirmation, and delete them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

import click

from dgp_pipeline.cli.output import format_size, print_json, print_message, print_table
from dgp_pipeline.config import read_config
from dgp_pipeline.errors import InputError
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.pipeline.retention import PruneCandidate, RetentionPolicy, delete_candidates, find_prune_candidates
from dgp_pipeline.store.store import Store

TABLE_HEADER = ["dataset", "version to delete", "status", "seeds", "size", "foreign files kept"]
AGE_PATTERN = re.compile(r"(?P<amount>[0-9]+(?:\.[0-9]+)?) *(?P<unit>h(?:ours?)?|d(?:ays?)?|w(?:eeks?)?)?")
HOURS_PER_UNIT = {"h": 1, "d": 24, "w": 168}


def run_prune(
    names: Sequence[str],
    keep: int | None,
    older_than: str | None,
    yes: bool,
    dry_run: bool,
    root: str | None,
    as_json: bool,
) -> int:
    config = read_config(root)
    policy = RetentionPolicy(keep, None if older_than is None else _parse_cutoff_time(older_than))
    store = Store(config.root)
    dataset_names = store.select_datasets(names)
    candidates = find_prune_candidates(config, store, dataset_names, policy)

    deleted_urls = set()
    if not candidates:
        hint = "" if policy.has_limit else " Releases are deleted only with --keep or --older-than."
        print_message(f"Nothing to prune.{hint}")
    else:
        print_table(TABLE_HEADER, map(_format_row, candidates), as_json)  # with --json, the table goes to stderr
        if dry_run or not (yes or _confirm_deletion()):
            print_message("Nothing was deleted.")
        else:
            for candidate, is_deleted in delete_candidates(config, store, policy, candidates):
                print_message(_format_outcome(candidate, is_deleted))
                if is_deleted:
                    deleted_urls.add(candidate.version.url)

    if as_json:
        print_json([_to_json_entry(candidate, candidate.version.url in deleted_urls) for candidate in candidates])
    return 0


def _parse_cutoff_time(text: str) -> datetime:
    """Parse an age such as `12h`, which is in days if it has no unit, or an ISO 8601 date or time."""
    try:
        if match := AGE_PATTERN.fullmatch(text.strip().lower()):
            unit = match["unit"] or "d"
            return datetime.now(UTC) - timedelta(hours=float(match["amount"]) * HOURS_PER_UNIT[unit[0]])
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"--older-than must be an age such as 12h, 30d or 8w, or a date such as 2027-01-31; got {text!r}"
        ) from error


def _confirm_deletion() -> bool:
    """Ask the user. The end of stdin counts as no, and Ctrl-C aborts the command."""
    try:
        return click.confirm("Delete these versions?", err=True)
    except click.Abort as abort:
        if not isinstance(abort.__context__, EOFError):
            raise
        print_message("\nPass --yes to delete without confirmation.")
        return False


def _format_row(candidate: PruneCandidate) -> list[object]:
    return [
        candidate.version.dataset,
        candidate.version.id,
        candidate.status,
        format_seeds(candidate.seeds, 4) or "none",
        format_size(candidate.byte_count),
        len(candidate.foreign_paths),
    ]


def _format_outcome(candidate: PruneCandidate, is_deleted: bool) -> str:
    url = candidate.version.url
    if not is_deleted:
        return f"Kept {url}: it has changed or is now in use."
    if candidate.foreign_paths:
        return f"Deleted {url}, except for its foreign files"
    return f"Deleted {url}"


def _to_json_entry(candidate: PruneCandidate, is_deleted: bool) -> dict[str, object]:
    return {
        "dataset": candidate.version.dataset,
        "version": candidate.version.id,
        "status": candidate.status,
        "seeds": candidate.seeds,
        "bytes": candidate.byte_count,
        "foreign": candidate.foreign_paths,
        "deleted": is_deleted,
    }
