"""The optional `dgp.toml`, which sets the store's root, the schedule and the datasets."""

import dataclasses
import os
import tomllib
import zoneinfo
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from dgp_pipeline.errors import InputError, create_unknown_name_error, format_error
from dgp_pipeline.inputs.modules import load_member
from dgp_pipeline.integers import parse_integer
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.declarations import DATASET_NAME_PATTERN
from dgp_pipeline.model.process import Block
from dgp_pipeline.model.seeds import MAX_SEEDS, format_seeds, parse_seeds
from dgp_pipeline.processes import CORE_DATASET_NAMES, get_built_in_datasets, get_scenario_datasets
from dgp_pipeline.processes.semi_synthetic import NAME as SEMI_SYNTHETIC
from dgp_pipeline.store.records import ReleaseConfiguration
from dgp_pipeline.store.roots import normalize_root

type RootLike = str | os.PathLike[str] | None
type DatasetLike = str | type[Block] | Dataset

_MISSING_TABLE_MESSAGE = (
    f'{SEMI_SYNTHETIC} needs your table: set table = "users.csv" in dgp.toml, or call semi_synthetic(table) in Python'
)
_SEMI_SYNTHETIC_KEYS = {"table", "columns", "outcome", "pre_period"}
# What each of pydantic's error types expected, in TOML's terms.
_EXPECTED_TOML_TYPES = {
    "list_type": "a list of quoted names",
    "string_type": "a quoted string",
    "bool_type": "true or false",
}


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class DatasetSection(_StrictModel):
    """The keys of a `[datasets.<name>]` section. Those typed `object` accept several forms, and are parsed later."""

    process: str | None = None
    table: str | None = None
    columns: list[str] | None = None
    outcome: str | None = None
    pre_period: str | None = None
    parameters: dict[str, object] = {}
    rows: object = None
    seeds: object = None
    fresh_seeds: object = 0
    enabled: bool = True
    delta: bool | None = None

    @property
    def reads_user_files(self) -> bool:
        """Whether the dataset comes from a user's module or table, which is read only when it is requested."""
        return ":" in (self.process or "") or self.table is not None


class ConfigFile(_StrictModel):
    """The top-level keys of `dgp.toml`."""

    root: str = "data"
    cron: str | None = None
    timezone: str = "UTC"
    scheduler: str | None = None
    delta: bool = False
    datasets: dict[str, DatasetSection] = {}


@dataclass(frozen=True)
class Config:
    """A parsed `dgp.toml`, with the root and scheduler after any overrides."""

    path: Path
    file_exists: bool
    file: ConfigFile
    root: str
    scheduler: str | None

    @property
    def enabled_dataset_names(self) -> list[str]:
        """The datasets that `dgp generate` and the schedules keep up to date."""
        sections = dict.fromkeys(CORE_DATASET_NAMES, DatasetSection()) | self.file.datasets
        return [name for name, section in sections.items() if section.enabled]

    @property
    def dataset_names(self) -> list[str]:
        """Every name that `get_dataset` accepts, with the enabled ones first."""
        return list(dict.fromkeys([*self.enabled_dataset_names, *self.file.datasets, *_get_predefined_datasets()]))

    def get_dataset(self, name: str) -> Dataset:
        if name not in self.dataset_names:
            if name == SEMI_SYNTHETIC:
                raise InputError(_MISSING_TABLE_MESSAGE)
            raise create_unknown_name_error("dataset", name, self.dataset_names)
        if name not in self.file.datasets:
            return _get_predefined_datasets()[name]
        try:
            return _build_dataset(name, self.file.datasets[name], self.path.parent)
        except InputError as error:
            raise InputError(f"{self.path}: [datasets.{name}]: {error}") from error

    def iter_candidate_datasets(self, name: str) -> Iterator[Dataset]:
        """Yield the datasets whose process may have generated a stored version of `name`."""
        if name in self.dataset_names:
            yield self.get_dataset(name)
        yield from get_built_in_datasets().values()

    def is_delta_enabled(self, name: str) -> bool:
        dataset_setting = self.file.datasets.get(name, DatasetSection()).delta
        return self.file.delta if dataset_setting is None else dataset_setting

    def reload_file(self) -> Config:
        """Read the file again, keeping this root and scheduler."""
        return dataclasses.replace(read_config(self.root, self.path), scheduler=self.scheduler)

    def get_release_configuration(self, dataset: Dataset) -> ReleaseConfiguration | None:
        """Return the settings to record in a release of `dataset`, or None if it is not the configured version."""
        if dataset.name not in self.dataset_names:
            return None
        configured = self.get_dataset(dataset.name)
        if (
            configured.process != dataset.process
            or configured.params != dataset.params
            or configured.row_count != dataset.row_count
        ):
            return None
        return ReleaseConfiguration(
            file=str(self.path) if self.file_exists else None,
            names_dataset=dataset.name in self.file.datasets,
            seeds=format_seeds(configured.seeds),
            fresh_seeds=configured.fresh_seed_count,
        )


def read_config(root: RootLike = None, path: Path | None = None) -> Config:
    """Read `path`, else `$DGP_CONFIG`, else `./dgp.toml`. `root`, then `$DGP_ROOT`, overrides the file's root."""
    environment_path = os.environ.get("DGP_CONFIG")
    path = (path or Path(environment_path or "dgp.toml")).absolute()
    file_exists = bool(environment_path) or path.exists()  # a missing $DGP_CONFIG is an error
    try:
        file = ConfigFile.model_validate(tomllib.loads(path.read_text("utf-8-sig")) if file_exists else {})
        _validate_schedule(file)
        file_root = normalize_root(file.root, path.parent)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except RecursionError:
        raise InputError(f"{path}: its brackets are nested too deeply") from None
    except ValidationError as error:
        raise InputError(f"{path}: {_describe_first_error(error)}") from error
    except ValueError as error:
        raise InputError(f"{path}: {format_error(error)}") from error

    if root is None:
        root = os.environ.get("DGP_ROOT") or file_root
    config = Config(path, file_exists, file, normalize_root(root), file.scheduler)
    for name, section in file.datasets.items():
        if not section.reads_user_files:
            config.get_dataset(name)  # reports an invalid section now, even if the command does not use it
    return config


def resolve_dataset(dataset: DatasetLike) -> Dataset:
    """Convert a name or a process class to a Dataset. Names are looked up in the current configuration."""
    if isinstance(dataset, str):
        return read_config().get_dataset(dataset)
    return dataset if isinstance(dataset, Dataset) else Dataset.from_process(dataset)


def _get_predefined_datasets() -> dict[str, Dataset]:
    return get_built_in_datasets() | get_scenario_datasets()


def _describe_first_error(error: ValidationError) -> str:
    details = error.errors()[0]
    *parent_keys, key = details["loc"][:3]
    prefix = f"[datasets.{parent_keys[1]}]: " if len(parent_keys) > 1 else ""
    if details["type"] == "extra_forbidden":
        model = DatasetSection if parent_keys else ConfigFile
        return f"{prefix}{create_unknown_name_error('key', key, model.model_fields)}"
    expected = _EXPECTED_TOML_TYPES.get(details["type"], "a table")
    return f"{prefix}{key} must be {expected}; got {details['input']!r:.60}"


def _validate_schedule(file: ConfigFile) -> None:
    if file.cron is not None:
        from croniter import croniter

        if len(file.cron.split()) > 5 or not croniter.is_valid(file.cron, strict=True):
            raise InputError(f"cron must be a valid five-field expression, such as '0 3 * * *'; got {file.cron!r}")
    if file.timezone != "UTC" and file.timezone not in zoneinfo.available_timezones():
        raise InputError(f"timezone must be an IANA name, such as Europe/Berlin; got {file.timezone!r}")


def _build_dataset(name: str, section: DatasetSection, config_directory: Path) -> Dataset:
    if not DATASET_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"a dataset name must be a lower-case letter and up to 63 lower-case letters, digits or _; got {name!r}"
        )
    base = _load_base_dataset(name, section, config_directory)
    seeds = base.seeds if section.seeds is None else section.seeds
    if not isinstance(seeds, str | list | tuple):  # `seeds = 100` could mean one seed or a hundred
        raise InputError(f'seeds must be a string such as "0-9,42" or a list such as [0, 1]; got {seeds!r}')
    return dataclasses.replace(
        base.with_overrides(section.rows, section.parameters),
        name=name,
        seeds=parse_seeds(seeds),
        fresh_seed_count=parse_integer("fresh_seeds", section.fresh_seeds, 0, MAX_SEEDS),
    )


def _load_base_dataset(name: str, section: DatasetSection, config_directory: Path) -> Dataset:
    """Return the dataset that a section starts from: a user's table or process, or a predefined dataset."""
    if section.table is not None and section.process in (None, SEMI_SYNTHETIC):
        from dgp_pipeline.inputs.user_table import create_table_dataset  # imports pandas

        table_path = config_directory / os.path.expanduser(section.table)
        return create_table_dataset(table_path, section.columns, section.outcome, section.pre_period)

    process = section.process or name
    if process == SEMI_SYNTHETIC:
        raise InputError(_MISSING_TABLE_MESSAGE)
    if misplaced_keys := section.model_fields_set & _SEMI_SYNTHETIC_KEYS:
        raise InputError(
            f"the key {min(misplaced_keys)} applies only to {SEMI_SYNTHETIC}, which needs the key table and no "
            f"other process; got the process {process!r}"
        )
    if section.reads_user_files:
        module_name, _, class_name = process.rpartition(":")
        return Dataset.from_process(load_member(config_directory, module_name.removesuffix(".py"), class_name))

    predefined = _get_predefined_datasets()
    if process not in predefined:
        prefix = "" if section.process else "a new dataset needs a process key: "
        unknown_process = create_unknown_name_error("process", process, predefined)
        raise InputError(f'{prefix}{unknown_process}; or your own, as "my_module:Mine"')
    return predefined[process]
