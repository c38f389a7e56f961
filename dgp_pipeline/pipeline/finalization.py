"""Release a version: automatically at the end of a run, or on request."""

import logging
import posixpath
from typing import NamedTuple

from dgp_pipeline.config import Config
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.pipeline.planning import build_run_request
from dgp_pipeline.pipeline.policy import ReleaseStatus, classify_request, plan_run
from dgp_pipeline.pipeline.repair import repair_release
from dgp_pipeline.store.commit import commit_index
from dgp_pipeline.store.lock import lock_dataset
from dgp_pipeline.store.release_log import read_release_log
from dgp_pipeline.store.releases import commit_release, update_pointers
from dgp_pipeline.store.staging import Staging, open_staging
from dgp_pipeline.store.state import find_unpublished_files, read_dataset_state
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)


def finalize_run(config: Config, dataset: Dataset, staging: Staging, trial: bool) -> None:
    """Index `staging.version`, and release it if it is the version of `dataset`, is due and is not a `trial`.

    If another version remains the latest release, its lost seeds are regenerated.
    """
    version = staging.version
    logger.info("Finalizing %s", version.directory)
    with lock_dataset(version.filesystem, version.dataset):
        commit_index(staging)
        # dgp.toml may have changed during the run, and a version that it no longer describes must not be released.
        config = config.reload_file()
        is_delta_enabled = config.is_delta_enabled(dataset.name)
        request = build_run_request(config, dataset, trial)
        release_log = read_release_log(version.filesystem, version.dataset)
        if request.version_id == version.id and classify_request(release_log, request) is ReleaseStatus.PENDING:
            state = read_dataset_state(version.filesystem, version.dataset, version.id)
            if plan_run(state, request).is_release_due:
                if state.versions[version.id].interrupted_seeds:
                    remove_unpublished_files(version)
                seeds = sorted(state.versions[version.id].complete_seeds)
                commit_release(staging, seeds, request.configuration, is_delta_enabled)
                return
        if release_log.latest and release_log.latest != version.id:
            repair_release(config, Version(version.filesystem, version.dataset, release_log.latest), release_log)
        update_pointers(staging, is_delta_enabled)


class ReleaseOutcome(NamedTuple):
    previous_id: str | None  # the latest release before this one
    seeds: list[int]


def release_version(config: Config, version: Version) -> ReleaseOutcome:
    """Make a stored version the latest release. Raise unless all its published seeds are complete."""
    is_delta_enabled = config.is_delta_enabled(version.dataset)
    with open_staging(version) as staging, lock_dataset(version.filesystem, version.dataset):
        seeds = version.require_complete_seeds()
        remove_unpublished_files(version)
        previous_id = read_release_log(version.filesystem, version.dataset).latest
        commit_index(staging)
        if previous_id == version.id:
            update_pointers(staging, is_delta_enabled)
        else:
            commit_release(staging, seeds, None, is_delta_enabled)
    return ReleaseOutcome(previous_id, seeds)


def remove_unpublished_files(version: Version) -> None:
    """Delete the data files of seeds that have no manifest, because readers of a directory would include them."""
    with lock_dataset(version.filesystem, version.dataset):  # No other run can start meanwhile.
        paths = [version.get_path(path) for path in find_unpublished_files(version, version.get_seed_status())]
        version.filesystem.remove_files(paths)
        for directory in {posixpath.dirname(path) for path in paths}:
            logger.info("Removed %s, which has no manifest", directory)
            version.filesystem.remove_empty_directories(directory)
