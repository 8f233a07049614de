"""Loads the Python code that the user names in a command or a suite. A bundle can never name code to load."""

import functools
import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from goldenstore.errors import UsageError
from goldenstore.execution.allow_list import Operator, allow_operators, registered_operators
from goldenstore.files.code_copy import on_this_host
from goldenstore.plugins import did_you_mean


def split_target(target: str) -> tuple[str, str]:
    """The two parts of `FILE.py:FUNC` or `MODULE:FUNC`. FUNC may have dots, as `Softmax.apply` has."""
    location, _, name = target.rpartition(":")
    if not location or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"'{target}' should have the form FILE.py:FUNC")
    return location, name


def load_function(target: str) -> Operator:
    """The function named by `FILE.py:FUNC` or `MODULE:FUNC`."""
    location, name = split_target(target)
    module = load_module(location)
    function: object = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        raise UsageError(f"{location} has no function '{name}'{did_you_mean(name, vars(module))}")
    return function


@functools.cache
def load_module(location: str) -> ModuleType:
    """Imports a file or a module, and lets cases call the operators that it registers."""
    path = on_this_host(location)
    if location.endswith(".py") and not path.is_file():
        raise UsageError(f"{location}: no such file")
    before = registered_operators()
    try:
        module = _import_file(path.resolve()) if location.endswith(".py") else _import_module(location)
    except (Exception, SystemExit) as error:  # The module is the user's, and may raise anything.
        raise UsageError(f"cannot import {location}: {type(error).__name__}: {error}") from error
    allow_operators(registered_operators() - before)
    return module


def _import_module(name: str) -> ModuleType:
    _search(on_this_host(".").absolute())
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    _search(path.parent)  # As when Python runs a script, the file can import its neighbours.
    loaded = sys.modules.get(path.stem)
    if loaded is not None and Path(getattr(loaded, "__file__", None) or "").resolve() == path:
        return loaded
    taken = loaded is not None or path.stem in sys.stdlib_module_names
    name = f"{path.stem}_{len(sys.modules)}" if taken else path.stem
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
