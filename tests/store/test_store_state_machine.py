"""Random sequences of commands, overlapping commands and faults, verified against a model of the store."""

import contextlib
import os
import tempfile
import uuid
from pathlib import Path
from unittest import mock

import pandas as pd
import polars as pl
import pytest
from helpers import CUPED, connect_duckdb, run_dgp, run_generate, write_config
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from interleaving import run_interleaved
from store_helpers import list_versions

from dgp_pipeline import load
from dgp_pipeline.store.release_log import read_latest_file
from dgp_pipeline.store.store import Store

ROW_COUNTS = st.sampled_from([4, 5, 6])
INDICES = st.integers(0, 999)  # reduced modulo the number of candidates
COMMANDS = st.sampled_from(["prune", "release", "prune releases", "add seed", "reconfigure", "trial", "repair"])
MUTATION_INDICES = st.integers(0, 24)
POINTER_WEIGHT = 4  # how many times more likely a fault is to hit a given pointer than a given other file
# A command that loses a race may refuse to act, with one of these messages.
REFUSALS = ("unknown version", "has no published seeds", "another command changed the latest release")


class StoreStateMachine(RuleBasedStateMachine):
    def __init__(self, worker_pool, s3):
        super().__init__()
        self.worker_pool = worker_pool
        self.s3 = s3
        self.exit_stack = contextlib.ExitStack()
        self.seeds_by_version = {}  # for each version that should exist
        self.release_ids = []  # oldest first, without duplicates
        self.row_count = None
        self.configured_id = None
        self.is_corrupt = False

    @initialize(first=COMMANDS, second=COMMANDS, index=INDICES, mutation_index=MUTATION_INDICES)
    def publish_first_release(self, first, second, index, mutation_index):
        directory = self.exit_stack.enter_context(tempfile.TemporaryDirectory())
        self.exit_stack.enter_context(contextlib.chdir(directory))
        root = f"s3://bench/{uuid.uuid4().hex}" if self.s3 else f"{directory}/data"
        self.exit_stack.enter_context(mock.patch.dict(os.environ, DGP_ROOT=root))
        self.store = Store(root)
        self.filesystem = self.store.filesystem
        self.update_configuration(4)
        self.connection = connect_duckdb()
        if self.s3:
            self.connection.register_filesystem(self.s3)
        self.connection.execute("SET autoload_known_extensions = false;" + run_dgp("sql").stdout)
        self.generate_trial(6)  # so that the first steps have a version to release or to prune
        self.interleave_commands(first, second, index, mutation_index)  # An example may draw no other overlap.

    def teardown(self):
        self.exit_stack.close()

    def write_configuration(self, row_count):
        self.row_count = row_count
        write_config(row_count, more="delta = true")

    def generate_seeds(self, seeds, *options):
        version_id = run_generate("--seeds", ",".join(map(str, seeds)), *options)
        self.seeds_by_version.setdefault(version_id, set()).update(seeds)
        self.is_corrupt = False  # Every run also repairs the latest release.
        return version_id

    def record_release(self, version_id):
        if version_id in self.release_ids:
            self.release_ids.remove(version_id)
        self.release_ids.append(version_id)

    def select_version(self, index):
        version_ids = sorted(self.seeds_by_version)
        return version_ids[index % len(version_ids)]

    @rule(row_count=ROW_COUNTS)
    def update_configuration(self, row_count):
        self.repair_store()
        if row_count != self.row_count:
            self.write_configuration(row_count)
            self.configured_id = self.generate_seeds([0, 1])
            self.record_release(self.configured_id)

    @rule(extra_seeds=st.lists(st.integers(2, 4), max_size=1))
    def generate_configured_seeds(self, extra_seeds):
        assert self.generate_seeds([0, 1, *extra_seeds]) == self.release_ids[-1]  # also after a rollback

    @rule(row_count=ROW_COUNTS)
    def generate_trial(self, row_count):
        self.generate_seeds([0], "--rows", row_count + 1)

    @rule(index=INDICES)
    def release_existing_version(self, index):
        self.repair_store()
        version_id = self.select_version(index)
        assert run_dgp("release", CUPED, version_id).exit_code == 0
        self.record_release(version_id)

    @rule(keep_count=st.none() | st.integers(1, 2))
    def prune_versions(self, keep_count):
        options = ["--keep", keep_count] if keep_count else []
        if run_dgp("prune", "--yes", *options).exit_code != 0:
            assert self.is_corrupt
            return
        self.release_ids = [version_id for version_id in self.release_ids if version_id in self.seeds_by_version]
        retained_releases = self.release_ids[-keep_count:] if keep_count else self.release_ids
        retained_ids = {*retained_releases, self.configured_id}
        self.seeds_by_version = {
            version_id: seeds for version_id, seeds in self.seeds_by_version.items() if version_id in retained_ids
        }
        self.is_corrupt = False

    @rule(first=COMMANDS, second=COMMANDS, index=INDICES, mutation_index=MUTATION_INDICES)
    def interleave_commands(self, first, second, index, mutation_index):
        self.repair_store()
        commands = (first, second)
        if "reconfigure" in commands:
            self.write_configuration(4 if self.row_count == 6 else self.row_count + 1)
        release_count = len(self.store.read_release_log(CUPED).releases)
        first_arguments = self.build_arguments(first, index)
        second_arguments = self.build_arguments(second, index + 1)
        results = run_interleaved(self.worker_pool, first_arguments, second_arguments, mutation_index)

        new_release_ids = [release.version for release in self.store.read_release_log(CUPED).releases[release_count:]]
        protected_ids = set(new_release_ids[-1:])
        if "prune releases" not in commands:
            protected_ids.update(self.release_ids, new_release_ids)
        deleted_ids = set()
        generated_entries = []
        for command, result in zip(commands, results, strict=True):
            if result.exit_code != 0:
                assert any(refusal in result.stderr for refusal in REFUSALS), (command, result)
            elif command.startswith("prune"):
                deleted_ids.update(entry["version"] for entry in result.json if entry["deleted"])
            elif command == "release":
                assert result.json["version"] in (*self.release_ids[-1:], *new_release_ids)
            elif command != "repair":
                generated_entries += result.json
                if command == "reconfigure":
                    self.configured_id = result.json[0]["version"]

        # A run can generate a version again after it was pruned, and a trial can be pruned after its run.
        stored_ids = set(list_versions())
        for version_id in deleted_ids:
            self.seeds_by_version.pop(version_id, None)
        for entry in generated_entries:
            if entry["version"] in stored_ids or entry["version"] not in deleted_ids:
                self.seeds_by_version.setdefault(entry["version"], set()).update(entry["seeds"])
        assert not (protected_ids & deleted_ids) - stored_ids
        for version_id in new_release_ids:
            self.record_release(version_id)
        assert run_dgp("verify").exit_code == 0

    def build_arguments(self, command, index):
        return {
            "prune": ["prune", "--yes", "--json"],
            "prune releases": ["prune", "--yes", "--json", "--keep", 1],
            "release": ["release", CUPED, self.select_version(index), "--json"],
            "add seed": ["generate", CUPED, "--json", "--seeds", 5 + index],
            "reconfigure": ["generate", CUPED, "--json"],
            "trial": ["generate", CUPED, "--json", "--rows", 7, "--seeds", 0],
            "repair": ["verify", "--repair"],
        }[command]

    @rule(index=INDICES, fault=st.sampled_from(["delete file", "truncate file", "delete directory"]))
    def corrupt_latest_release(self, index, fault):
        self.is_corrupt = True
        directory = f"{CUPED}/{self.release_ids[-1]}"
        if fault == "delete directory":
            self.filesystem.remove_tree(directory)
            return
        pointers = [f"{CUPED}/latest.json"]
        if fault == "delete file" and not self.s3:
            pointers.append(f"{CUPED}/current")
        seed_files = [f"{directory}/{path}" for path in self.filesystem.list_file_sizes(directory) if "seed=" in path]
        candidates = sorted([*seed_files, *pointers * POINTER_WEIGHT])
        path = candidates[index % len(candidates)]
        if fault == "truncate file":
            self.filesystem.write_bytes(path, b"{")
        else:
            self.filesystem.remove_file(path)

    @rule()
    def repair_store(self):
        if self.is_corrupt:
            assert run_dgp("verify", "--repair").exit_code == 0
            self.is_corrupt = False

    @invariant()
    def check_versions_and_seeds(self):
        if not self.is_corrupt:
            assert {key: set(entry["seeds"]) for key, entry in list_versions().items()} == self.seeds_by_version

    @invariant()
    def check_readers_resolve_latest_release(self):
        if self.is_corrupt:
            return
        latest_id = self.release_ids[-1]
        loaded_frame = load(CUPED)
        view_frame = self.connection.sql(f"FROM {CUPED}_observed").df()
        delta_url = self.filesystem.get_url(f"{CUPED}/delta/observed")
        delta_frame = pl.read_delta(delta_url, storage_options={"allow_http": "true"} if self.s3 else None).to_pandas()
        frames = [view_frame, delta_frame]
        if not self.s3:
            frames.append(pd.read_parquet(Path(self.store.root, CUPED, "current/observed")))
        assert loaded_frame.attrs["version"] == read_latest_file(self.filesystem, CUPED) == latest_id
        assert set(view_frame.version) == set(delta_frame.version) == {latest_id}
        for frame in frames:
            assert sorted(frame.y_pre) == sorted(loaded_frame.y_pre)


@pytest.mark.parametrize(
    ("backend", "example_count"),
    [pytest.param("local", 4, marks=pytest.mark.slow), pytest.param("s3", 2, marks=pytest.mark.server)],
)
def test_store_matches_model(request, worker_pool, backend, example_count):
    s3 = request.getfixturevalue("s3") if backend == "s3" else None
    run_state_machine_as_test(
        lambda: StoreStateMachine(worker_pool, s3),
        settings=settings(
            max_examples=example_count,
            stateful_step_count=12,
            phases=[Phase.generate],  # Each example takes seconds, which is too long to shrink it.
            suppress_health_check=list(HealthCheck),
        ),
    )
