"""The writes that release a version, and that update `latest.json`, `current` and the Delta tables to match."""

import logging
import os
import secrets
from collections.abc import Collection, Sequence

from dgp_pipeline.errors import RunError, format_error
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.store.commit import commit_ledger
from dgp_pipeline.store.integrity import is_managed_path
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.records import Release, ReleaseConfiguration, encode_json, get_current_time
from dgp_pipeline.store.release_log import CURRENT_LINK, LATEST_FILE, ReleaseLog, get_release_path, read_release_log
from dgp_pipeline.store.staging import Staging
from dgp_pipeline.store.state import uses_delta
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)


def commit_release(
    staging: Staging, seeds: Sequence[int], configuration: ReleaseConfiguration | None, delta: bool
) -> None:
    """Append a release to the log, and update the pointers. `configuration` is None for `dgp release`.

    The caller must hold the dataset's lock from before it decides to release.
    """
    version = staging.version
    verified_paths: set[str] = set()
    if uses_delta(version.filesystem, version.dataset, delta):
        from dgp_pipeline.store.delta import copy_delta_files  # deltalake is an optional dependency.

        # First, so that a full disk or a corrupt file leaves the previous release in place.
        verified_paths = copy_delta_files(version)
    release_log = read_release_log(version.filesystem, version.dataset)
    _write_recovered_releases(staging, release_log)
    last_number = release_log.releases[-1].number if release_log.releases else 0
    release = Release(
        version=version.id,
        number=last_number + 1,
        time=get_current_time(),
        by="configuration" if configuration else "command",
        spec=version.read_spec(),
        seeds=format_seeds(seeds),
        configuration=configuration,
    )
    staging.write_atomic(get_release_path(version.dataset, release), release.to_bytes())
    logger.info("Released version %s of %s as release %d", version.id, version.dataset, release.number)
    update_pointers(staging, delta, verified_paths)


def _write_recovered_releases(staging: Staging, release_log: ReleaseLog) -> None:
    for release in release_log.recovered:
        path = get_release_path(staging.version.dataset, release)
        staging.write_atomic(path, release.to_bytes())
        logger.info("Recovered the missing or corrupt release record %s", path)


def update_pointers(staging: Staging, delta: bool, verified_paths: Collection[str] = ()) -> None:
    """Point `latest.json`, `current` and the Delta tables at the latest release, which need not be `staging.version`.

    Delta tables are created only if `delta` is true, but existing ones are always updated.
    """
    filesystem = staging.version.filesystem
    dataset = staging.version.dataset
    with lock_dataset(filesystem, dataset):
        release_log = read_release_log(filesystem, dataset)
        if release_log.latest is None:
            return
        latest_staging = Staging(Version(filesystem, dataset, release_log.latest), staging.directory)
        stale_readers = "latest.json, current and any Delta tables"
        try:
            _write_recovered_releases(staging, release_log)
            _write_pointers(latest_staging, release_log.releases[-1])
            stale_readers = "its Delta tables"
            if uses_delta(filesystem, dataset, delta):
                from dgp_pipeline.store.delta import commit_delta

                commit_delta(latest_staging.version, verified_paths)
        except (OSError, RunError) as error:
            raise RunError(
                f"{release_log.latest} is the latest release of {dataset}, but {stale_readers} may be out of date "
                f"until `dgp verify --repair` succeeds: {format_error(error)}"
            ) from error


def _write_pointers(staging: Staging, release: Release) -> None:
    latest = staging.version
    if release.spec:
        commit_ledger(staging, release.spec, release)
    link_path = f"{latest.dataset}/{CURRENT_LINK}"
    if not latest.filesystem.is_remote and latest.filesystem.read_link(link_path) != latest.id:
        _replace_current_link(staging, link_path)
        logger.info("Pointed %s at version %s", link_path, latest.id)
    if staging.write_if_changed(f"{latest.dataset}/{LATEST_FILE}", encode_json({"version": latest.id}, indent=None)):
        logger.info("Pointed %s/%s at version %s", latest.dataset, LATEST_FILE, latest.id)


def _replace_current_link(staging: Staging, link_path: str) -> None:
    filesystem = staging.version.filesystem
    temporary_link = staging.create_temporary_path()
    if not filesystem.try_create_link(temporary_link, staging.version.id):
        filesystem.write_bytes(temporary_link, staging.version.id.encode())
    is_real_directory = os.path.isdir(filesystem.get_url(link_path)) and not filesystem.read_link(link_path)
    if not is_real_directory:
        filesystem.move_path(temporary_link, link_path)
        return

    # Copying a store can replace the link with a directory. Rename it, then delete all but its foreign files.
    renamed_directory = f"{link_path}.{secrets.token_hex(4)}"
    filesystem.move_path(link_path, renamed_directory)
    filesystem.move_path(temporary_link, link_path)
    for path in filesystem.list_file_sizes(renamed_directory):
        if is_managed_path(path):
            filesystem.remove_file(f"{renamed_directory}/{path}")
    filesystem.remove_empty_directories(renamed_directory)
