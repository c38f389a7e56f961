"""`dgp release`: make a stored version the latest release."""

from dgp_pipeline.cli.dagster_sync import sync_dagster
from dgp_pipeline.cli.output import print_json, print_message
from dgp_pipeline.config import read_config
from dgp_pipeline.pipeline.finalization import release_version
from dgp_pipeline.store.store import Store


def run_release(name: str, version: str, root: str | None, as_json: bool) -> int:
    config = read_config(root)
    store = Store(config.root)
    target = store.open_version(name, version)
    previous_id, seeds = release_version(config, target)
    if name in config.dataset_names:
        sync_dagster(config, store, name)

    if as_json:
        print_json({"dataset": name, "version": target.id, "previous": previous_id, "seeds": seeds})
    print_message(_format_outcome(name, target.id, previous_id))
    return 0


def _format_outcome(dataset_name: str, version_id: str, previous_id: str | None) -> str:
    if previous_id == version_id:
        return f"{version_id} is already the latest release of {dataset_name}."
    replacement = f", replacing {previous_id}" if previous_id else ""
    return (
        f"{version_id} is now the latest release of {dataset_name}{replacement}. "
        "It remains the latest until a new version is generated."
    )
