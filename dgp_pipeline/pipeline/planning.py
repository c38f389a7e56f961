"""Apply the release policy to a configuration and a store. Nothing here writes."""

import dataclasses
import secrets

from dgp_pipeline.config import Config
from dgp_pipeline.errors import RunError
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import MAX_SEED
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.pipeline.policy import (
    ReleaseStatus,
    RunPlan,
    RunRequest,
    classify_request,
    plan_run,
    select_version_id,
)
from dgp_pipeline.store.metadata import build_generation_spec, find_generating_dataset
from dgp_pipeline.store.paths import FAILURES_DIRECTORY
from dgp_pipeline.store.release_log import read_release_log
from dgp_pipeline.store.state import read_dataset_state, uses_delta
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import Version


class UnavailableReleaseError(RunError):
    """New seeds belong in a release that can no longer be generated."""


def build_run_request(config: Config, dataset: Dataset, trial: bool = False) -> RunRequest:
    configuration = None if trial else config.get_release_configuration(dataset)
    return RunRequest(compute_version_id(dataset), build_generation_spec(dataset), tuple(dataset.seeds), configuration)


def select_target_version(store: Store, dataset_name: str, request: RunRequest) -> Version:
    """Return the version that a run writes to: the requested one or, after a rollback, the latest release."""
    return Version(store.filesystem, dataset_name, select_version_id(store.read_release_log(dataset_name), request))


def read_run_plan(config: Config, store: Store, dataset_name: str, request: RunRequest) -> RunPlan:
    check_delta = uses_delta(store.filesystem, dataset_name, config.is_delta_enabled(dataset_name))
    return plan_run(read_dataset_state(store.filesystem, dataset_name, request.version_id, check_delta), request)


def resolve_stored_dataset(config: Config, version: Version) -> Dataset | None:
    """Return the dataset that generates `version`, or None if the current code and configuration cannot."""
    release = read_release_log(version.filesystem, version.dataset).get_last_release(version.id)
    spec = version.read_spec()
    if spec is None and release is not None:
        spec = release.spec
    return find_generating_dataset(version, spec, config.iter_candidate_datasets(version.dataset))


def require_target_dataset(config: Config, dataset: Dataset, target: Version) -> Dataset:
    """Return the dataset that generates `target`, with the seeds of `dataset`. Raise if there is none."""
    version_id = compute_version_id(dataset)
    if version_id == target.id:
        return dataset
    target_dataset = resolve_stored_dataset(config, target)
    if target_dataset is None:
        raise UnavailableReleaseError(
            f"cannot add seeds to {target.id}, the latest release of {dataset.name}, because the current code and "
            f"input table no longer generate it; run `dgp release {dataset.name} {version_id}`, "
            "or configure a new version"
        )
    return dataclasses.replace(target_dataset, seeds=dataset.seeds, fresh_seed_count=dataset.fresh_seed_count)


def draw_fresh_seeds(dataset: Dataset, version: Version) -> list[int]:
    """Draw `dataset.fresh_seed_count` unused seeds from system entropy, so that no estimator can be tuned to them."""
    used_seeds = {*version.list_recorded_seeds(), *dataset.seeds}
    fresh_seeds: set[int] = set()
    while len(fresh_seeds) < dataset.fresh_seed_count:
        seed = secrets.randbelow(MAX_SEED + 1)
        if seed not in used_seeds:
            fresh_seeds.add(seed)
    return sorted(fresh_seeds)


def list_expected_versions(store: Store, dataset_name: str) -> list[Version]:
    """Return the dataset's stored versions, and its latest release even if all of its files are missing."""
    versions = store.list_versions(dataset_name)
    latest_id = store.read_release_log(dataset_name).latest
    if latest_id and all(version.id != latest_id for version in versions):
        return [*versions, Version(store.filesystem, dataset_name, latest_id)]
    return versions


def get_display_version(
    config: Config, store: Store, dataset: Dataset, starting_version: Version | None = None
) -> Version:
    """Return the version that Dagster shows.

    That is the latest release, unless the configured version is due for release and its generation has started.
    A run that has written nothing yet passes its version as `starting_version`.
    """
    request = build_run_request(config, dataset)
    configured_version = Version(store.filesystem, dataset.name, request.version_id)
    release_log = store.read_release_log(dataset.name)
    if release_log.latest is None:
        return configured_version
    if classify_request(release_log, request) is ReleaseStatus.PENDING and (
        configured_version == starting_version
        or configured_version.list_seeds()
        or configured_version.list_seeds(FAILURES_DIRECTORY)
    ):
        return configured_version
    return Version(store.filesystem, dataset.name, release_log.latest)
