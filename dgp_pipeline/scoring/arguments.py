"""Validate the arguments that `evaluate`, `study` and `dgp score` share, before any fit runs."""

from collections.abc import Iterable, Mapping, Sequence

from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.estimators.protocol import Estimator
from dgp_pipeline.integers import parse_integer
from dgp_pipeline.model.dataset import Dataset
from dgp_pipeline.model.seeds import Seeds, parse_seeds
from dgp_pipeline.processes import certify_user_process
from dgp_pipeline.scoring.fitting import CATE, EvaluationSpec, StudyCell
from dgp_pipeline.scoring.labels import match_estimand

type Estimators = Estimator | Mapping[str, Estimator] | Sequence[Estimator]
type Estimands = str | Sequence[str]

MAX_WORKERS = 1024
TRUTH_KINDS = ("population", "sample")


class UnknownEstimandError(InputError):
    """The dataset does not have a requested estimand."""


def parse_estimators(estimators: object) -> dict[str, Estimator]:
    """Return the estimators by name, from one function, a list of functions or a mapping of names to functions."""
    candidates = estimators if isinstance(estimators, Mapping) else _index_by_name(estimators)
    expected = "the estimator must be a function of a DataFrame, or a list or dict of such functions"
    if not candidates:
        raise InputError(f"{expected}; got an empty {type(estimators).__name__}")
    estimator_by_name: dict[str, Estimator] = {}
    for name, estimator in candidates.items():
        if not callable(estimator):
            raise InputError(f"{expected}; got {type(estimator).__name__}")
        if not isinstance(name, str) or not name:
            raise InputError(f"an estimator's name must be a non-empty string; got {name!r}")
        estimator_by_name[name] = estimator
    return estimator_by_name


def _index_by_name(estimators: object) -> dict[str, object]:
    estimator_by_name = {}
    for estimator in _wrap_in_list(estimators):
        function = getattr(estimator, "estimator", estimator)  # an OracleBound takes the name of its function
        name = getattr(function, "__name__", "estimator")
        if name in estimator_by_name:
            raise InputError(f"two estimators have the same name, {name!r}; pass a dict that names each one")
        estimator_by_name[name] = estimator
    return estimator_by_name


def _wrap_in_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def parse_study_seeds(seeds: Seeds) -> tuple[int, ...]:
    """Parse `seeds`, but reject a single number, which could mean either a count or one seed."""
    if isinstance(seeds, str) and seeds.strip().isdigit():
        as_count = f"0-{int(seeds) - 1}"
        as_seed = f"{seeds}-{seeds}"
    elif not isinstance(seeds, Iterable):
        as_count = f"range({seeds})"
        as_seed = f"[{seeds}]"
    else:
        return parse_seeds(seeds)
    raise InputError(f"seeds={seeds} is ambiguous; write {as_count} for that many seeds, or {as_seed} for that seed")


def parse_worker_count(workers: object) -> int:
    return parse_integer("workers", workers, 1, MAX_WORKERS)


def parse_estimand_options(options: Sequence[str]) -> Estimands:
    """Flatten repeated and comma-separated --estimand options to a list, which may be empty, or to "all"."""
    labels = [label for option in options for label in option.split(",")]
    return "all" if labels == ["all"] else labels


def create_evaluation_spec(
    available_estimands: Sequence[str], estimand: Estimands, level: float, truth: str, top_share: float
) -> EvaluationSpec:
    """Validate the options. `available_estimands` includes "cate" if the dataset has an effect for each row."""
    if truth not in TRUTH_KINDS:
        raise create_unknown_name_error("truth", truth, TRUTH_KINDS)
    if not isinstance(level, int | float) or not 0 < level < 1:
        raise InputError(f"level must be in (0, 1), such as 0.95; got {level!r}")
    if not isinstance(top_share, int | float) or not 0 < top_share <= 1:
        raise InputError(f"top_share must be in (0, 1]; got {top_share!r}")
    return EvaluationSpec(_resolve_estimands(estimand, available_estimands), float(level), truth, top_share)


def _resolve_estimands(requested: Estimands, available: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct estimands that `requested` names. "all" means every available one except "cate"."""
    if requested == "all":
        requested = [name for name in available if name != CATE]
    labels = _wrap_in_list(requested) or [requested]  # an empty list is reported as an unknown estimand

    estimands = []
    for label in labels:
        estimand = match_estimand(label, available)
        if not estimand:
            message = str(create_unknown_name_error("estimand", label, available))
            if label == CATE:
                message += " (cate needs an effect that is a function of the covariates, or the columns g0 and g1)"
            raise UnknownEstimandError(message)
        if estimand not in estimands:
            estimands.append(estimand)
    if CATE in estimands and len(estimands) > 1:
        raise InputError(
            f"cate must be the only estimand, because its estimators return a function; got {', '.join(estimands)}"
        )
    return tuple(estimands)


def create_study_cell(
    dataset: Dataset,
    estimators: Mapping[str, Estimator],
    estimand: Estimands,
    level: float,
    truth: str,
    top_share: float,
) -> StudyCell:
    """Validate the options against `dataset`, and certify its process if that is user-defined."""
    population = dataset.population  # calibrates now, so that an unreachable target raises here and not in a worker
    available_estimands = list(population.estimands)
    requests_cate = any(match_estimand(label, [CATE]) for label in _wrap_in_list(estimand))
    if requests_cate and population.design.get_row_effect_column(population):
        available_estimands.append(CATE)
    try:
        spec = create_evaluation_spec(available_estimands, estimand, level, truth, top_share)
    except UnknownEstimandError as error:
        raise InputError(f"{dataset.name}: {error}") from None
    certify_user_process(dataset)
    return StudyCell(dataset, estimators, spec)
