"""Detection and repair of lost data files, records and pointers."""

import shutil

import pytest
from helpers import CUPED, hash_files, run_dgp
from store_helpers import DATASET_DIRECTORY, ROOT, assert_latest_release, assert_repair_succeeds, list_versions

from dgp_pipeline import load

DELETION_CASES = [("observed/seed=1/*", 1), ("*/seed=77*", 77), ("_manifests/seed=77.json", 77)]


def delete_version_files(version_id, pattern):
    for path in (DATASET_DIRECTORY / version_id).glob(pattern):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@pytest.mark.parametrize(("pattern", "seed"), DELETION_CASES)
def test_every_reader_reports_incomplete_seed(versions, pattern, seed):
    delete_version_files(versions.latest, pattern)

    assert run_dgp("verify").exit_code == 1
    for command in (["sql"], ["release", CUPED, versions.latest]):
        result = run_dgp(*command)
        assert result.exit_code == 1
        assert f"Version {versions.latest} has missing or truncated files for seed {seed}." in result.stderr
    assert list_versions()[versions.latest]["damaged_seeds"] == [seed]
    with pytest.raises(RuntimeError, match="dgp verify --repair"):
        load(CUPED)


@pytest.mark.parametrize("pattern", [pattern for pattern, _ in DELETION_CASES])
@pytest.mark.parametrize("command", [["generate"], ["generate", "--rows", 5], ["verify", "--repair"]], ids=str)
def test_incomplete_seed_is_restored_byte_for_byte(versions, pattern, command):
    expected_hashes = hash_files(ROOT)
    delete_version_files(versions.latest, pattern)
    assert hash_files(ROOT) != expected_hashes

    assert run_dgp(*command).exit_code == 0

    assert hash_files(ROOT) == expected_hashes


@pytest.mark.parametrize("pattern", ["latest.json", "current", "_releases/000003-*", "_versions/{version_id}.json"])
@pytest.mark.parametrize("fault", ["truncated", "deleted"])
def test_repair_restores_pointers_and_records(versions, pattern, fault):
    (path,) = DATASET_DIRECTORY.glob(pattern.format(version_id=versions.latest))
    path.unlink()
    if fault == "truncated":
        path.write_text("")
    assert load(CUPED).attrs["version"] == versions.latest
    # A deleted ledger is not a problem: a 0.1.0 store has none either, and the next write creates it.
    is_ledger_deleted = fault == "deleted" and pattern.startswith("_versions")
    assert run_dgp("verify").exit_code == (0 if is_ledger_deleted else 1)

    assert_repair_succeeds()

    assert path.stat().st_size > 0
    assert_latest_release(versions.latest)
