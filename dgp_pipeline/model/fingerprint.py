"""Fingerprints: digests of everything that an estimator or a process depends on, stable across interpreter runs.

User code contributes its bytecode and every value that it reads. An installed library contributes only its version.
"""

import dis
import functools
import hashlib
import importlib.metadata
import importlib.util
import logging
import os
import re
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

import numpy as np

logger = logging.getLogger(__name__)

_LIBRARY_DIRECTORIES = (*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"))
_READ_OPERATIONS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "LOAD_CONST", "IMPORT_NAME")
_SCALAR_TYPES = (types.NoneType, bool, int, float, complex, str, bytes, range, types.EllipsisType)
# An annotation function's closure holds the class's line number, so a new comment would change the fingerprint.
_IGNORED_MEMBERS = ("_abc_impl", "__annotate__", "__annotate_func__")
_IMPORT_STATEMENT_PATTERN = re.compile(rb"(?m)^\s*(?:from +(\w+)|import +([^#\n]+))")


def compute_fingerprint(root: object) -> str:
    """Return the SHA-256 digest of the object graph that is reachable from `root`."""
    digest = hashlib.sha256()
    # Maps id(item) to its visit index. The item is kept alive so that its id cannot be reused.
    visited: dict[int, tuple[int, object]] = {}
    stack = [root]
    while stack:
        item = stack.pop()
        if type(item) in _SCALAR_TYPES:
            digest.update(repr(item).encode())
        elif id(item) in visited:
            visit_index, _ = visited[id(item)]
            digest.update(f"<{visit_index}>".encode())
        else:
            if type(item) is not tuple:  # the compiler may or may not merge equal tuples, so identity is not stable
                visited[id(item)] = (len(visited), item)
            children = list(_iter_children(item))
            digest.update(f"<{type(item).__name__} {len(children)}>".encode())
            stack.extend(children)
    return digest.hexdigest()


def _iter_children(item: object) -> Iterator[object]:
    """Yield the objects that determine the fingerprint of `item`."""
    # A subclass of a built-in container may have more state, so it is handled as any other instance.
    if type(item) is list or type(item) is tuple:
        yield from item
    elif type(item) is dict or type(item) is types.MappingProxyType:
        yield from item.items()
    elif type(item) is set or type(item) is frozenset:
        yield from sorted(map(compute_fingerprint, item))
    elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
        yield from (str(item.dtype), item.shape, hashlib.sha256(item.tobytes()).digest())
    elif isinstance(item, types.CodeType):
        yield from (_list_instructions(item), item.co_varnames, item.co_exceptiontable)
    elif isinstance(item, types.FunctionType):
        yield from _iter_function_children(item)
    elif isinstance(item, types.ModuleType):
        yield _get_library_version(item.__name__) or _list_members(item)
    elif isinstance(item, type):
        definition = _get_library_version(item.__module__) or (item.__bases__, _list_members(item))
        yield (item.__qualname__, definition)
    elif isinstance(item, property):
        yield item.fget
    elif isinstance(item, functools.cached_property):
        yield item.func
    elif isinstance(item, types.MethodType):
        yield from (item.__func__, item.__self__)
    elif not isinstance(item, logging.Logger):
        yield from _iter_instance_children(item)


def _iter_instance_children(instance: object) -> Iterator[object]:
    """Yield the class of an instance, and the state that pickle would save."""
    yield type(instance)
    if hasattr(type(instance), "__get__"):  # the pickled state of a static method or cached function omits its code
        yield getattr(instance, "__wrapped__", None)
    try:
        state = instance.__reduce_ex__(4)
        if isinstance(state, str):  # the name of a global
            yield state
        else:
            yield [list(element) if isinstance(element, Iterator) else element for element in state]
    except Exception as error:  # for example, a lock or an open file
        logger.debug("The fingerprint omits the state of an unpicklable %s: %s", type(instance).__name__, error)


def _list_instructions(code: types.CodeType) -> list[tuple[str, object]]:
    """Return each operation with its argument, except the line number that a class body stores."""
    instructions: list[tuple[str, object]] = []
    for instruction in dis.get_instructions(code):
        if instruction.opname == "STORE_NAME" and instruction.argval == "__firstlineno__":
            instructions.pop()  # the instruction that loaded the line number
        else:
            instructions.append((instruction.opname, instruction.argval))
    return instructions


def _list_members(namespace: type | types.ModuleType) -> list[tuple[str, object]]:
    """Return the attributes of a class or module, except metadata such as `__doc__` and `__file__`."""
    members = []
    for name, value in vars(namespace).items():
        is_metadata = name.startswith("__") and not isinstance(value, types.FunctionType)
        if not is_metadata and name not in _IGNORED_MEMBERS:
            members.append((name, value))
    return members


def _iter_function_children(function: types.FunctionType) -> Iterator[object]:
    """Yield a function's closure, then its library's version, or else its code and everything that the code reads."""
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:
            logger.debug("The fingerprint omits an unassigned closure variable of %s", function.__qualname__)
    global_variables = function.__globals__
    if version := _get_library_version(global_variables.get("__name__")):
        yield (function.__qualname__, version)
        return

    yield from (function.__code__, function.__defaults__, function.__kwdefaults__, vars(function))
    reads = list(_iter_reads(function.__code__))
    reads_environment = any(name in ("environ", "getenv") for _, name in reads)
    for operation, name in reads:
        if operation == "LOAD_CONST":  # any string constant may be the name of an environment variable
            yield os.environ.get(name) if reads_environment else None
        elif operation == "IMPORT_NAME":  # the import may be relative to the function's package
            yield _collect_package_contents([name, global_variables.get("__package__") or name])
        elif operation != "LOAD_ATTR" and name in global_variables:
            yield global_variables[name]


def _iter_reads(code: types.CodeType) -> Iterator[tuple[str, str]]:
    """Yield the operation and argument of each read of a name or string constant, including those in nested code."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in _READ_OPERATIONS and isinstance(instruction.argval, str):
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, types.CodeType):
            yield from _iter_reads(instruction.argval)


def _collect_package_contents(module_names: list[str]) -> list[tuple[str, object]]:
    """Return the version or source code of each module's top-level package, and of the packages that those import."""
    contents: dict[str, object] = {}
    stack = list(module_names)
    while stack:
        package = stack.pop().partition(".")[0]
        if not package or package in contents:
            continue
        contents[package] = _get_library_version(package)
        if contents[package] is None and (spec := _find_module_spec(package)):
            sources = _read_sources(spec)
            contents[package] = sources
            stack.extend(_find_imported_names(b"\n".join(sources)))
    return list(contents.items())


def _read_sources(spec: ModuleSpec) -> list[bytes]:
    """Read a module's file, or every Python file of a package."""
    if directories := spec.submodule_search_locations:
        paths = sorted(path for directory in directories for path in Path(directory).rglob("*.py"))
    else:
        paths = [Path(spec.origin or os.devnull)]
    return [path.read_bytes() for path in paths]


def _find_imported_names(source: bytes) -> list[str]:
    """Return every word in the import statements of `source` that could be a module name."""
    names: list[str] = []
    for from_package, import_list in _IMPORT_STATEMENT_PATTERN.findall(source):
        names.extend(word.decode() for word in re.findall(rb"[\w.]+", from_package or import_list))
    return names


def _find_module_spec(module_name: str) -> ModuleSpec | None:
    try:
        return importlib.util.find_spec(module_name)
    except (ImportError, ValueError) as error:
        logger.debug("Cannot locate the module %s for a fingerprint: %s", module_name, error)
        return None


@functools.cache
def _get_library_version(module_name: str | None) -> str | None:
    """Return a string with the module's name and its library's version, or None if the module is user code."""
    package = (module_name or "__main__").partition(".")[0]
    if package == "__main__":
        return None
    spec = _find_module_spec(package)
    origin = (spec.origin if spec else None) or ""
    is_installed = origin.startswith(_LIBRARY_DIRECTORIES)
    if origin in ("built-in", "frozen") or (is_installed and package in sys.stdlib_module_names):
        return f"{module_name} of Python {sys.version_info[:2]}"
    if not is_installed and package != "dgp_pipeline":
        return None
    distributions = _get_distributions_by_package().get(package) or [package.replace("_", "-")]
    try:
        versions = [importlib.metadata.version(name) for name in sorted(set(distributions))]
    except importlib.metadata.PackageNotFoundError as error:
        logger.debug("Fingerprinting %s as user code, because it has no version: %s", module_name, error)
        return None
    return f"{module_name} {versions}"


_get_distributions_by_package = functools.cache(importlib.metadata.packages_distributions)
