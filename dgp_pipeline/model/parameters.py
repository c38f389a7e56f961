"""Process parameters, declared with a type, bounds and a description, and validated by pydantic."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Literal, Self, TypedDict

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, ValidationError

from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.integers import format_value

type ParameterValue = bool | int | float | str

# Names that would collide with the arguments of functions that take `**params`, such as `generate`.
RESERVED_PARAMETER_NAMES = frozenset(
    {"n", "rows", "seed", "seeds", "dataset", "estimand", "estimator", "truth", "level", "workers", "progress"}
)
_TYPES_BY_NAME: dict[str, type] = {"float": float, "int": int, "bool": bool, "str": str}


@dataclass(frozen=True)
class Parameter:
    """The declaration of one parameter. `low` and `high` apply to numbers, and `choices` to strings."""

    kind: type
    default: ParameterValue
    description: str
    low: float
    high: float
    choices: tuple[str, ...]

    @property
    def allowed(self) -> str:
        """The allowed values as text, for messages and documentation."""
        if self.kind is bool:
            return "true or false"
        if self.kind is str:
            return f"one of {', '.join(self.choices)}"
        noun = "an integer" if self.kind is int else "a number"
        return f"{noun} from {self.low:.10g} to {self.high:.10g}"


def param[T: ParameterValue](
    default: T, description: str, low: float = 0, high: float = 1, *, choices: Sequence[str] = ()
) -> T:
    """Declare a parameter in a `Params` subclass. Its annotation gives its type: `float`, `int`, `bool` or `str`.

    Parameters
    ----------
    default : float, int, bool or str
        The default value.
    description : str
        One line for the data card.
    low, high : float, default 0 and 1
        The inclusive bounds of a `float` or `int` parameter.
    choices : sequence of str, optional
        The allowed values of a `str` parameter, which requires them.

    Returns
    -------
    object
        A declaration, which `Params` replaces with the default value when the class is created.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Params, param
    >>> class ExampleParams(Params):
    ...     step_count: int = param(2, "The number of steps.", low=1, high=9)
    ...     shape: str = param("linear", "The form of the effect.", choices=["linear", "step"])
    >>> ExampleParams()
    step_count=2, shape=linear
    """
    return Parameter(type(default), default, description, low, high, tuple(choices))  # type: ignore[return-value]


# Not a pydantic model, which would reserve names such as `model_config` and would not allow dataclass subclasses.
# Its helpers are module functions, because the name of each method is unavailable as a parameter name.
class Params:
    """Base class of a process's parameters, which are declared with `param`. Instances are validated and immutable.

    Parameters
    ----------
    **values
        The values that differ from the defaults. Each is converted to its declared type, so 1, 1.0 and "1" are equal,
        and give the same version id.

    Raises
    ------
    InputError
        If a name is unknown, or a value is not allowed. An invalid declaration raises it when the class is created.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Params, param
    >>> class ExampleParams(Params):
    ...     effect: float = param(2.0, "The effect on every user.", low=-10, high=10)
    >>> ExampleParams(effect="1").effect
    1.0
    >>> ExampleParams().with_values({"effect": 11})
    Traceback (most recent call last):
    dgp_pipeline.errors.InputError: effect must be a number from -10 to 10; got 11
    """

    _specs: ClassVar[dict[str, Parameter]] = {}

    def __init_subclass__(cls) -> None:
        declared_specs = _collect_specs(cls)
        cls._specs = cls._specs | declared_specs
        defaults = _validate_values(cls._specs, {}, message_prefix="the default of ")
        for name in declared_specs:
            setattr(cls, name, defaults[name])

    def __init__(self, /, **values: object) -> None:
        vars(self).update(_validate_values(self._specs, values))

    @classmethod
    def get_specs(cls) -> dict[str, Parameter]:
        """Return the declaration of each parameter, by name."""
        return cls._specs

    def to_dict(self) -> dict[str, ParameterValue]:
        """Return the value of each parameter, by name."""
        return {name: getattr(self, name) for name in self._specs}

    def with_values(self, changes: Mapping[str, object]) -> Self:
        """Return parameters with `changes` applied. They are validated as in the constructor."""
        if not changes:
            return self
        # A subclass that is a dataclass has a generated __init__, which does not validate.
        result = object.__new__(type(self))
        vars(result).update(_validate_values(self._specs, {**self.to_dict(), **changes}))
        return result

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}, because parameters are immutable; use with_values() for a copy")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(self.to_dict().values()))

    def __repr__(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.to_dict().items())


def _collect_specs(params_class: type[Params]) -> dict[str, Parameter]:
    """Return the parameters declared in the class's body, each with the type of its annotation."""
    annotations = params_class.__annotations__
    members = vars(params_class)
    specs = {}
    for name in dict.fromkeys([*annotations, *members]):
        label = f"{params_class.__name__}.{name}"
        declaration = members.get(name)
        annotation = annotations.get(name)
        if not isinstance(declaration, Parameter):
            if annotation is None and name not in params_class.get_specs():  # not an override of a parameter
                continue
            raise InputError(f'{label} must be declared as param(default, "description", low, high)')
        if name in RESERVED_PARAMETER_NAMES or hasattr(Params, name):
            raise InputError(f"{label}: the parameter name {name!r} is reserved; rename the parameter")
        # The annotation is a string under `from __future__ import annotations`.
        type_name = getattr(annotation, "__name__", str(annotation))
        kind = _TYPES_BY_NAME.get(type_name, declaration.kind)
        if kind not in _TYPES_BY_NAME.values():
            raise InputError(f"{label} must have the type float, int, bool or str; got {kind.__name__}")
        if (kind is str) != bool(declaration.choices):
            raise InputError(
                f"{label} must have choices if, and only if, its type is str; "
                f"got {kind.__name__} with choices={list(declaration.choices)}"
            )
        specs[name] = replace(declaration, kind=kind)
    return specs


def _validate_values(
    specs: Mapping[str, Parameter], values: Mapping[str, object], message_prefix: str = ""
) -> dict[str, ParameterValue]:
    """Return the canonical value of every parameter in `specs`, from `values` or else from its default."""
    for name in values:
        if name == "rows":
            raise InputError("rows is not a parameter; use n= in Python, or the dataset's rows key in dgp.toml")
        if name not in specs:
            raise create_unknown_name_error("parameter", name, specs)
    inputs = {name: values.get(name, spec.default) for name, spec in specs.items()}
    try:
        return _build_validator(tuple(specs.items())).validate_python(inputs)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        message = f"{message_prefix}{name} must be {specs[name].allowed}; got {format_value(inputs[name])}"
        raise InputError(message) from None


# As a class attribute, the validator would break pickling of the class, and change the code hash in its version id.
@functools.cache
def _build_validator(specs: tuple[tuple[str, Parameter], ...]) -> TypeAdapter[dict[str, ParameterValue]]:
    fields = {name: _build_field_type(spec) for name, spec in specs}
    return TypeAdapter(TypedDict("Values", fields))  # type: ignore[operator]


def _build_field_type(spec: Parameter) -> object:
    """Return the annotated type with which pydantic validates one parameter."""

    def normalize_input(value: object) -> object:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str):
            return value.strip()
        if isinstance(value, bool) != (spec.kind is bool):
            raise ValueError("booleans and numbers are not interchangeable")  # pydantic would convert them
        return value

    normalizer = BeforeValidator(normalize_input)
    if spec.kind is bool:
        return Annotated[bool, normalizer]
    if spec.kind is str:
        return Annotated[Literal[spec.choices], normalizer]
    bounds = Field(ge=spec.low, le=spec.high, allow_inf_nan=False)
    # Adding 0 converts -0.0 to 0.0, so that both give the same version id.
    return Annotated[spec.kind, bounds, normalizer, AfterValidator(lambda number: number + 0)]
