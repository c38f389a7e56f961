"""`dgp sql`: print the statements that define views over a store's tables."""

from collections.abc import Sequence

import click

from dgp_pipeline.cli.output import print_json
from dgp_pipeline.config import read_config
from dgp_pipeline.errors import InputError
from dgp_pipeline.store.pointers import find_stale_pointers
from dgp_pipeline.store.sql_views import DIALECTS, ViewOptions
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import StoreCorruptionError


def run_sql(
    names: Sequence[str], dialect: str, prefix: str | None, version: str, root: str | None, as_json: bool
) -> int:
    store = Store(read_config(root).root)
    dataset_names = _select_datasets(store, names)
    is_pinned = version != "latest"
    if len(dataset_names) > 1 and (prefix is not None or is_pinned):
        raise InputError(f"--prefix and --version require exactly one DATASET; got {', '.join(dataset_names)}")

    statements: list[str] = []
    for name in dataset_names:
        stored_version = store.open_version(name, version)
        stored_version.require_complete_seeds()
        if not is_pinned:
            _require_current_pointers(store, name)
        view_prefix = f"{name}_" if prefix is None else prefix
        statements += DIALECTS[dialect](ViewOptions(stored_version, is_pinned, view_prefix))

    if as_json:
        print_json(statements)
    else:
        for statement in statements:
            click.echo(f"{statement};")
    return 0


def _select_datasets(store: Store, names: Sequence[str]) -> list[str]:
    """Return the named datasets. The default is those that have a release, or all if none has."""
    dataset_names = store.select_datasets(names)
    if not dataset_names:
        raise InputError(f"the {store.empty_message}")
    if names:
        return dataset_names
    released_names = [name for name in dataset_names if store.read_release_log(name).latest]
    return released_names or dataset_names


def _require_current_pointers(store: Store, dataset_name: str) -> None:
    """Raise StoreCorruptionError if `latest.json` or `current`, which unpinned views read, is stale."""
    stale_pointers = find_stale_pointers(store.filesystem, dataset_name, store.read_release_log(dataset_name))
    if problem := next(stale_pointers, None):
        raise StoreCorruptionError.from_file(store.filesystem.get_url(problem.path), problem.state)
