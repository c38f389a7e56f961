"""The release policy: what a run has to do, as pure functions of the store's state and the configuration."""

import enum
from dataclasses import dataclass

from dgp_pipeline.store.records import GenerationSpec, ReleaseConfiguration
from dgp_pipeline.store.release_log import ReleaseLog
from dgp_pipeline.store.state import DatasetState, VersionState
from dgp_pipeline.store.version import parse_stored_seeds


class ReleaseStatus(enum.Enum):
    """The relation between a requested version and the latest release."""

    TRIAL = enum.auto()  # the configuration does not describe the version, so it is never released automatically
    PENDING = enum.auto()  # the version is released once all its configured seeds are published
    RELEASED = enum.auto()  # the version is the latest release
    PINNED = enum.auto()  # `dgp release` replaced the version, and new seeds join its replacement
    FOREIGN = enum.auto()  # the latest release came from another configuration, which defaults must not override


@dataclass(frozen=True)
class RunRequest:
    version_id: str
    spec: GenerationSpec
    seeds: tuple[int, ...]
    configuration: ReleaseConfiguration | None  # None for a trial


@dataclass(frozen=True)
class RunPlan:
    status: ReleaseStatus
    version_id: str  # the version to write to
    missing_seeds: list[int]  # the requested seeds that it lacks, and then its other incomplete seeds
    is_release_due: bool  # whether it must be released now
    needs_finalization: bool  # whether a record, a pointer, a Delta table or the latest release needs an update


def classify_request(release_log: ReleaseLog, request: RunRequest) -> ReleaseStatus:
    configuration = request.configuration
    if configuration is None:
        return ReleaseStatus.TRIAL
    if not release_log.releases:
        return ReleaseStatus.PENDING
    latest = release_log.releases[-1]
    last_automatic = next((release for release in reversed(release_log.releases) if release.by != "command"), None)
    # A version is released automatically only once in a row, so that a run does not undo a rollback.
    if last_automatic and last_automatic.version == request.version_id:
        return ReleaseStatus.RELEASED if latest.version == request.version_id else ReleaseStatus.PINNED
    if configuration.names_dataset or latest.spec == request.spec:
        return ReleaseStatus.PENDING

    # The configuration has only defaults for this dataset, so it may replace only a release that it created.
    # Runs without a dgp.toml are indistinguishable, so they must not override `dgp release` either.
    previous = last_automatic.configuration if last_automatic else None
    is_same_file = previous is not None and previous.file == configuration.file
    if is_same_file and (configuration.file or latest.by == "configuration"):
        return ReleaseStatus.PENDING
    return ReleaseStatus.FOREIGN


def select_version_id(release_log: ReleaseLog, request: RunRequest) -> str:
    """Return the id of the version that the requested seeds belong in."""
    if classify_request(release_log, request) is ReleaseStatus.PINNED:
        return release_log.releases[-1].version
    return request.version_id


def plan_run(state: DatasetState, request: RunRequest) -> RunPlan:
    """Return what is due. `state.versions` must include the version that `select_version_id` returns."""
    status = classify_request(state.release_log, request)
    version_id = select_version_id(state.release_log, request)
    version = state.versions[version_id]
    required_seeds = dict.fromkeys([*request.seeds, *version.incomplete_seeds])
    is_release_due = status is ReleaseStatus.PENDING and _is_releasable(version, request)
    return RunPlan(
        status=status,
        version_id=version_id,
        missing_seeds=[seed for seed in required_seeds if seed not in version.complete_seeds],
        is_release_due=is_release_due,
        needs_finalization=is_release_due or not version.is_indexed or _has_stale_release(state),
    )


def _is_releasable(version: VersionState, request: RunRequest) -> bool:
    if request.configuration is None or version.lost_seeds:
        return False
    return version.complete_seeds.issuperset(parse_stored_seeds(request.configuration.seeds))


def _has_stale_release(state: DatasetState) -> bool:
    if state.latest is None:
        return False
    if state.latest.incomplete_seeds or not state.latest.has_metadata:
        return True
    return bool(state.release_log.recovered or state.pointer_problems or state.is_delta_stale)


def describe_unreleased_version(release_log: ReleaseLog, request: RunRequest) -> str:
    """Return the reason that the requested version is not the latest release."""
    if request.configuration is None:
        return "this is a trial version"
    status = classify_request(release_log, request)
    if status is ReleaseStatus.PINNED:
        return f"`dgp release` selected {release_log.latest}, which stays the latest until a new version is generated"
    if status is ReleaseStatus.FOREIGN:
        path = request.configuration.file
        cause = f"{path} has no table for the dataset" if path else "there is no dgp.toml in this directory"
        return f"release {release_log.latest} was generated from different settings, and {cause}"
    return "some of its configured seeds are not published"
