"""`dgp sql`."""

from helpers import CUPED, assert_refused, get_latest_directory, run_dgp

from dgp_pipeline.store.store import Store


def test_newer_store_format_is_refused(store_path):
    metadata = Store(str(store_path)).open_version(CUPED).read_metadata()
    metadata_path = get_latest_directory(store_path, CUPED) / "_version.json"
    metadata_path.write_bytes(metadata.model_copy(update={"format": 2}).to_bytes())
    assert_refused(run_dgp("sql", CUPED), "format 2", "upgrade")
