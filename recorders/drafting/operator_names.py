"""Maps a function that a program called to the operator name, and the keyword arguments, that a step stores."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import FUNCTION_MODULES, Forbidden, find_operator
from goldenstore.recorders.references import all_references

NPU_LIBRARIES = ("torch.ops.npu.", "torch.ops.atb.")


def is_allowed(name: str) -> bool:
    try:
        find_operator(name)
    except (Forbidden, Unsupported):
        return False
    return True


def public_name(function: Any) -> str | None:
    """The dotted name under which a step can call the function, or None if it has none."""
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return f"torch.ops.{function}"
    if getattr(function, "__name__", "") == "__get__":
        name = f"torch.Tensor.{getattr(function.__self__, '__name__', '')}"
        return name if is_allowed(name) else None
    return _names().get(id(function))


def short_name(op: str) -> str:
    """`addmm` for both `torch.addmm` and `torch.ops.aten.addmm.default`."""
    return op.split(".")[3] if op.startswith("torch.ops.") else op.rpartition(".")[2]


def reference_name(op: str) -> str:
    """The name under which an operator's reference is registered.

    The dispatcher sees torch_npu's operators as `torch.ops.npu.NAME`, while their references are `torch_npu.NAME`.
    """
    if op.removesuffix(".default") in all_references():  # Such as vllm-ascend's, which have no other name.
        return op.removesuffix(".default")
    public = f"torch_npu.{short_name(op)}"
    return public if op.startswith(NPU_LIBRARIES) and public in all_references() else op


def require_reference(op: str) -> None:
    """Raises `Unsupported` unless the CPU can run the operator."""
    if op not in all_references() and not is_allowed(op):
        is_users = op.startswith("torch.ops.") and not op.startswith(("torch.ops.aten.", *NPU_LIBRARIES))
        raise Unsupported(f"there is no CPU reference for {op}" + "; --import can register its CPU kernel" * is_users)


def without_defaults(function: Any, kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The keyword arguments that differ from the function's defaults.

    torch's Python functions pass every keyword on to an observer, even those that older versions lack. Storing them
    would keep the case from running on those versions.
    """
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
    """Each allowed function's name, by its `id`.

    Where two modules hold one, as with `conv2d`, the documented one wins.
    """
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
