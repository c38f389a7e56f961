"""Repair a store: regenerate missing or corrupt files from their version's spec, and restore the release records."""

import logging
from collections.abc import Collection, Sequence

from dgp_pipeline.config import Config
from dgp_pipeline.errors import RunError
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.pipeline.planning import list_expected_versions, resolve_stored_dataset
from dgp_pipeline.store.commit import commit_index
from dgp_pipeline.store.integrity import IntegrityProblem
from dgp_pipeline.store.paths import CERTIFICATE_FILE, DELTA_DIRECTORY, METADATA_FILE, REPORT_FILES
from dgp_pipeline.store.pointers import find_stale_pointers
from dgp_pipeline.store.records import SeedFailure
from dgp_pipeline.store.release_log import ReleaseLog
from dgp_pipeline.store.releases import commit_release, update_pointers
from dgp_pipeline.store.staging import Staging, open_staging
from dgp_pipeline.store.state import read_version_state
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version

logger = logging.getLogger(__name__)


def repair_release(config: Config, release: Version, release_log: ReleaseLog) -> None:
    """Regenerate the incomplete seeds and the metadata of a released version, if either is needed."""
    state = read_version_state(release, release_log)
    if state.incomplete_seeds or not state.has_metadata:
        with open_staging(release) as staging:
            _regenerate_seeds(config, staging, state.incomplete_seeds)


def repair_dataset(
    config: Config, store: Store, dataset_name: str, problems: Sequence[IntegrityProblem]
) -> list[RunError]:
    """Repair `problems`, and return the error of each repair that failed. One failure does not stop the others.

    The release records are updated even if there are no problems, which upgrades a store that has no release log.
    """
    errors: list[RunError] = []
    for version in list_expected_versions(store, dataset_name):
        version_problems = [problem for problem in problems if _is_version_path(version, problem.path)]
        if not version_problems:
            continue
        try:
            _repair_version(config, version, version_problems)
        except RunError as error:
            logger.debug("The repair of %s failed", version.directory, exc_info=True)
            errors.append(error)

    for problem in problems:
        if problem.path.startswith(f"{dataset_name}/{DELTA_DIRECTORY}/"):
            from dgp_pipeline.store.delta import repair_delta_file  # deltalake is an optional dependency.

            repair_delta_file(store.filesystem, problem.path)

    try:
        _repair_release_records(config, store, dataset_name)
    except RunError as error:
        logger.debug("The repair of the release records of %s failed", dataset_name, exc_info=True)
        errors.append(error)
    return errors


def _is_version_path(version: Version, path: str) -> bool:
    return path.startswith(f"{version.directory}/") or path == version.ledger_path


def _repair_version(config: Config, version: Version, problems: Sequence[IntegrityProblem]) -> None:
    logger.info("Repairing %d file(s) of %s", len(problems), version.directory)
    seeds = {problem.seed for problem in problems if problem.seed is not None}
    relative_paths = {problem.path.removeprefix(f"{version.directory}/") for problem in problems}
    with open_staging(version) as staging:
        if seeds or relative_paths & {METADATA_FILE, CERTIFICATE_FILE}:
            _regenerate_seeds(config, staging, seeds)
        commit_index(staging)
        if relative_paths & {*REPORT_FILES, METADATA_FILE} and version.list_seeds():
            _regenerate_reports(config, staging)


def _regenerate_seeds(config: Config, staging: Staging, seeds: Collection[int]) -> None:
    """Regenerate `seeds` of a stored version, and its certificate and metadata if they are missing or corrupt."""
    # Imported here because pandera takes half a second to import.
    from dgp_pipeline.pipeline.publish import prepare_version, publish_seeds

    version = staging.version
    dataset = resolve_stored_dataset(config, version)
    if dataset is None:
        raise RunError(
            f"cannot repair {version.url}: the installed code no longer generates that version; "
            "restore it from a backup, or install the code that generated it"
        )
    subject = f"seed(s) {format_seeds(seeds, 8)}" if seeds else "the metadata"
    logger.info("Regenerating %s of %s", subject, version.directory)
    prepare_version(dataset, staging)
    outcomes = publish_seeds(dataset, staging, sorted(seeds))
    failures = [outcome for outcome in outcomes if isinstance(outcome, SeedFailure)]
    commit_index(staging)
    if failures:
        failed_seeds = format_seeds((failure.seed for failure in failures), 8)
        first = failures[0]
        raise RunError(f"cannot repair seed(s) {failed_seeds} of {version.url}: seed {first.seed} {first.reason}")


def _regenerate_reports(config: Config, staging: Staging) -> None:
    # Imported here so that a repair of data files does not wait for the report modules to load.
    from dgp_pipeline.reports.data_card import write_card
    from dgp_pipeline.reports.scorecard import write_scorecard

    version = staging.version
    dataset = resolve_stored_dataset(config, version)
    if dataset is None:
        logger.info("Skipping the reports of %s: the installed code no longer generates it", version.directory)
        return
    logger.info("Regenerating the reports of %s", version.directory)
    write_scorecard(dataset, staging)
    write_card(dataset, staging)


def _repair_release_records(config: Config, store: Store, dataset_name: str) -> None:
    """Bring the release log, `latest.json`, `current` and the Delta export in line with the latest release."""
    release_log = store.read_release_log(dataset_name)
    latest_version: Version | None
    if release_log.latest:
        latest_version = Version(store.filesystem, dataset_name, release_log.latest)
    elif any(find_stale_pointers(store.filesystem, dataset_name, release_log)):
        latest_version = _infer_latest_release(config, store, dataset_name, release_log)
    else:
        return  # The dataset was never released.
    if latest_version is None:
        return
    logger.info("Updating the release records of %s to %s", dataset_name, latest_version.id)
    with open_staging(latest_version) as staging:
        is_delta_enabled = config.is_delta_enabled(dataset_name)
        if release_log.latest:
            update_pointers(staging, is_delta_enabled)
        else:
            commit_release(staging, latest_version.require_complete_seeds(), None, is_delta_enabled)


def _infer_latest_release(config: Config, store: Store, dataset_name: str, release_log: ReleaseLog) -> Version | None:
    """Return the only version that is not a trial, or the configured one if there are several.

    This is the last resort when neither the release log nor `latest.json` is readable.
    """
    candidates = [
        version for version in store.list_versions(dataset_name) if release_log.get_version_status(version) != "trial"
    ]
    if len(candidates) <= 1:
        return candidates[0] if candidates else None
    if dataset_name in config.file.datasets:
        configured_id = compute_version_id(config.get_dataset(dataset_name))
        for version in candidates:
            if version.id == configured_id:
                return version
    raise RunError(
        f"cannot determine the latest release of {dataset_name} among {len(candidates)} versions; "
        f"choose one with dgp release {dataset_name} VERSION"
    )
