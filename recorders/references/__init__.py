"""CPU references for operators that torch cannot run on the CPU.

A reference is a pure function with the device operator's signature. It takes and returns tensors in the operator's
own dtypes; the recorder sees to precision, `out=` and gradients. It raises what the operator raises for bad arguments,
and `Unsupported` for a mode that it does not model. Every module in this package is searched.
"""

import functools
import importlib
import pkgutil
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, TypeVar

Reference = Callable[..., Any]
Function = TypeVar("Function", bound=Reference)

_built_in: dict[str, Reference] = {}


def reference(op: str) -> Callable[[Function], Function]:
    """Registers a function as the reference of `op`, such as `torch_npu.npu_rms_norm`."""

    def register(function: Function) -> Function:
        _built_in[op] = function
        return function

    return register


@functools.cache
def all_references() -> dict[str, Reference]:
    """The built-in references, and those installed under the entry-point group `goldenstore.references`."""
    for module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(module.name)
    return {**_built_in, **{point.name: point.load() for point in entry_points(group="goldenstore.references")}}
