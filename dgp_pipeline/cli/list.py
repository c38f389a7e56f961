"""`dgp list`: show the versions in a store."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dgp_pipeline.cli.output import format_size, print_json, print_message, print_table
from dgp_pipeline.config import read_config
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.store.records import GenerationSpec, Release
from dgp_pipeline.store.release_log import ReleaseLog
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import StoreCorruptionError, Version

TABLE_HEADER = ["dataset", "version", "status", "made", "released", "rows", "seeds", "size", "parameters"]
RELEASE_JSON_KEYS = {"number", "time", "by", "seeds", "configuration"}


@dataclass(frozen=True)
class VersionSummary:
    """What `dgp list` shows of one version."""

    version: Version
    status: str
    spec: GenerationSpec | None  # None if no record of it is readable
    creation_time: datetime | None
    releases: list[Release]  # oldest first
    complete_seeds: list[int]
    incomplete_seeds: list[int]
    byte_count: int

    @property
    def is_latest(self) -> bool:
        return self.status == "latest"

    @property
    def release_time(self) -> datetime | None:
        return self.releases[-1].time if self.releases else None


def run_list(names: Sequence[str], root: str | None, as_json: bool) -> int:
    store = Store(read_config(root).root)
    summaries: list[VersionSummary] = []
    for name in store.select_datasets(names):
        release_log = store.read_release_log(name)
        dataset_summaries = [_summarize_version(version, release_log) for version in store.list_versions(name)]
        summaries += sorted(dataset_summaries, key=lambda summary: _to_iso_format(summary.creation_time) or "")
        if release_log.latest and not any(summary.is_latest for summary in dataset_summaries):
            latest_url = Version(store.filesystem, name, release_log.latest).url
            print_message(str(StoreCorruptionError.from_file(latest_url, "missing")))

    if as_json:
        print_json([_to_json_entry(summary) for summary in summaries])
    elif summaries:
        print_table(TABLE_HEADER, map(_format_row, summaries))
    else:
        print_message(f"The {store.empty_message}")

    for summary in summaries:
        if summary.incomplete_seeds:
            print_message(str(StoreCorruptionError.from_incomplete_seeds(summary.version.id, summary.incomplete_seeds)))
    return 0


def _summarize_version(version: Version, release_log: ReleaseLog) -> VersionSummary:
    seed_status = version.get_seed_status()
    return VersionSummary(
        version=version,
        status=release_log.get_version_status(version),
        spec=version.read_spec(),
        creation_time=version.get_creation_time(),
        releases=[release for release in release_log.releases if release.version == version.id],
        complete_seeds=seed_status.complete_seeds,
        incomplete_seeds=seed_status.incomplete_seeds,
        byte_count=sum(seed_status.file_sizes.values()),
    )


def _to_json_entry(summary: VersionSummary) -> dict[str, object]:
    spec = summary.spec
    return {
        "dataset": summary.version.dataset,
        "version": summary.version.id,
        "latest": summary.is_latest,
        "status": summary.status,
        "made": _to_iso_format(summary.creation_time),
        "released": _to_iso_format(summary.release_time),
        "process": spec.process if spec else None,
        "parameters": spec.parameters if spec else None,
        "rows": spec.rows if spec else None,
        "seeds": summary.complete_seeds,
        "damaged_seeds": summary.incomplete_seeds,
        "bytes": summary.byte_count,
        "path": summary.version.url,
        "releases": [release.model_dump(mode="json", include=RELEASE_JSON_KEYS) for release in summary.releases],
    }


def _to_iso_format(time: datetime | None) -> str | None:
    return time.isoformat() if time else None


def _format_row(summary: VersionSummary) -> list[object]:
    seeds = format_seeds(summary.complete_seeds, 4) or "none"
    if summary.incomplete_seeds:
        seeds += f" (damaged: {format_seeds(summary.incomplete_seeds, 4)})"
    return [
        summary.version.dataset,
        summary.version.id,
        summary.status,
        _format_time(summary.creation_time),
        _format_time(summary.release_time),
        f"{summary.spec.rows:,}" if summary.spec else None,
        seeds,
        format_size(summary.byte_count),
        _format_parameters(summary.spec),
    ]


def _format_time(time: datetime | None) -> str | None:
    return f"{time:%Y-%m-%d %H:%MZ}" if time else None


def _format_parameters(spec: GenerationSpec | None) -> str:
    if spec is None:
        return "unreadable: run dgp verify"
    return " ".join(f"{name}={str(value).lower()}" for name, value in spec.parameters.items())
