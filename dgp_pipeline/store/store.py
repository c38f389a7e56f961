"""A store: the datasets and versions below one root."""

import re
from collections.abc import Sequence

from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.model.declarations import DATASET_NAME_PATTERN
from dgp_pipeline.store.paths import DATA_PACKAGE_FILE, LEDGERS_DIRECTORY, METADATA_FILE
from dgp_pipeline.store.records import VERSION_ID_PATTERN
from dgp_pipeline.store.release_log import ReleaseLog, read_release_log
from dgp_pipeline.store.roots import open_filesystem
from dgp_pipeline.store.version import StoreCorruptionError, Version


class Store:
    """The entry point for reading a store. `root` is an absolute path or an s3:// URL."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.filesystem = open_filesystem(root)
        self.filesystem.require_reachable()

    @property
    def empty_message(self) -> str:
        """The message for a store without datasets. The caller prepends "the" or "The"."""
        return f"store at {self.root} has no datasets; run `dgp generate`, or check the root"

    def list_datasets(self) -> list[str]:
        """Return the names of the datasets that have at least one version."""
        names = self.filesystem.list_names("")
        return [name for name in names if DATASET_NAME_PATTERN.fullmatch(name) and self.list_versions(name)]

    def list_versions(self, dataset: str) -> list[Version]:
        """Return the versions that have a ledger or any record in their directory, sorted by id."""
        ledger_names = self.filesystem.list_names(f"{dataset}/{LEDGERS_DIRECTORY}")
        ledger_ids = {name.removesuffix(".json") for name in ledger_names}
        names = sorted({*ledger_ids, *self.filesystem.list_names(dataset)})
        versions = [Version(self.filesystem, dataset, name) for name in names if re.fullmatch(VERSION_ID_PATTERN, name)]
        return [version for version in versions if version.id in ledger_ids or _has_records(version)]

    def select_datasets(self, datasets: Sequence[str]) -> list[str]:
        """Validate `datasets` and return them without duplicates. If none are given, return all stored datasets."""
        stored_datasets = self.list_datasets()
        if datasets and not stored_datasets:
            raise InputError(f"the {self.empty_message}")
        for name in datasets:
            if name not in stored_datasets:
                error = create_unknown_name_error("dataset", name, stored_datasets)
                raise InputError(f"{error} (in the store at {self.root})")
        return list(dict.fromkeys(datasets)) or stored_datasets

    def read_release_log(self, dataset: str) -> ReleaseLog:
        return read_release_log(self.filesystem, dataset)

    def open_version(self, dataset: str, version: str = "latest") -> Version:
        """Return an existing version. `version` is a version id, or "latest" for the latest release."""
        self.select_datasets([dataset])  # Raises for an unknown dataset.
        # Read the log first: a version is stored before it is released, so the listing then includes it.
        latest_id = self.read_release_log(dataset).latest if version == "latest" else None
        stored_ids = [stored_version.id for stored_version in self.list_versions(dataset)]
        if version != "latest":
            if version not in stored_ids:
                raise create_unknown_name_error("version", version, stored_ids)
            return Version(self.filesystem, dataset, version)

        if latest_id is None:
            raise InputError(
                f"{dataset} has no release, which requires all configured seeds to be published; "
                f"run `dgp generate {dataset}`, or specify a version: {', '.join(stored_ids)}"
            )
        latest = Version(self.filesystem, dataset, latest_id)
        if latest_id not in stored_ids:
            raise StoreCorruptionError.from_file(latest.url, "missing")
        return latest


def _has_records(version: Version) -> bool:
    """Return False for a directory that holds only foreign files, such as one that `dgp prune` left."""
    return version.has_file(METADATA_FILE) or bool(version.list_seeds()) or version.has_file(DATA_PACKAGE_FILE)
