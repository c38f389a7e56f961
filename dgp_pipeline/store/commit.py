"""The writes that change a version. Each one writes its data before the record that refers to that data."""

import logging
import os
import posixpath
from collections.abc import Sequence

from dgp_pipeline.errors import RunError
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.store import paths
from dgp_pipeline.store.data_package import build_data_package
from dgp_pipeline.store.filesystem import Bytes
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.records import (
    Certificate,
    DataFile,
    GenerationSpec,
    Ledger,
    Manifest,
    Release,
    SeedFailure,
    VersionMetadata,
    compute_sha256,
    get_current_time,
)
from dgp_pipeline.store.staging import Staging
from dgp_pipeline.store.version import parse_stored_seeds, read_or_none

logger = logging.getLogger(__name__)


def commit_version(staging: Staging, spec: GenerationSpec, certificate: Certificate, metadata: VersionMetadata) -> None:
    """Write the records that precede a version's first seed: the ledger, the certificate and the metadata."""
    version = staging.version
    with lock_dataset(version.filesystem, version.dataset):
        commit_ledger(staging, spec)  # First: existing metadata would make the ledger record `predates_ledger`.
        staging.write_atomic(version.get_path(paths.CERTIFICATE_FILE), certificate.to_bytes())
        if not version.has_metadata():
            staging.write_atomic(version.get_path(paths.METADATA_FILE), metadata.to_bytes())


def stage_file(staging: Staging, file: DataFile, data: Bytes) -> None:
    """Write a data file for `commit_seed` to publish.

    S3 has no rename, so there the file goes to its final path, and its seed must already have passed its checks.
    """
    filesystem = staging.version.filesystem
    if filesystem.supports_rename:
        filesystem.write_bytes(staging.get_path(file.path), data)
    else:
        filesystem.write_bytes(staging.version.get_path(file.path), data)


def commit_seed(staging: Staging, outcome: Manifest | SeedFailure) -> None:
    """Publish all of a seed's staged files, or discard them all and record the failure."""
    if isinstance(outcome, SeedFailure):
        _commit_failure(staging, outcome)
    else:
        _commit_manifest(staging, outcome)


def _commit_failure(staging: Staging, failure: SeedFailure) -> None:
    version = staging.version
    for table in version.filesystem.list_names(staging.directory):
        version.filesystem.remove_tree(staging.get_path(f"{table}/seed={failure.seed}"))
    staging.write_atomic(version.get_path(paths.get_failure_path(failure.seed)), failure.to_bytes())


def _commit_manifest(staging: Staging, manifest: Manifest) -> None:
    version = staging.version
    if version.filesystem.supports_rename:
        _verify_staged_sizes(staging, manifest.files)
        for table in dict.fromkeys(file.table for file in manifest.files):
            _move_table_files(staging, manifest.get_table_files(table))
    # The manifest already exists after a repair, or if a concurrent run published the seed first.
    existing_manifest = read_or_none(version.read_manifest, manifest.seed)
    if existing_manifest is None or existing_manifest.files != manifest.files:
        staging.write_atomic(version.get_path(paths.get_manifest_path(manifest.seed)), manifest.to_bytes())


def _verify_staged_sizes(staging: Staging, files: Sequence[DataFile]) -> None:
    for file in files:
        staged_size = os.path.getsize(staging.version.filesystem.get_url(staging.get_path(file.path)))
        if staged_size != file.bytes:
            raise RunError(f"staged file {file.path} is incomplete: expected {file.bytes:,} bytes; got {staged_size:,}")


def _move_table_files(staging: Staging, files: Sequence[DataFile]) -> None:
    """Move one seed's files for one table from the staging directory to the version's directory."""
    version = staging.version
    filesystem = version.filesystem
    seed_directory = posixpath.dirname(files[0].path)
    try:
        # One rename makes all the parts visible at once.
        filesystem.move_path(staging.get_path(seed_directory), version.get_path(seed_directory))
    except OSError:
        if not filesystem.list_names(version.get_path(seed_directory)):
            raise
        logger.debug("%s already exists; replacing only missing or corrupt files", version.get_path(seed_directory))
        for file in files:
            if not version.is_intact(file):
                filesystem.move_path(staging.get_path(file.path), version.get_path(file.path))
        filesystem.remove_tree(staging.get_path(seed_directory))


def commit_ledger(staging: Staging, spec: GenerationSpec, release: Release | None = None) -> None:
    """Add the version's published seeds, and `release` if given, to its ledger. No seed is ever removed."""
    version = staging.version
    with lock_dataset(version.filesystem, version.dataset):
        ledger = version.read_ledger() or _create_ledger(staging, spec)
        seeds = format_seeds({*parse_stored_seeds(ledger.seeds), *version.list_seeds()})
        updated_ledger = ledger.model_copy(update={"seeds": seeds, "release": release or ledger.release})
        if updated_ledger != ledger:
            staging.write_atomic(version.ledger_path, updated_ledger.to_bytes())


def _create_ledger(staging: Staging, spec: GenerationSpec) -> Ledger:
    version = staging.version
    creation_time = version.get_creation_time()
    seeds = version.list_recorded_seeds()
    ledger = Ledger(
        version=version.id,
        spec=spec,
        creation_time=creation_time or get_current_time(),
        seeds=format_seeds(seeds),
        predates_ledger=bool(creation_time or seeds),
    )
    staging.write_atomic(version.ledger_path, ledger.to_bytes())
    return ledger


def commit_index(staging: Staging) -> None:
    """Update the ledger and the data package, and delete the failure records of seeds that are now complete."""
    version = staging.version
    if spec := version.read_spec():
        commit_ledger(staging, spec)
    _commit_data_package(staging)
    if failed_seeds := version.list_seeds(paths.FAILURES_DIRECTORY):
        for seed in set(failed_seeds).intersection(version.get_seed_status().complete_seeds):
            version.filesystem.remove_file(version.get_path(paths.get_failure_path(seed)))


def _commit_data_package(staging: Staging) -> None:
    version = staging.version
    metadata = version.read_metadata()
    indexed_seeds = None
    # Repeat if a concurrent run published seeds, because this write may have replaced that run's package.
    while (seeds := version.list_recorded_seeds()) != indexed_seeds:
        package = build_data_package(version.dataset, metadata, seeds)
        if not staging.write_if_changed(version.get_path(paths.DATA_PACKAGE_FILE), package):
            return
        indexed_seeds = seeds


def commit_report(staging: Staging, name: str, data: bytes) -> None:
    """Write a report file and its SHA-256, unless both are already up to date."""
    version = staging.version
    if version.read_report(name) != data:
        with lock_dataset(version.filesystem, version.dataset):  # Two runs must not write one file each.
            staging.write_atomic(version.get_path(name), data)
            staging.write_atomic(version.get_path(paths.get_hash_path(name)), compute_sha256(data).encode())
