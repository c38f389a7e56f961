"""The three results that a fit can have for one estimand: an effect, a prediction score or an error."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from dgp_pipeline.errors import format_error

# A result flattened to the column names of the fits table. The cache stores the same mapping as JSON.
type ResultRecord = dict[str, float | str]
type FitResult = EffectResult | PredictionScore | FitError


@dataclass(frozen=True)
class EffectResult:
    """What an estimator reported for one estimand. A field that it did not report is None."""

    estimate: float | None = None
    std_error: float | None = None
    ci_lower: float | None = None
    ci_upper: float | None = None
    p_value: float | None = None
    df: float | None = None
    ignored: str | None = dataclasses.field(default=None, kw_only=True)  # unrecognized labels, comma-separated

    def to_record(self) -> ResultRecord:
        return {name: value for name, value in vars(self).items() if value is not None}


EFFECT_FIELDS = tuple(field.name for field in dataclasses.fields(EffectResult) if field.name != "ignored")


@dataclass(frozen=True)
class PredictionScore:
    """The measures of one seed's predictions of each row's effect, by measure name."""

    measures: Mapping[str, float]
    ignored: str | None = None  # unrecognized labels, comma-separated

    def to_record(self) -> ResultRecord:
        record: ResultRecord = dict(self.measures)
        if self.ignored is not None:
            record["ignored"] = self.ignored
        return record


@dataclass(frozen=True)
class FitError:
    """The reason why a fit cannot be scored. The fits table still shows the values of `rejected_result`."""

    message: str
    rejected_result: EffectResult | None = None

    def to_record(self) -> ResultRecord:
        record = self.rejected_result.to_record() if self.rejected_result else {}
        record["error"] = self.message
        return record


def capture_failure[T](compute: Callable[[], T]) -> T | FitError:
    """Return `compute()`, or a FitError if it raises or calls `sys.exit`, so that one fit cannot end a study."""
    try:
        return compute()
    except (Exception, SystemExit) as error:
        return FitError(f"{type(error).__name__}: {format_error(error)}")


def validate_effect(result: EffectResult) -> EffectResult | FitError:
    """Return `result`, or a FitError for its first field that is NaN or out of range."""
    if result.estimate is not None and not math.isfinite(result.estimate):
        return FitError(f"estimate must be finite; got {result.estimate:g}", result)
    if result.std_error is not None and not 0 <= result.std_error < math.inf:
        return FitError(f"std_error must be finite and non-negative; got {result.std_error:g}", result)
    lower, upper = result.ci_lower, result.ci_upper
    if lower is not None and upper is not None and not lower <= upper:
        return FitError(f"ci_lower must be at most ci_upper; got ci_lower {lower:g}, ci_upper {upper:g}", result)
    if result.p_value is not None and not 0 <= result.p_value <= 1:
        return FitError(f"p_value must be in [0, 1]; got {result.p_value:g}", result)
    if result.df is not None and not result.df > 0:
        return FitError(f"df must be positive; got {result.df:g}", result)
    return result


def create_undefined_truth_error(estimand: str, result: EffectResult) -> FitError:
    """Return the error for a seed with no sample truth, such as the ATT of a sample with no treated unit."""
    return FitError(f"the sample {estimand} is undefined for this seed", result)
