"""The base class of every process. Its methods are equations, and an instance evaluates them on one block of units."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self, overload

import numpy as np

from dgp_pipeline.model.columns import Column
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.distributions import Copula, Law
from dgp_pipeline.model.estimands import Estimand, Estimate
from dgp_pipeline.model.evaluation import BlockState, evaluate_column, evaluate_equation, make_read_only, open_stream
from dgp_pipeline.model.numerics import Array
from dgp_pipeline.model.parameters import ParameterValue, Params
from dgp_pipeline.model.streams import Shape

if TYPE_CHECKING:
    from dgp_pipeline.checks.check import Check
    from dgp_pipeline.model.population import Population

type Block = Process[Any]  # an instance of a process, whatever its parameters: the columns of one block of units


class shared[T]:
    """Declare a method as a value that several equations use. It is computed once for each block, and not stored.

    Parameters
    ----------
    function : callable
        The method. Equations read its result as an attribute; an array is read-only.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Model, Normal, Role, column, shared
    >>> class Example(Model):
    ...     @shared
    ...     def noise(self):
    ...         return self.draw("noise", Normal())
    ...
    ...     @column(Role.ORACLE, "real", "The outcome without treatment.")
    ...     def y0(self):
    ...         return 1 + self.noise
    """

    def __init__(self, function: Callable[..., T]) -> None:
        self.function = function

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    @overload
    def __get__(self, block: None, owner: type) -> Self: ...
    @overload
    def __get__(self, block: Block, owner: type) -> T: ...
    def __get__(self, block: Block | None, owner: type) -> Self | T:
        if block is None:
            return self
        value = make_read_only(evaluate_equation(block, self.name, self.function))
        vars(block)[self.name] = value  # later reads skip the descriptor
        return value


@dataclass(frozen=True)
class Scenario:
    """A named set of parameter values, which `dgp study --scenarios` runs.

    Parameters
    ----------
    name : str
        The scenario's name, which is used as a dataset name.
    stresses : str
        One line that says which weakness of an estimator the scenario tests.
    params : mapping
        The parameter values that differ from the process's defaults.
    rows : int, optional
        The row count, if it differs from the process's default.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Scenario
    >>> Scenario("no_effect", "False positives.", {"effect": 0}, rows=500).params
    {'effect': 0}
    """

    name: str
    stresses: str
    params: Mapping[str, ParameterValue]
    rows: int | None = None


# A column cannot have the name of an attribute, so each public attribute must be in RESERVED_COLUMN_NAMES.
class Process[P: Params]:
    """One block of units, whose columns are computed when first read. `authoring.Model` documents the attributes."""

    name: ClassVar[str]
    design: ClassVar[Design]
    defaults: ClassVar[Params] = Params()
    default_rows: ClassVar[int] = 10_000
    scenarios: ClassVar[Sequence[Scenario]] = ()
    copula: ClassVar[Copula] = Copula((), {})
    revision: ClassVar[int | str] = 1
    axes: ClassVar[Sequence[str]] = ()
    _declaration_order: ClassVar[list[str]] = []

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # Columns keep their declaration order, but cloudpickle sorts the attributes of a class that it sends by value.
        names: list[str] = []
        for base in reversed(cls.__mro__):
            names.extend(vars(base).get("_declaration_order", vars(base)))
        cls._declaration_order = names

    def __init__(self, params: P, state: BlockState) -> None:
        self.p = params
        self._state = state
        unit_count = state.source.size
        users_per_unit = self.design.users_per_unit
        self.shape: Shape = (unit_count,) if users_per_unit == 1 else (unit_count, users_per_unit)

    @classmethod
    def calibrate(cls, population: Population[P]) -> dict[str, Estimate]:
        """Solve for the constants that the equations read with `constant`. Override this method to define some.

        Parameters
        ----------
        population : Population
            The population, without any constants yet.

        Returns
        -------
        dict of str to Estimate
            Each constant by name, with its numerical error.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model, solve_intercept
        >>> class Example(Model):
        ...     @classmethod
        ...     def calibrate(cls, population):
        ...         intercept, rate = solve_intercept(population.sample(lambda block: block.x), 0.3)
        ...         return {"intercept": intercept, "treatment_rate": rate}
        """
        return {}

    @classmethod
    def checks(cls, population: Population[P]) -> list[Check]:
        """Return the checks to run on every seed, besides those implied by the design and the columns' distributions.

        Parameters
        ----------
        population : Population
            The calibrated population.

        Returns
        -------
        list of Check
            Empty by default.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model, rules
        >>> class Example(Model):
        ...     @classmethod
        ...     def checks(cls, population):
        ...         return [rules("oracle", "monotone", "No harm.", {"y1 ≥ y0": lambda block: block.y1 >= block.y0})]
        """
        return []

    @classmethod
    def estimands(cls) -> Sequence[Estimand]:
        """Return the process's estimands. Override this method to add or replace some.

        Returns
        -------
        sequence of Estimand
            By default, those of the design.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model
        >>> [estimand.name for estimand in Model.estimands()]
        ['ate', 'att']
        """
        return cls.design.get_estimands()

    @classmethod
    def largest_outcome(cls, params: P) -> float:
        """Return a known extreme outcome that is so rare that the certificate's millions of draws may miss it."""
        return 0.0

    @classmethod
    def describe(cls, params: P) -> str:
        """Return a one-line description for the data card of `params`. The default is the docstring's first line."""
        for base in cls.__mro__:
            if base.__doc__ and hasattr(base, "name"):
                return base.__doc__.strip().splitlines()[0]
        return cls.name

    def draw(self, variable: str, law: Law, per_unit: int | None = None) -> Array:
        """Draw values from a distribution, using the random stream named `variable`.

        Parameters
        ----------
        variable : str
            The stream's name. A block may use each name once.
        law : Law
            The distribution.
        per_unit : int, optional
            The number of values for each unit. The default is one value for each user.

        Returns
        -------
        ndarray
            The values, with shape (unit count, `per_unit`) if `per_unit` is given.

        Raises
        ------
        ValueError
            If the block has already used the stream.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model, Normal, shared
        >>> class Example(Model):
        ...     @shared
        ...     def weekly_noise(self):
        ...         return self.draw("weekly_noise", Normal(), per_unit=8)
        """
        shape = (self._state.source.size, per_unit) if per_unit else (law.shape or self.shape)
        return law.draw(open_stream(self, variable), shape)

    def uniform(self, variable: str) -> Array:
        """Draw one uniform value in [0, 1) for each user, using the random stream named `variable`.

        Parameters
        ----------
        variable : str
            The stream's name. A block may use each name once.

        Returns
        -------
        ndarray

        Raises
        ------
        ValueError
            If the block has already used the stream.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model, shared
        >>> class Example(Model):
        ...     @shared
        ...     def is_active(self):
        ...         return self.uniform("activity") < 0.2
        """
        return open_stream(self, variable).random(self.shape)

    def linear(self, **coefficients: float) -> Array:
        """Return a linear combination of columns or shared values.

        Parameters
        ----------
        **coefficients : float
            The coefficient of each column or shared value, by name.

        Returns
        -------
        ndarray

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model, shared
        >>> class Example(Model):
        ...     @shared
        ...     def baseline(self):
        ...         return self.linear(engagement=1.5, visits=0.3)
        """
        total = np.zeros(self.shape)
        for name, coefficient in coefficients.items():
            total += coefficient * self[name]
        return total

    def constant(self, name: str) -> float:
        """Return the value of a calibrated constant.

        Parameters
        ----------
        name : str
            A key of the dict that `calibrate` returns.

        Returns
        -------
        float

        Raises
        ------
        ValueError
            If `calibrate` does not return the constant, or is still running.

        Examples
        --------
        >>> from dgp_pipeline.authoring import Model, shared, sigmoid
        >>> class Example(Model):
        ...     @shared
        ...     def propensity(self):
        ...         return sigmoid(self.constant("intercept") + self.x)
        """
        if name not in self._state.constants:
            raise ValueError(
                f"the constant {name!r} is not defined; calibrate must return it, "
                "and must not evaluate an equation that reads it"
            )
        return self._state.constants[name].value

    @shared
    def copula_normals(self) -> dict[str, Array]:
        """The correlated standard normal values of each column in `copula`."""
        normals = [open_stream(self, name).standard_normal(self.shape) for name in self.copula.columns]
        return self.copula.mix(normals)

    def has(self, name: str) -> bool:
        """Return whether the process has a column or shared value called `name`, with the current parameters."""
        return name in self._state.columns or isinstance(getattr(type(self), name, None), shared)

    def __getitem__(self, name: str) -> Array:
        values: Array = getattr(self, name)
        return values

    def __getattr__(self, name: str) -> Array:
        """Evaluate a column that is not a class attribute, such as one that the design derives."""
        columns = self._state.columns if "_state" in vars(self) else {}
        if name in columns:
            return evaluate_column(self, columns[name])
        if name.startswith("__"):  # a protocol lookup, such as by `copy`, needs no suggestion
            raise AttributeError(name)
        message = f"there is no column or shared value {name!r}"
        if "p" in vars(self) and name in self.p.get_specs():
            message += f"; read the parameter as self.p.{name}"
        elif matches := difflib.get_close_matches(name, [*columns, *dir(type(self))], n=1):
            message += f"; did you mean {matches[0]!r}?"
        raise AttributeError(message)

    def _evaluate_column(self, column: Column) -> Array:
        # For `Column.__get__`, which cannot import evaluation.py without an import cycle.
        return evaluate_column(self, column)
