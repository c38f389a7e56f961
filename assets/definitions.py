"""Build Dagster definitions from a configuration, for the package's code location or for a host project."""

import logging
import os
import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path

import dagster as dg

from dgp_pipeline.assets.assets import StepObserver, build_dataset_assets
from dgp_pipeline.assets.io_manager import build_io_manager
from dgp_pipeline.assets.names import DagsterNames, Prefix, get_cleanup_key, get_io_manager_key, get_store_key
from dgp_pipeline.assets.resources import StoreResource, build_params_resource, open_cleanup_stack
from dgp_pipeline.assets.schedules import build_release_schedule
from dgp_pipeline.assets.sensors import build_sync_sensor
from dgp_pipeline.config import Config, RootLike, read_config
from dgp_pipeline.errors import InputError, format_error
from dgp_pipeline.store.roots import open_filesystem
from dgp_pipeline.store.store import Store

logger = logging.getLogger(__name__)

LISTING_TIMEOUT_SECONDS = 5.0


def build_definitions(
    config: str | os.PathLike[str] | None = None,
    *,
    key_prefix: str | Sequence[str] | None = None,
    root: RootLike = None,
    datasets: str | Sequence[str] | None = None,
) -> dg.Definitions:
    """Build the assets, checks, jobs, schedules and sensor of the datasets, to merge into a Dagster project.

    The definitions set no executor or other default for the project's jobs.

    Parameters
    ----------
    config : str or path, optional
        The path of a `dgp.toml`. The default is `$DGP_CONFIG`, then `./dgp.toml`, as for the `dgp` command.
    key_prefix : str or sequence of str, optional
        A prefix for every asset key, and for the name of every job, resource and partition set. A string is split
        at each "/". Each component consists of letters, digits and underscores.
    root : str or path, optional
        The store: a directory or `s3://bucket/prefix`. The default is `$DGP_ROOT`, then `root` in `dgp.toml`, then
        `./data`.
    datasets : str or sequence of str, optional
        The names of the datasets. The default is the enabled datasets, and any others that the store contains.
        If the store cannot be listed within 5 seconds, it is the enabled datasets alone.

    Returns
    -------
    dagster.Definitions
        One asset group and one job for each dataset, and one schedule for each enabled dataset.

    Raises
    ------
    ValueError
        If `config` is missing or invalid, `key_prefix` has an invalid component, or a dataset is unknown.

    Examples
    --------
    >>> from dgp_pipeline import build_definitions
    >>> definitions = build_definitions(key_prefix="bench", datasets="cluster_trial")
    >>> [job.name for job in definitions.jobs]
    ['bench_generate_cluster_trial']
    """
    config_path = None if config is None else Path(config)
    if config_path is not None and not config_path.is_file():
        raise InputError(f"config must be the path of an existing file; got {config}")
    loaded_config = read_config(root, config_path)
    dataset_names = [datasets] if isinstance(datasets, str) else datasets
    if not dataset_names:
        dataset_names = _list_default_datasets(loaded_config)
    return build_dataset_definitions(loaded_config, dataset_names, _parse_key_prefix(key_prefix))


def seed_partitions(dataset: str, key_prefix: str | Sequence[str] | None = None) -> dg.DynamicPartitionsDefinition:
    """Return the partitions definition of a dataset, for a downstream asset that is partitioned by seed.

    Parameters
    ----------
    dataset : str
        The name of the dataset.
    key_prefix : str or sequence of str, optional
        The `key_prefix` that was passed to `build_definitions`.

    Returns
    -------
    dagster.DynamicPartitionsDefinition
        The partitions of the dataset's tables. Each key is a seed, such as "42".

    Raises
    ------
    ValueError
        If `key_prefix` has an invalid component.

    Examples
    --------
    >>> from dgp_pipeline import seed_partitions
    >>> seed_partitions("cuped_binary_26", key_prefix="bench").name
    'bench_cuped_binary_26_seeds'
    """
    return DagsterNames(dataset, _parse_key_prefix(key_prefix)).partitions_definition


class DgpComponent(dg.Component, dg.Model, dg.Resolvable):
    """Checked benchmark datasets for causal inference, as a Dagster component.

    The parameters are the `attributes` of the component's `defs.yaml`. `build_definitions` describes their defaults.

    Parameters
    ----------
    config : str, optional
        The path of a `dgp.toml`, relative to the directory of `defs.yaml`.
    key_prefix : str, optional
        A prefix for every asset key and every name.
    root : str, optional
        The store: a directory or `s3://bucket/prefix`.
    datasets : list of str, optional
        The names of the datasets.

    Examples
    --------
    >>> from dgp_pipeline import DgpComponent
    >>> DgpComponent.resolve_from_yaml("{key_prefix: bench, datasets: [cluster_trial]}").datasets
    ['cluster_trial']
    """

    config: str | None = None
    key_prefix: str | None = None
    root: str | None = None
    datasets: list[str] | None = None

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        config_path = None if self.config is None else context.path / self.config
        return build_definitions(config_path, key_prefix=self.key_prefix, root=self.root, datasets=self.datasets)


def _parse_key_prefix(key_prefix: str | Sequence[str] | None) -> Prefix:
    if not key_prefix:
        return ()
    components = key_prefix.split("/") if isinstance(key_prefix, str) else key_prefix
    if not all(re.fullmatch(r"[A-Za-z0-9_]+", component) for component in components):
        raise InputError(f"each component of key_prefix must consist of letters, digits and _; got {key_prefix!r}")
    return tuple(components)


def list_displayed_datasets(config: Config) -> list[str]:
    """Return the enabled datasets, followed by the other defined datasets that the store contains."""
    stored_names = [name for name in Store(config.root).list_datasets() if name in config.dataset_names]
    return list(dict.fromkeys([*config.enabled_dataset_names, *stored_names]))


def _list_default_datasets(config: Config) -> list[str]:
    """Return the displayed datasets, or only the enabled ones if the store is unreachable."""
    # A missing S3 extra is a configuration error and must raise. The client's import must not count as a delay.
    open_filesystem(config.root)
    listing: Future[list[str]] = Future()

    def list_datasets() -> None:
        try:
            listing.set_result(list_displayed_datasets(config))
        except Exception as error:
            listing.set_exception(error)

    # The S3 client retries for minutes. Unlike an executor's thread, a daemon thread does not delay the process's exit.
    threading.Thread(target=list_datasets, daemon=True).start()
    try:
        return listing.result(LISTING_TIMEOUT_SECONDS)
    except (InputError, OSError) as error:
        reason = format_error(error) if listing.done() else f"no response within {LISTING_TIMEOUT_SECONDS:g} s"
        logger.warning("Defining only the enabled datasets, because listing %s failed: %s", config.root, reason)
        return config.enabled_dataset_names


def build_dataset_definitions(
    config: Config, dataset_names: Sequence[str], prefix: Prefix = (), observer: StepObserver | None = None
) -> dg.Definitions:
    """Build the definitions of `dataset_names` from a configuration that is already loaded."""
    store_key = get_store_key(prefix)
    resources: dict[str, object] = {
        store_key: StoreResource(root=config.root, scheduler=config.scheduler or ""),
        get_io_manager_key(prefix): build_io_manager(config, store_key),
        get_cleanup_key(prefix): open_cleanup_stack,
    }
    assets = []
    jobs = []
    schedules = []
    for dataset_name in dict.fromkeys(dataset_names):
        dataset = config.get_dataset(dataset_name)
        names = DagsterNames(dataset_name, prefix)
        job = dg.define_asset_job(
            names.job,
            dg.AssetSelection.groups(names.group),
            description=dataset.description,
            # The job's single step already uses every core, and a subprocess would spend seconds on imports.
            executor_def=dg.in_process_executor,
        )
        jobs.append(job)
        assets.append(build_dataset_assets(config, dataset, names, observer))
        resources[names.params_key] = build_params_resource(dataset)
        if dataset_name in config.enabled_dataset_names:
            schedules.append(build_release_schedule(config, names, job))
    sensor = build_sync_sensor(config, prefix, dataset_names)
    return dg.Definitions(assets=assets, jobs=jobs, schedules=schedules, sensors=[sensor], resources=resources)
