"""Importing a user's module: from a given directory if it is there, and otherwise from the installed packages."""

import hashlib
import importlib
import importlib.util
import sys
import threading
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from dgp_pipeline.errors import InputError, create_unknown_name_error, format_error

_IMPORT_LOCK = threading.RLock()  # guards the temporary change to sys.path


def load_member(directory: Path, module_name: str, member_name: str) -> Any:
    """Import a module, with `directory` first on the search path, and return one of its attributes."""
    with _IMPORT_LOCK:
        previous_modules = set(sys.modules)
        sys.path.insert(0, str(directory))
        importlib.invalidate_caches()
        try:
            module = _import_module(directory, module_name)
        except (Exception, SystemExit) as error:  # the user's code can raise anything
            cause = format_error(error)
            if not isinstance(error, InputError):
                cause = f"{type(error).__name__}: {cause}"
            message = f"cannot import {module_name} from {directory} or the installed packages: {cause}"
            raise InputError(message) from error
        finally:
            sys.path.remove(str(directory))
        for name in set(sys.modules) - previous_modules:
            if _is_local_module(name, directory, requested_module=module):
                # Workers cannot import from this directory, so they must be sent the module's code.
                cloudpickle.register_pickle_by_value(sys.modules[name])
    if not hasattr(module, member_name):
        public_names = [name for name in vars(module) if not name.startswith("_")]
        raise create_unknown_name_error(f"name in {module_name}:", member_name, public_names)
    return getattr(module, member_name)


def _is_local_module(name: str, directory: Path, requested_module: ModuleType) -> bool:
    """Return whether the imported module `name` was loaded from `directory`."""
    module = sys.modules[name]
    path = Path(getattr(module, "__file__", None) or "/")
    if module is requested_module and path.parent == directory:
        return True
    package = name.partition(".")[0]
    if package == "dgp_pipeline":  # `directory` may be a checkout of this project
        return False
    return path == directory / f"{package}.py" or path.is_relative_to(directory / package)


def _import_module(directory: Path, name: str) -> ModuleType:
    path = directory / f"{name}.py"
    is_imported = getattr(sys.modules.get(name), "__file__", None) == str(path)
    if is_imported or not path.is_file():
        return importlib.import_module(name)
    if name in sys.modules or not name.isidentifier():  # the file's name is taken, or is not a valid module name
        name = f"user_module_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
