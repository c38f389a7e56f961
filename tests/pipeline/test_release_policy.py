"""The release policy, on states that exist only in memory."""

import dataclasses
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dgp_pipeline.pipeline.policy import (
    ReleaseStatus,
    RunRequest,
    classify_request,
    describe_unreleased_version,
    plan_run,
)
from dgp_pipeline.store.integrity import IntegrityProblem
from dgp_pipeline.store.records import GenerationSpec, Release, ReleaseConfiguration
from dgp_pipeline.store.release_log import ReleaseLog
from dgp_pipeline.store.state import DatasetState, VersionState

A, B, C = (f"v{digit * 12}" for digit in "abc")
SPECS = {version_id: GenerationSpec(process="p", parameters={}, rows=rows) for rows, version_id in enumerate((A, B, C))}
NAMED = ReleaseConfiguration(file="/a/dgp.toml", names_dataset=True, seeds="0-1", fresh_seeds=0)
UNNAMED = NAMED.model_copy(update={"names_dataset": False})
OTHER_FILE = UNNAMED.model_copy(update={"file": "/b/dgp.toml"})
NO_FILE = UNNAMED.model_copy(update={"file": None})
COMMAND = None  # `dgp release` has no configuration
COMPLETE = VersionState(complete_seeds=frozenset({0, 1}), has_metadata=True, is_indexed=True)


def build_log(*entries):
    """Return the log of (version id, configuration) pairs, oldest first."""
    releases = [
        Release(
            version=version_id,
            number=number,
            time=datetime(2027, 1, 1, tzinfo=UTC),
            by="configuration" if configuration else "command",
            spec=SPECS[version_id],
            seeds="0-1",
            configuration=configuration,
        )
        for number, (version_id, configuration) in enumerate(entries, 1)
    ]
    return ReleaseLog(releases, recovered=[])


def build_request(version_id, configuration=NAMED, seeds=(0, 1)):
    return RunRequest(version_id, SPECS[version_id], seeds, configuration)


@pytest.mark.parametrize(
    ("entries", "configuration", "expected_status"),
    [
        ([], None, ReleaseStatus.TRIAL),
        ([(B, NAMED)], None, ReleaseStatus.TRIAL),
        ([], NO_FILE, ReleaseStatus.PENDING),
        ([(A, NAMED)], NAMED, ReleaseStatus.PENDING),
        ([(B, NAMED), (A, NAMED)], NAMED, ReleaseStatus.PENDING),
        ([(A, NAMED), (C, COMMAND)], NAMED, ReleaseStatus.PENDING),
        ([(A, NAMED)], UNNAMED, ReleaseStatus.PENDING),
        ([(A, NO_FILE)], NO_FILE, ReleaseStatus.PENDING),
        ([(B, NAMED)], NO_FILE, ReleaseStatus.RELEASED),
        ([(B, NAMED), (A, COMMAND), (B, COMMAND)], NAMED, ReleaseStatus.RELEASED),
        ([(A, NAMED), (B, NAMED), (A, COMMAND)], NAMED, ReleaseStatus.PINNED),
        ([(A, NAMED)], NO_FILE, ReleaseStatus.FOREIGN),
        ([(A, NAMED)], OTHER_FILE, ReleaseStatus.FOREIGN),
        ([(A, NO_FILE), (C, COMMAND)], NO_FILE, ReleaseStatus.FOREIGN),
    ],
)
def test_request_is_classified_by_release_history(entries, configuration, expected_status):
    assert classify_request(build_log(*entries), build_request(B, configuration)) is expected_status


def test_new_seeds_join_the_pinned_release():
    state = DatasetState(build_log((A, NAMED), (B, NAMED), (A, COMMAND)), {A: COMPLETE, B: COMPLETE})
    request = build_request(B, seeds=(1, 7))
    plan = plan_run(state, request)
    assert (plan.version_id, plan.missing_seeds, plan.is_release_due) == (A, [7], False)
    assert f"`dgp release` selected {A}" in describe_unreleased_version(state.release_log, request)


@pytest.mark.parametrize(
    ("changes", "expected_seeds", "is_due"),
    [
        ({}, [], True),
        ({"complete_seeds": frozenset({0})}, [1], False),
        ({"lost_seeds": frozenset({5})}, [5], False),
        ({"interrupted_seeds": frozenset({5})}, [5], True),
    ],
)
def test_release_is_due_once_configured_seeds_are_complete_and_none_is_lost(changes, expected_seeds, is_due):
    state = DatasetState(build_log((A, NAMED)), {A: COMPLETE, B: dataclasses.replace(COMPLETE, **changes)})
    plan = plan_run(state, build_request(B))
    assert (plan.missing_seeds, plan.is_release_due) == (expected_seeds, is_due)


def test_requested_subset_of_configured_seeds_is_not_released():
    state = DatasetState(build_log(), {B: VersionState(complete_seeds=frozenset({0}))})
    plan = plan_run(state, build_request(B, seeds=(0,)))
    assert (plan.missing_seeds, plan.is_release_due) == ([], False)


RELEASED_LOG = build_log((B, NAMED))


@pytest.mark.parametrize(
    "changes",
    [
        {"is_delta_stale": True},
        {"pointer_problems": (IntegrityProblem("missing", "dataset/latest.json"),)},
        {"release_log": ReleaseLog(RELEASED_LOG.releases, recovered=RELEASED_LOG.releases)},
        {"versions": {B: dataclasses.replace(COMPLETE, is_indexed=False)}},
        {"versions": {B: dataclasses.replace(COMPLETE, has_metadata=False)}},
    ],
)
def test_stale_derived_state_needs_finalization(changes):
    state = DatasetState(RELEASED_LOG, {B: COMPLETE})
    assert not plan_run(state, build_request(B)).needs_finalization
    assert plan_run(dataclasses.replace(state, **changes), build_request(B)).needs_finalization


VERSION_IDS = st.sampled_from([A, B, C])
CONFIGURATIONS = st.sampled_from([NAMED, UNNAMED, OTHER_FILE, NO_FILE])


@given(
    st.lists(st.tuples(VERSION_IDS, st.none() | CONFIGURATIONS), max_size=4), VERSION_IDS, CONFIGURATIONS, VERSION_IDS
)
def test_repeated_run_never_releases_twice_or_undoes_a_rollback(history, version_id, configuration, selected_id):
    versions = dict.fromkeys(SPECS, COMPLETE)
    for later_entries in ([], [(selected_id, COMMAND)]):
        release_log = build_log(*history, (version_id, configuration), *later_entries)
        plan = plan_run(DatasetState(release_log, versions), build_request(version_id, configuration))
        assert (plan.is_release_due, plan.version_id) == (False, release_log.latest)
