"""From a function that a program called back to the name, and the arguments, that a step would have."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import FUNCTION_MODULES, Forbidden, find_operator


def is_allowed(name: str) -> bool:
    try:
        find_operator(name)
    except (Forbidden, Unsupported):
        return False
    return True


def public_name(function: Any) -> str | None:
    """None for a function that no step may call."""
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}"
    if getattr(function, "__name__", "") == "__get__":
        name = f"torch.Tensor.{getattr(function.__self__, '__name__', '')}"
        return name if is_allowed(name) else None
    return _names().get(id(function))


def without_defaults(function: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """torch's Python functions spell out every keyword for an observer, even ones that older versions lack."""
    defaults = _defaults(function) if inspect.isfunction(function) else {}
    return {
        key: value
        for key, value in kwargs.items()
        if not (key in defaults and type(value) is type(defaults[key]) and value == defaults[key])
    }


@functools.lru_cache(maxsize=1024)
def _defaults(function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function, follow_wrapped=False).parameters
    return {name: parameter.default for name, parameter in parameters.items()}


@functools.cache
def _names() -> dict[int, str]:
    """Where two modules hold one function, as with `conv2d`, the documented home comes first."""
    homes = {**FUNCTION_MODULES, "torch": torch}
    members = [(f"{home}.{name}", value) for home, module in homes.items() for name, value in vars(module).items()]
    members += [(f"torch.Tensor.{name}", getattr(torch.Tensor, name)) for name in dir(torch.Tensor)]
    names: dict[int, str] = {}
    # A function's own name goes ahead of its aliases.
    for name, value in sorted(members, key=lambda member: not _is_own_name(*member)):
        if callable(value) and id(value) not in names and is_allowed(name):
            names[id(value)] = name
    return names


def _is_own_name(name: str, value: Any) -> bool:
    return inspect.isroutine(value) and getattr(value, "__name__", "").endswith(name.rpartition(".")[2])
