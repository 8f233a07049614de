"""One module for each operation or close family. Every `Operation` subclass with a public name is found here."""

import functools
import importlib
import inspect
import pkgutil

from goldenstore.recorders.references.atb.operation import Operation


@functools.cache
def all_operations() -> dict[str, Operation]:
    """By their full names, such as `LinearOperation`, in alphabetical order."""
    found = {}
    for entry in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{entry.name}")
        for name, kind in inspect.getmembers(module, inspect.isclass):
            defined_here = kind.__module__ == module.__name__ and not name.startswith("_")
            if defined_here and issubclass(kind, Operation) and not inspect.isabstract(kind):
                found[f"{name}Operation"] = kind()
    return dict(sorted(found.items()))
