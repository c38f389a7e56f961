"""The store's JSON files, as typed records.

Field names and their order are the stored keys, so neither may change. Where a field has an alias, that is its key.
"""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from dgp_pipeline.checks.check import CheckResult
from dgp_pipeline.model.estimands import Estimate
from dgp_pipeline.model.parameters import ParameterValue
from dgp_pipeline.store.filesystem import Bytes
from dgp_pipeline.store.paths import PART_PATH_PATTERN, TABLE_NAME_PATTERN

STORE_FORMAT = 1
VERSION_ID_PATTERN = r"v[0-9a-f]{12}"

# These values become path components, so a record whose value does not match the pattern is corrupt.
type VersionId = Annotated[str, Field(pattern=f"^{VERSION_ID_PATTERN}$")]
type TableName = Annotated[str, Field(pattern=f"^{TABLE_NAME_PATTERN}$")]
type PartPath = Annotated[str, Field(pattern=f"^{PART_PATH_PATTERN}$")]
type Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class UnsupportedFormatError(Exception):
    """A record is intact, but a later release wrote it. The argument is the record's format number."""


def encode_json(content: object, indent: int | None = 1) -> bytes:
    return (json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n").encode()


def compute_sha256(data: Bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def get_current_time() -> datetime:
    """Return the current UTC time, truncated to seconds."""
    return datetime.now(UTC).replace(microsecond=0)


def _compute_digest(content: Mapping[str, object]) -> str:
    return compute_sha256(json.dumps(content, sort_keys=True).encode())


class Record(BaseModel):
    """An immutable JSON object."""

    model_config = ConfigDict(frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True)


class FileRecord(Record):
    """A record that is stored as one file, with a digest of its content so that any modification is detected."""

    format: int = STORE_FORMAT
    version: VersionId

    def to_bytes(self) -> bytes:
        content = self.model_dump(mode="json")
        return encode_json({**content, "digest": _compute_digest(content)})

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parse a file. Raise ValueError if it is corrupt, and UnsupportedFormatError if its format is newer."""
        content = json.loads(data)
        if not isinstance(content, dict):
            raise ValueError(f"a record must be a JSON object; got {type(content).__name__}")
        stored_digest = content.pop("digest", None)
        if stored_digest != _compute_digest(content):
            raise ValueError("the record's digest does not match its content")
        if content.get("format", STORE_FORMAT) > STORE_FORMAT:
            raise UnsupportedFormatError(content["format"])
        return cls.model_validate(content, by_name=False)


class GenerationSpec(Record):
    """The inputs that are needed to regenerate a version."""

    process: str
    parameters: dict[str, ParameterValue]
    rows: int  # per seed


class VersionIdentity(FileRecord, GenerationSpec):
    """The fields that a version's metadata and each of its manifests have in common."""

    dataset: str
    constants: dict[str, Estimate]


class ColumnInfo(Record):
    name: str
    type: Literal["double", "int32", "int64", "string"]
    role: str
    description: str


class TableInfo(Record):
    description: str
    columns: list[ColumnInfo]


class PopulationEffects(Record):
    """The true value of each estimand in the population."""

    population: dict[str, Estimate]


class VersionMetadata(VersionIdentity):
    """`_version.json`: everything that is needed to read a version without the code that generated it."""

    part_count: Annotated[int, Field(alias="parts")]  # per seed and table
    design: str = "binary treatment"  # Release 0.1.0 had only this design, and did not store the key.
    estimands: dict[str, str] = {}  # the description of each estimand
    row_effect: str | None = "cate"  # the oracle column that row-level predictions are scored against
    effects: PopulationEffects
    tables: dict[TableName, TableInfo]


class Certificate(FileRecord):
    """`_certificate.json`: the checks that the population passed, on `rows` rows, before any seed was published."""

    rows: int
    checks: list[CheckResult]


class DataFile(Record):
    """A manifest's entry for one Parquet file. `path` is relative to the version's directory."""

    table: TableName
    path: PartPath
    rows: int
    bytes: int
    sha256: Sha256


class Effects(PopulationEffects):
    """The population effects, and the value of each estimand in one seed's rows (None where it is undefined)."""

    sample: dict[str, float | None]


class Manifest(VersionIdentity):
    """`_manifests/seed=N.json`. A seed is published once this file exists."""

    seed: int
    effects: Effects
    files: list[DataFile]
    checks: list[CheckResult]
    libraries: dict[str, str]  # the version of each library that generated the seed

    def get_table_files(self, table: str) -> list[DataFile]:
        return [file for file in self.files if file.table == table]


class SeedFailure(FileRecord):
    """`_failures/seed=N.json`: the reason that a seed was not published."""

    seed: int
    reason: str
    checks: list[CheckResult] = []


class ReleaseConfiguration(Record):
    """The configuration that requested a release."""

    file: str | None  # the path of dgp.toml, or None for the defaults
    names_dataset: bool  # whether that file has a table for the dataset
    seeds: str
    fresh_seeds: int


class Release(FileRecord):
    """`_releases/<number>-<version>.json`, written once. The highest number is the latest release."""

    number: int
    time: datetime
    # The origin: a configured run, `dgp release`, or ("found") reconstruction for a release that had no record.
    by: Literal["configuration", "command", "found"]
    spec: Annotated[GenerationSpec | None, Field(alias="recipe")]
    seeds: str
    configuration: ReleaseConfiguration | None = None


class Ledger(FileRecord):
    """`_versions/<version>.json`: the facts about a version that must survive the loss of its directory."""

    spec: Annotated[GenerationSpec, Field(alias="recipe")]
    creation_time: Annotated[datetime, Field(alias="made")]
    seeds: str  # every seed that was ever published
    # True if the version existed before its ledger, so that it may have been a release without a record.
    predates_ledger: Annotated[bool, Field(alias="predates_record")]
    release: Release | None = None  # a backup of the version's last release record
