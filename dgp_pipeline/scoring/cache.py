"""An on-disk cache of fits: a JSON Lines file for each dataset version, evaluation spec and estimator."""

import hashlib
import json
import logging
import os
import socket
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dgp_pipeline.errors import InputError
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.model.fingerprint import compute_fingerprint
from dgp_pipeline.model.versioning import compute_version_id
from dgp_pipeline.scoring.fitting import CATE, Fit, StudyCell
from dgp_pipeline.scoring.results import EffectResult, FitResult, PredictionScore

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class CachePartition:
    """The cache files of one study cell. Each line is `[seed, seconds, {estimand: record}]`."""

    path_by_estimator: Mapping[str, Path]
    hostname: str = field(default_factory=socket.gethostname)

    @property
    def is_local(self) -> bool:
        """Whether the files are on this machine, which is false on a remote Dask worker."""
        return self.hostname == socket.gethostname()

    def store_fit(self, fit: Fit) -> None:
        """Append `fit` to its file. A failed fit is skipped, so that the next run retries it."""
        if fit.has_error:
            return
        line = json.dumps([fit.seed, fit.seconds, fit.to_records()]).encode()
        # A single unbuffered append cannot interleave with another worker's. The newline comes first, in case a crash
        # truncated the previous line.
        with self.path_by_estimator[fit.estimator].open("ab", buffering=0) as file:
            file.write(b"\n" + line)

    def iter_fits(self) -> Iterator[Fit]:
        for estimator_name, path in self.path_by_estimator.items():
            if not path.exists():
                continue
            for line in filter(None, path.read_bytes().splitlines()):
                try:
                    yield _decode_fit(estimator_name, line)
                except (ValueError, TypeError) as error:
                    logger.debug("skipping a truncated or corrupt line of %s: %s", path, error)


def _decode_fit(estimator_name: str, line: bytes) -> Fit:
    seed, seconds, records = json.loads(line)
    results: dict[str, FitResult] = {}
    sample_truths = {}
    for estimand in records:
        record = records[estimand]
        if "truth" in record:
            sample_truths[estimand] = record.pop("truth")
        if estimand == CATE:
            ignored = record.pop("ignored", None)
            results[estimand] = PredictionScore(record, ignored)
        else:
            results[estimand] = EffectResult(**record)
    return Fit(estimator_name, seed, seconds, results, sample_truths)


class FitCache:
    """A cache directory, opened for some estimators. Each estimator is identified by its fingerprint."""

    def __init__(self, directory: str | os.PathLike[str], estimators: Mapping[str, Estimator]) -> None:
        try:
            self._directory = Path(directory).absolute()
            self._directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"cannot create the cache directory {directory}: {error.strerror}") from None
        self._estimators = estimators
        self._fingerprints = {name: compute_fingerprint(estimator) for name, estimator in estimators.items()}

    def get_partition(self, cell: StudyCell) -> CachePartition:
        version_id = compute_version_id(cell.dataset)
        path_by_estimator = {}
        for name, fingerprint in self._fingerprints.items():
            key = f"{cell.spec!r} {name} {self._resolve_alias(fingerprint)}"
            digest = hashlib.sha256(key.encode()).hexdigest()[:24]
            path_by_estimator[name] = self._directory / f"{version_id}-{digest}.jsonl"
        return CachePartition(path_by_estimator)

    def record_fingerprint_aliases(self) -> None:
        """Map each estimator's current fingerprint to the one that it had when the cache was opened.

        An estimator that changes its state as it runs, such as by refitting a model, then still finds its fits.
        """
        for name, initial_fingerprint in self._fingerprints.items():
            current_fingerprint = compute_fingerprint(self._estimators[name])
            if current_fingerprint != initial_fingerprint:
                self._get_alias_path(current_fingerprint).write_text(self._resolve_alias(initial_fingerprint))

    def _resolve_alias(self, fingerprint: str) -> str:
        """Return the original fingerprint for which `fingerprint` is an alias, or else `fingerprint` itself."""
        path = self._get_alias_path(fingerprint)
        original_fingerprint = path.read_text() if path.exists() else ""
        return original_fingerprint or fingerprint

    def _get_alias_path(self, fingerprint: str) -> Path:
        return self._directory / f"{fingerprint}.same"
