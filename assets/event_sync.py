"""Derive Dagster's asset events from the store's records. Every asset event that the UI displays is built here.

A run yields the events as it publishes seeds. Outside a run, `sync_events` reports them to the instance.
"""

import collections
import itertools
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import dagster as dg

from dgp_pipeline.assets import metadata
from dgp_pipeline.assets.names import CALIBRATION, CERTIFICATE_CHECK, DATA_CARD, REPORT_ASSETS, DagsterNames
from dgp_pipeline.assets.partitions import add_seed_partitions
from dgp_pipeline.assets.specs import get_asset_dependencies
from dgp_pipeline.checks.check import CheckResult
from dgp_pipeline.config import Config
from dgp_pipeline.model.columns import OBSERVED
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import format_seeds
from dgp_pipeline.pipeline.planning import get_display_version
from dgp_pipeline.reports.data_card import has_card
from dgp_pipeline.store import paths
from dgp_pipeline.store.records import Certificate, Manifest, SeedFailure, compute_sha256
from dgp_pipeline.store.store import Store
from dgp_pipeline.store.version import StoreCorruptionError, Version

logger = logging.getLogger(__name__)

type AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation

DATA_VERSION_TAG = "dagster/data_version"
EVENT_PAGE_SIZE = 1000


def sync_events(instance: dg.DagsterInstance, config: Config, names: DagsterNames) -> None:
    """Report the events that `instance` lacks: for example after a killed run, a rollback or a copy of the store."""
    dataset = config.get_dataset(names.dataset)
    version = get_display_version(config, Store(config.root), dataset)
    logger.info("Synchronizing Dagster's events with version %s of %s", version.id, names.dataset)
    try:
        for event in EventSynchronizer(instance, names, dataset, version).iter_missing_events():
            instance.report_runless_asset_event(event)
    except StoreCorruptionError as error:
        # `dgp verify` reports corrupt files. They must not stop the UI, the sensor or the schedule.
        logger.info("Stopped synchronizing Dagster's events of %s: %s", names.dataset, error)


@dataclass(frozen=True)
class EventSynchronizer:
    """Builds the events that make `instance` display `version`.

    `dataset` defines the asset graph. It need not be the dataset that generated `version`.
    """

    instance: dg.DagsterInstance
    names: DagsterNames
    dataset: Dataset
    version: Version

    def iter_missing_events(
        self,
        planned_seeds: Collection[int] = (),
        planned_assets: Collection[str] = (),
        blocking_seeds: Collection[int] = (),
    ) -> Iterator[AssetEvent]:
        """Update the partitions, and yield the events that the instance lacks.

        The current run's `planned_seeds` and `planned_assets` get an event even if they have one. A failed check
        blocks the run only if it failed on one of `blocking_seeds`.
        """
        published_seeds = self.version.list_seeds()
        add_seed_partitions(self.instance, self.names, [*self.dataset.seeds, *published_seeds])
        yield from self.iter_version_events([CALIBRATION], planned_assets)

        recorded_versions = self._fetch_recorded_versions()
        stale_seeds = self._find_stale_seeds(published_seeds, recorded_versions)
        self._delete_obsolete_partitions(published_seeds, recorded_versions.keys())
        seeds_to_report = stale_seeds | set(planned_seeds).intersection(published_seeds)
        for manifest in self.version.read_valid_manifests(sorted(seeds_to_report)):
            yield from self.iter_seed_events(manifest)
        yield from self.iter_version_events(REPORT_ASSETS, planned_assets)

        if certificate := self.version.read_certificate():
            yield self._build_certificate_evaluation(certificate)
        failures = list(self.version.read_failures())
        add_seed_partitions(self.instance, self.names, [failure.seed for failure in failures])
        yield from self._iter_failure_observations(failures)
        yield from self._iter_check_evaluations(published_seeds, failures, blocking_seeds)

    def iter_seed_events(self, manifest: Manifest) -> Iterator[dg.AssetMaterialization]:
        """Yield a materialization for each table of a seed. `observed` is last, so its event implies the others."""
        for table in dict.fromkeys(file.table for file in manifest.files):
            table_metadata = metadata.build_table_metadata(self.version, manifest, table)
            yield self._build_materialization(table, table_metadata, partition=str(manifest.seed))

    def iter_version_events(
        self, asset_names: Iterable[str], planned_assets: Collection[str] = ()
    ) -> Iterator[dg.AssetMaterialization]:
        """Yield a materialization for each unpartitioned asset that is stored, and is either planned or stale."""
        for asset_name in asset_names:
            identity = self._read_asset_identity(asset_name)
            if identity and (asset_name in planned_assets or not self._is_recorded(asset_name, identity)):
                yield self._build_materialization(asset_name, {**self._build_asset_metadata(asset_name), **identity})

    def _read_asset_identity(self, asset_name: str) -> dict[str, str] | None:
        """Return the metadata that identifies the content of an unpartitioned asset, or None if it is not stored."""
        version = self.version
        if asset_name == CALIBRATION:
            return self._build_file_identity(paths.METADATA_FILE) if version.has_metadata() else None
        if asset_name == DATA_CARD:
            return self._build_file_identity(paths.CARD_FILE) if has_card(version) else None
        scorecard = version.read_report(paths.SCORECARD_FILE)
        if not scorecard:
            return None
        # Unlike the other two, the scorecard changes when the version gains seeds.
        return self._build_file_identity(paths.SCORECARD_FILE) | {"sha256": compute_sha256(scorecard)[:12]}

    def _build_file_identity(self, file_name: str) -> dict[str, str]:
        return {"version": self.version.id, "path": self.version.get_path(file_name)}

    def _build_asset_metadata(self, asset_name: str) -> metadata.Metadata:
        if asset_name == CALIBRATION:
            return metadata.build_calibration_metadata(self.version)
        if asset_name == DATA_CARD:
            return metadata.build_card_metadata(self.version, self.dataset)
        return metadata.build_scorecard_metadata(self.version)

    def _is_recorded(self, asset_name: str, identity: Mapping[str, str]) -> bool:
        """Return whether the asset's latest materialization has the metadata in `identity`."""
        event = self.instance.get_latest_materialization_event(self.names.get_asset_key(asset_name))
        if event is None or event.asset_materialization is None:
            return False
        entries = event.asset_materialization.metadata
        return all(key in entries and entries[key].value == value for key, value in identity.items())

    def _build_materialization(
        self, asset_name: str, asset_metadata: metadata.Metadata, partition: str | None = None
    ) -> dg.AssetMaterialization:
        tags = {"dagster/code_version": self.version.id, DATA_VERSION_TAG: self.version.id}
        # Without the data version of each input, Dagster displays the asset as "Unsynced".
        for upstream_name in get_asset_dependencies(self.dataset.population).get(asset_name, ()):
            upstream_key = self.names.get_asset_key(upstream_name).to_user_string()
            tags[f"dagster/input_data_version/{upstream_key}"] = self.version.id
            tags[f"dagster/input_event_pointer/{upstream_key}"] = "NULL"
        asset_key = self.names.get_asset_key(asset_name)
        return dg.AssetMaterialization(asset_key, metadata=asset_metadata, partition=partition, tags=tags)

    def _fetch_recorded_versions(self) -> dict[str, str]:
        """Return the version id of the latest materialization of `observed`, by partition key."""
        version_ids: dict[str, str] = {}
        cursor = None
        while True:
            page = self.instance.fetch_materializations(self.names.get_asset_key(OBSERVED), EVENT_PAGE_SIZE, cursor)
            for record in page.records:  # newest first
                materialization = record.asset_materialization
                assert materialization
                tags = materialization.tags or {}
                version_ids.setdefault(str(materialization.partition), tags.get(DATA_VERSION_TAG, ""))
            if not page.has_more:
                return version_ids
            cursor = page.cursor

    def _find_stale_seeds(self, published_seeds: Sequence[int], recorded_versions: Mapping[str, str]) -> set[int]:
        """Return the published seeds that Dagster displays as missing, as failed or in another version."""
        stale_seeds = {seed for seed in published_seeds if recorded_versions.get(str(seed)) != self.version.id}
        if len(stale_seeds) == len(published_seeds):
            return stale_seeds

        partition_keys = [str(seed) for seed in published_seeds]
        for table in self._list_stored_tables(published_seeds):
            asset_key = self.names.get_asset_key(table)
            # Each table can be wiped separately.
            materialized_keys = self.instance.get_materialized_partitions(asset_key)
            stale_seeds.update(seed for seed in published_seeds if str(seed) not in materialized_keys)
            statuses = self.instance.get_status_by_partition(
                asset_key, partition_keys, self.names.partitions_definition
            )
            for key, status in (statuses or {}).items():
                if status and status.value == "FAILED":
                    stale_seeds.add(int(key))
        return stale_seeds

    def _list_stored_tables(self, published_seeds: Sequence[int]) -> list[str]:
        """Return the tables of the asset graph that the version has. Its parameters may omit some."""
        manifests = (manifest for seed in published_seeds for manifest in self.version.read_valid_manifests([seed]))
        manifest = next(manifests, None)
        return [table for table in self.dataset.population.tables if manifest and manifest.get_table_files(table)]

    def _delete_obsolete_partitions(self, published_seeds: Sequence[int], recorded_keys: Iterable[str]) -> None:
        """Delete the partitions that only another version has materialized, unless they are configured or failed."""
        failed_seeds = self.version.list_seeds(paths.FAILURES_DIRECTORY)
        current_keys = {str(seed) for seed in (*published_seeds, *self.dataset.seeds, *failed_seeds)}
        registered_keys = set(self.instance.get_dynamic_partitions(self.names.partition_set))
        for key in registered_keys.intersection(recorded_keys) - current_keys:
            self.instance.delete_dynamic_partition(self.names.partition_set, key)

    def _build_certificate_evaluation(self, certificate: Certificate) -> dg.AssetCheckEvaluation:
        # The store has a certificate only if none of its checks failed.
        passed_count = sum(result.verdict == "passed" for result in certificate.checks)
        undecided_count = len(certificate.checks) - passed_count
        description = f"{passed_count} checks passed on {certificate.rows:,} rows."
        if undecided_count:
            description += f" {undecided_count} had too few rows."
        return dg.AssetCheckEvaluation(
            asset_key=self.names.get_asset_key(CALIBRATION),
            check_name=CERTIFICATE_CHECK,
            passed=not undecided_count,
            severity=dg.AssetCheckSeverity.WARN if undecided_count else dg.AssetCheckSeverity.ERROR,
            metadata=metadata.build_certificate_metadata(self.version, certificate),
            description=description,
        )

    def _iter_failure_observations(self, failures: Sequence[SeedFailure]) -> Iterator[dg.AssetObservation]:
        for failure in failures[: metadata.MAX_LISTED_SEEDS]:
            description = f"Seed {failure.seed} is not published: it {failure.reason}"
            for table in self.dataset.population.tables:
                yield dg.AssetObservation(
                    asset_key=self.names.get_asset_key(table),
                    description=description,
                    metadata={"why it failed": description},
                    partition=str(failure.seed),
                )

    def _iter_check_evaluations(
        self, published_seeds: Sequence[int], failures: Sequence[SeedFailure], blocking_seeds: Collection[int]
    ) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield one evaluation for each check. It fails for as long as the store has a seed that failed the check."""
        manifests = self.version.read_valid_manifests(published_seeds[-metadata.MAX_LISTED_SEEDS :])
        for (table, check_name), results in _group_results_by_check(itertools.chain(failures, manifests)).items():
            failed_seeds = [seed for seed, result in results.items() if result.failed]
            undecided_seeds = [seed for seed, result in results.items() if result.verdict == "too few rows"]
            severity = dg.AssetCheckSeverity.ERROR
            if failed_seeds:
                worst_seed = failed_seeds[0]
                summary = f"Seeds {format_seeds(failed_seeds, 8)} failed"
            elif undecided_seeds:
                # Dagster has no third result. A warning does not fail the run or block downstream steps.
                severity = dg.AssetCheckSeverity.WARN
                worst_seed = undecided_seeds[0]
                summary = f"Seeds {format_seeds(undecided_seeds, 8)} have too few rows for a verdict"
            else:
                worst_seed = max(results, key=lambda seed: results[seed].tolerance_ratio)
                summary = f"Seeds {format_seeds(published_seeds, 8) or 'all'} passed"
            yield dg.AssetCheckEvaluation(
                asset_key=self.names.get_asset_key(table),
                check_name=check_name,
                passed=not failed_seeds and not undecided_seeds,
                severity=severity,
                metadata=metadata.build_check_metadata(self.version, results, worst_seed),
                description=f"{summary}. Seed {worst_seed}: {results[worst_seed].comparison_text}",
                blocking=not set(failed_seeds).isdisjoint(blocking_seeds),
            )


def _group_results_by_check(
    outcomes: Iterable[Manifest | SeedFailure],
) -> dict[tuple[str, str], dict[int, CheckResult]]:
    """Return each seed's result by (table, check name). If a seed occurs twice, its first outcome takes precedence."""
    results: dict[tuple[str, str], dict[int, CheckResult]] = collections.defaultdict(dict)
    for outcome in outcomes:
        for result in outcome.checks:
            results[result.table, result.name].setdefault(outcome.seed, result)
    return results
