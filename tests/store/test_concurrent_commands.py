"""`dgp prune` and `dgp release` of the same version, with either one paused at a fixed point."""

import pytest
from helpers import CUPED, run_dgp
from interleaving import run_interleaved
from store_helpers import assert_latest_release, list_versions

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("mutation_index", range(5))
@pytest.mark.parametrize("paused_command", ["prune", "release"])
def test_version_is_either_released_or_pruned(versions, worker_pool, paused_command, mutation_index):
    prune_arguments = ["prune", "--yes"]
    release_arguments = ["release", CUPED, versions.trial]
    if paused_command == "prune":
        prune, release = run_interleaved(worker_pool, prune_arguments, release_arguments, mutation_index)
    else:
        release, prune = run_interleaved(worker_pool, release_arguments, prune_arguments, mutation_index)

    assert prune.exit_code == 0, prune.stderr
    is_released = release.exit_code == 0
    assert (versions.trial in list_versions()) == is_released
    assert_latest_release(versions.trial if is_released else versions.latest)
    assert run_dgp("verify").exit_code == 0


@pytest.mark.parametrize("mutation_index", range(5, 14))
def test_prune_waits_for_a_release_that_is_updating_its_pointers(versions, worker_pool, mutation_index):
    release, prune = run_interleaved(
        worker_pool, ["release", CUPED, versions.first], ["prune", "--yes"], mutation_index
    )
    assert (release.exit_code, prune.exit_code) == (0, 0), prune.stderr
    assert_latest_release(versions.first)
