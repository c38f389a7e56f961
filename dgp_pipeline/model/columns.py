"""Column declarations, from which the schemas, lineage, checks and documentation are derived."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Literal, Self, overload

import numpy as np

from dgp_pipeline.errors import InputError, create_unknown_name_error
from dgp_pipeline.model.distributions import Law
from dgp_pipeline.model.numerics import Array, Value

if TYPE_CHECKING:
    from dgp_pipeline.model.process import Block


class Role(StrEnum):
    """What a column is to an estimator. The role determines the column's table, and whether it is observed.

    Attributes
    ----------
    ID, PERIOD
        The keys, which together identify a row.
    CLUSTER
        The cluster that a row belongs to.
    OUTCOME, TREATMENT, INSTRUMENT
        The observed outcome, the treatment received, and an instrument for it.
    COHORT
        The period in which a unit is first treated.
    CONFOUNDER
        A numeric covariate.
    PRE_PERIOD
        A measurement from before treatment.
    CATEGORY
        A text covariate. It is stored as text in its table, and estimators get its indicator columns.
    ORACLE
        Ground truth, which is never in the observed table.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Role, column
    >>> column(Role.TREATMENT, "flag", "Treated.", name="d")(lambda block: 1).table
    'treatment'
    """

    ID = "id"
    PERIOD = "period"
    CLUSTER = "cluster"
    OUTCOME = "outcome"
    TREATMENT = "treatment"
    INSTRUMENT = "instrument"
    COHORT = "cohort"
    CONFOUNDER = "confounder"
    PRE_PERIOD = "pre_period"
    CATEGORY = "category"
    ORACLE = "oracle"


KEY_ROLES = (Role.ID, Role.PERIOD)  # the first columns of every table
COVARIATE_ROLES = (Role.CONFOUNDER, Role.CATEGORY)
# The roles in the observed table, in column order. Estimators see no other role.
OBSERVED_ROLES = (
    *KEY_ROLES,
    Role.CLUSTER,
    Role.OUTCOME,
    Role.TREATMENT,
    Role.INSTRUMENT,
    Role.COHORT,
    Role.CONFOUNDER,
    Role.PRE_PERIOD,
)

OBSERVED = "observed"
ORACLE = "oracle"
# The order of the keys is the order of the tables.
TABLE_DESCRIPTIONS = {
    "raw_confounders": "The covariates that are drawn first.",
    "derived_features": "The covariates that are computed from the raw ones.",
    "treatment": "The treatment assignment.",
    "outcomes": "Each user's outcomes under the treatment received.",
    "y_pre": "Measurements from before treatment.",
    ORACLE: "The ground truth, which no estimator may see.",
    OBSERVED: "The columns that an estimator may see.",
}
_TABLE_BY_ROLE = {
    Role.OUTCOME: "outcomes",
    Role.TREATMENT: "treatment",
    Role.INSTRUMENT: "treatment",
    Role.COHORT: "treatment",
    Role.PRE_PERIOD: "y_pre",
    Role.ORACLE: ORACLE,
}

type ColumnKind = Literal["real", "count", "flag", "id", "text"]
type TypeName = Literal["double", "int32", "int64", "string"]
type Equation = Callable[[Block], Law | Value]
# These two take one argument, of a subclass of Process and of Params. Naming the base class would reject them.
type EquationMethod = Callable[..., Law | Value]
type ParamsPredicate = Callable[..., bool]

_TYPE_NAME_BY_KIND: dict[ColumnKind, TypeName] = {
    "real": "double",
    "count": "int32",
    "flag": "int32",
    "id": "int64",
    "text": "string",
}
_DTYPE_BY_KIND: dict[ColumnKind, np.dtype] = {
    "real": np.dtype("float64"),
    "count": np.dtype("int32"),
    "flag": np.dtype("int32"),
    "id": np.dtype("int64"),
    "text": np.dtype("int32"),
}


@dataclass(frozen=True, eq=False)
class Column:
    """A column's declaration and equation, as created by the `column` decorator.

    It is a descriptor: reading it from a block returns the column's values, which are computed once.

    Parameters
    ----------
    name, role, kind, description, low, high, categories, nullable, when
        As for `column`.
    table : str
        The table that stores the column.
    equation : callable
        Takes a block, and returns the values or the distribution to draw them from.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Poisson, Role, column
    >>> visits = column(Role.CONFOUNDER, "count", "Visits.", name="visits")(lambda block: Poisson(3))
    >>> visits.table, visits.type_name, visits.bounds
    ('raw_confounders', 'int32', '≥ 0')
    """

    name: str
    table: str
    role: Role
    kind: ColumnKind
    description: str
    low: float | None
    high: float | None
    categories: tuple[str, ...]
    nullable: bool
    when: ParamsPredicate
    equation: Equation

    @property
    def dtype(self) -> np.dtype:
        """The in-memory type. Text is held as indices into `categories`, and null as NaN."""
        return _DTYPE_BY_KIND[self.kind]

    @property
    def type_name(self) -> TypeName:
        """The Arrow name of the stored type."""
        return _TYPE_NAME_BY_KIND[self.kind]

    @property
    def bounds(self) -> str:
        """The allowed values as text, which is empty if the column is unbounded."""
        if self.categories:
            return ", ".join(self.categories)
        if self.low is not None and self.high is not None:
            return f"{self.low:g} to {self.high:g}"
        if self.low is not None:
            return f"≥ {self.low:g}"
        if self.high is not None:
            return f"≤ {self.high:g}"
        return ""

    @overload
    def __get__(self, block: Block, owner: type) -> Array: ...
    @overload
    def __get__(self, block: None, owner: type) -> Self: ...
    def __get__(self, block: Block | None, owner: type) -> Array | Self:
        if block is None:
            return self
        return block._evaluate_column(self)


def column(
    role: Role,
    kind: ColumnKind,
    description: str,
    *,
    low: float | None = None,
    high: float | None = None,
    derived: bool = False,
    categories: Sequence[str] = (),
    nullable: bool = False,
    when: ParamsPredicate = lambda params: True,
    name: str | None = None,
) -> Callable[[EquationMethod], Column]:
    """Declare a method as a column. The method returns the values, or the distribution to draw them from.

    Parameters
    ----------
    role : Role
        Determines the column's table, and whether estimators see it.
    kind : {"real", "count", "flag", "text"}
        The type of the values. The equation of a text column returns indices into `categories`.
    description : str
        One line for the data dictionary.
    low, high : float, optional
        Inclusive bounds, which are checked on every seed. `low` is always 0 for a count or flag, and `high` is always
        1 for a flag.
    derived : bool, default False
        Store a covariate in `derived_features` instead of `raw_confounders`.
    categories : sequence of str, optional
        The values of a text column.
    nullable : bool, default False
        Allow NaN in a real column, and store it as null.
    when : callable, optional
        Takes the process's parameters, and returns whether the column exists. By default it always does.
    name : str, optional
        The column's name. The default is the method's name.

    Returns
    -------
    callable
        A decorator that converts the method to a `Column`.

    Raises
    ------
    InputError
        If `role` or `kind` is unknown, if only some of the kind "text", `Role.CATEGORY` and `categories` are given, or
        if a nullable column is not real.

    Examples
    --------
    >>> from dgp_pipeline.authoring import Categorical, Model, Role, column
    >>> class Example(Model):
    ...     @column(Role.CATEGORY, "text", "The subscription plan.", categories=["free", "pro"])
    ...     def plan(self):
    ...         return Categorical([0.8, 0.2])
    >>> Example.plan.categories
    ('free', 'pro')
    """
    if role not in list(Role):
        raise create_unknown_name_error("role", role, (f"Role.{member.name}" for member in Role))
    if kind not in _DTYPE_BY_KIND:
        raise create_unknown_name_error("column kind", kind, _DTYPE_BY_KIND)
    role = Role(role)
    is_text = kind == "text"
    if is_text != bool(categories) or is_text != (role is Role.CATEGORY):
        raise InputError(
            f"column {description!r}: kind 'text', Role.CATEGORY and categories must be used together; "
            f"got kind {kind!r}, Role.{role.name} and categories={list(categories)}"
        )
    if nullable and kind != "real":
        raise InputError(f"column {description!r}: nullable=True requires kind 'real'; got {kind!r}")

    table = _TABLE_BY_ROLE.get(role, "derived_features" if derived else "raw_confounders")
    if kind in ("count", "flag"):
        low = 0
    if kind == "flag":
        high = 1

    def create_column(equation: EquationMethod) -> Column:
        return Column(
            name=name or equation.__name__,
            table=table,
            role=role,
            kind=kind,
            description=description,
            low=low,
            high=high,
            categories=tuple(categories),
            nullable=nullable,
            when=when,
            equation=equation,
        )

    return create_column
