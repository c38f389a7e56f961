"""`dgp list`."""

from helpers import CUPED, OBS, assert_refused, get_latest_directory, run_dgp, stat_files


def test_json_entry_describes_version(store_path):
    entry = run_dgp("list", OBS, "--json").json[0]
    assert entry["seeds"] == [0, 1, 2]
    assert entry["rows"] == 3000
    assert entry["parameters"]["gamma_shape"] == 2.2
    assert entry["bytes"] == sum(path.stat().st_size for path in stat_files(get_latest_directory(store_path, OBS)))


def test_table_shows_version_id(store_path):
    assert get_latest_directory(store_path, CUPED).name in run_dgp("list").stdout


def test_unknown_dataset_is_refused(store_path):
    assert_refused(run_dgp("list", "nope"), "unknown dataset")
