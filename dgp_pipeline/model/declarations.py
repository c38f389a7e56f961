"""Validate a process class, and collect its columns from the class and its design."""

import inspect
import re
from collections.abc import Iterator, Mapping

from dgp_pipeline.errors import InputError
from dgp_pipeline.model.columns import (
    KEY_ROLES,
    OBSERVED,
    OBSERVED_ROLES,
    TABLE_DESCRIPTIONS,
    Column,
    Equation,
    Role,
)
from dgp_pipeline.model.columns import column as declare_column
from dgp_pipeline.model.design import Design
from dgp_pipeline.model.parameters import Params
from dgp_pipeline.model.process import Block, Process, shared

DATASET_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_]{0,63}")

# The names that a process cannot give a column. The set is frozen: a table's column with one of these names is
# published with the prefix `x_`, which enters the version id, and a new entry would break a process that uses the name.
RESERVED_COLUMN_NAMES = frozenset(
    {
        *("axes", "calibrate", "checks", "columns", "constant", "constants", "copula", "copula_normals"),
        *("default_rows", "defaults", "definition", "definitions", "describe", "design", "draw", "drawn"),
        *("estimands", "evaluate", "given", "has", "holding", "largest_outcome", "linear", "name", "p", "revision"),
        *("rows", "scenarios", "scratch", "seed", "shape", "solve", "source", "uniform", "version"),
    }
)


def is_built_in(process: type) -> bool:
    return process.__module__.startswith("dgp_pipeline.processes.")


def require_process(process: object) -> type[Block]:
    """Return `process` if it is a valid process class, and raise InputError otherwise. No equation is evaluated."""
    if not (isinstance(process, type) and issubclass(process, Process)):
        raise InputError(f"dataset must be a name or a subclass of Model; got {process!r:.60}")
    class_name = process.__name__
    # This comes first, because a column with a reserved name would replace one of the attributes validated below.
    _reject_reserved_names(process)

    name = getattr(process, "name", None)
    if not isinstance(name, str) or not DATASET_NAME_PATTERN.fullmatch(name):
        raise InputError(
            f"{class_name}.name must be a lower-case letter followed by up to 63 lower-case letters, digits or "
            f'underscores, such as name = "{class_name.lower()}"; got {name!r:.80}'
        )
    if not isinstance(process.defaults, Params):
        raise InputError(
            f"{class_name}.defaults must be an instance of a Params subclass, such as defaults = {class_name}Params(); "
            f"got {process.defaults!r:.80}"
        )
    design = getattr(process, "design", None)
    if not isinstance(design, Design):
        raise InputError(
            f"{class_name}.design must be an instance of a design, such as design = MultiArm(3); got {design!r:.80}"
        )
    for method_name in ("calibrate", "checks", "estimands", "describe"):
        if inspect.isfunction(inspect.getattr_static(process, method_name)):
            raise InputError(f"{class_name}.{method_name} must be a @classmethod; got an instance method")
    return process


def _reject_reserved_names(process: type[Block]) -> None:
    subclasses = process.__mro__[: process.__mro__.index(Process)]
    for subclass in subclasses:
        for name, member in vars(subclass).items():
            is_reserved = name in RESERVED_COLUMN_NAMES or hasattr(Process, name)
            if is_reserved and isinstance(member, Column | shared):
                raise InputError(
                    f"{process.__name__}.{name}: Model reserves the name {name!r}; rename the column or shared value"
                )


def collect_columns(process: type[Block], params: Params) -> dict[str, Column]:
    """Return the declared and derived columns, ordered by table and then by declaration."""
    design = process.design
    members = _collect_members(process)
    declared = {name: member for name, member in members.items() if isinstance(member, Column) and member.when(params)}
    indicators = [indicator for column in declared.values() for indicator in _build_indicator_columns(column)]
    declared |= {indicator.name: indicator for indicator in indicators if indicator.name not in declared}

    # The design reads the required columns to build the derived ones, so they are verified first.
    for name, role in design.get_required_columns().items():
        if name not in declared:
            raise InputError(
                f"{process.__name__} must declare the column {name}, with Role.{role.name}, for a {design.name} design"
            )
    keys = {column.name: column for column in design.build_key_columns()}
    derived = keys | {column.name: column for column in design.build_derived_columns(declared)}
    _validate_declared_columns(process, members, declared, derived)

    columns = keys | declared | {name: column for name, column in derived.items() if name not in declared}
    table_order = list(TABLE_DESCRIPTIONS)
    return dict(sorted(columns.items(), key=lambda item: table_order.index(item[1].table)))


def _collect_members(process: type[Block]) -> dict[str, object]:
    """Return the attributes of the class and its bases, in declaration order."""
    members = {name: member for base in reversed(process.__mro__) for name, member in vars(base).items()}
    ordered_members = {name: members[name] for name in process._declaration_order if name in members}
    return ordered_members | members  # attributes set after the class was created come last


def _build_indicator_columns(column: Column) -> Iterator[Column]:
    """Yield a flag for each category of a text column except the first. Estimators get these instead of the text."""

    def build_equation(code: int) -> Equation:
        return lambda block: block[column.name] == code

    labels = [re.sub(r"[\W_]+", "_", category.lower()).strip("_") for category in column.categories]
    for code, label in enumerate(labels[1:], start=1):
        suffix = label if label and labels.count(label) == 1 else code
        description = f"1 where {column.name} is {column.categories[code]}."
        decorator = declare_column(Role.CONFOUNDER, "flag", description, derived=True, name=f"{column.name}_{suffix}")
        yield decorator(build_equation(code))


def _validate_declared_columns(
    process: type[Block], members: Mapping[str, object], declared: Mapping[str, Column], derived: Mapping[str, Column]
) -> None:
    """Raise InputError if the process's declarations conflict with its design's columns, or with each other."""
    expected_roles = {
        **process.design.get_required_columns(),
        **{name: column.role for name, column in derived.items()},
        **process.design.get_optional_columns(),
    }
    for name, role in expected_roles.items():
        label = f"{process.__name__}.{name}"
        # With the wrong role, a potential outcome would be published in the observed table.
        if name in declared and declared[name].role is not role:
            raise InputError(f"{label} must have Role.{role.name}; got Role.{declared[name].role.name}")
        if name in members and name not in declared and not isinstance(members[name], Column):
            raise InputError(
                f"{label} conflicts with a column of the experimental design; declare it with @column, or rename it"
            )

    names_by_lower_case: dict[str, str] = {}
    for name in declared:
        first_name = names_by_lower_case.setdefault(name.lower(), name)
        if first_name != name:
            raise InputError(
                f"{process.__name__} has the columns {first_name} and {name}, which differ only in letter case; "
                "rename one, because warehouses ignore case"
            )


def group_into_tables(columns: Mapping[str, Column]) -> dict[str, tuple[Column, ...]]:
    """Return the columns of each table, keys first. A table that would have only keys is omitted."""

    def select_columns(roles: tuple[Role, ...]) -> tuple[Column, ...]:
        return tuple(column for role in roles for column in columns.values() if column.role is role)

    keys = select_columns(KEY_ROLES)
    tables = {}
    for table in TABLE_DESCRIPTIONS:
        value_columns = [column for column in columns.values() if column.table == table and column not in keys]
        if value_columns:
            tables[table] = (*keys, *value_columns)
    tables[OBSERVED] = select_columns(OBSERVED_ROLES)
    return tables
