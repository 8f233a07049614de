"""The models of ATB's operations, with one module for each operation or close family.

Every `Operation` subclass with a public name is found automatically. Modules whose names start with an underscore hold
helpers. Parameter names and numbers, such as `maskType` 2, are ATB's own.
"""

import functools
import importlib
import inspect
import pkgutil

from goldenstore.recorders.references.atb.operation import Operation


@functools.cache
def all_operations() -> dict[str, Operation]:
    """Returns every operation by its full name, such as `LinearOperation`, in alphabetical order."""
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        for name, kind in inspect.getmembers(module, inspect.isclass):
            defined_here = kind.__module__ == module.__name__ and not name.startswith("_")
            if defined_here and issubclass(kind, Operation) and not inspect.isabstract(kind):
                found[f"{name}Operation"] = kind()
    return dict(sorted(found.items()))
