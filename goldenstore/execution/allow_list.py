"""Finds the function that a step names, among those that a bundle is allowed to call.

Bundles come from other people, so a name must reach tensor operators and nothing else: no file, import or attribute.
"""

import functools
import re
import sys
from collections.abc import Callable
from typing import Any

import torch

from goldenstore.errors import Unsupported

Operator = Callable[..., Any]

_NAME = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*")

# These reach files, the terminal or the process's state, or trust sizes and indices that could point anywhere.
_FORBIDDEN = re.compile(
    r"load|save|from_file|frombuffer|from_numpy|from_dlpack|_?print|warn|set_?|set_data|apply_|map2?_|backward"
    r"|_reshape_alias\w*|_unsafe_(?!view$)\w+|_resize_output_?|_cufft_\w+|_nested_\w+|_sparse_\w+|_test_\w+|_foobar"
    r"|_?set_\w+|_(en|dis)able_\w+|_functionalize_\w+|record_stream|share_memory_|manual_seed|seed"
    r"|(save|print|dump|obfuscation|super_kernel)_\w+|npu_change_data_ptr|npu_prefetch|unsafe_empty\w*|\w+_swapped_memory"
)

_TENSOR_METHODS = frozenset({
    "bfloat16", "bool", "byte", "cdouble", "cfloat", "chalf", "char", "double", "float", "half", "int", "long", "short",
    "type", "new_tensor", "nelement", "ndimension",
    *(f"__{side}{name}__" for side in ("", "r", "i") for name in (
        "add", "sub", "mul", "truediv", "div", "floordiv", "mod", "pow", "matmul",
        "and", "or", "xor", "lshift", "rshift",
    )),
    *(f"__{name}__" for name in (
        "getitem", "setitem", "neg", "pos", "abs", "invert", "eq", "ne", "lt", "le", "gt", "ge"
    )),
})  # fmt: skip
_TENSOR_PROPERTIES = frozenset({"T", "mT", "H", "mH", "real", "imag"})
FUNCTION_MODULES = {
    "torch.nn.functional": torch.nn.functional,
    "torch.linalg": torch.linalg,
    "torch.special": torch.special,
    "torch.fft": torch.fft,
    "torch.masked": torch.masked,
    "torch.signal.windows": torch.signal.windows,
}
_FUNCTION_HOMES = {
    *FUNCTION_MODULES,
    "torch",
    "torch._C._nn",
    "torch._C._linalg",
    "torch._C._special",
    "torch._C._fft",
    "torch.masked._ops",
    "torch.signal.windows.windows",
}
_operator_libraries = {"aten", "npu", "atb"}
_imported_operators: set[str] = set()


class Forbidden(Exception):
    """A step names something that a bundle may not call."""


def registered_operators() -> set[str]:
    """The `library::name` of every operator that torch knows now."""
    return {name.partition(".")[0] for name in torch._C._dispatch_get_all_op_names()}


def allow_operators(names: set[str]) -> None:
    """Lets cases call these `library::name` operators, which the user's own modules have registered."""
    _imported_operators.update(names)


@functools.lru_cache(maxsize=4096)
def find_operator(name: str) -> Operator:
    """The function for a dotted name, such as `torch.add` or `torch.ops.aten.add.Tensor`.

    Raises `Unsupported` for an operator that this host lacks, and `Forbidden` for a name that is no operator.
    """
    if not _NAME.fullmatch(name):
        raise Forbidden(f"'{name}' is not an operator's name")
    owner, _, attribute = name.rpartition(".")
    if name.startswith("torch.ops."):
        found = _dispatcher_operator(*name.split(".", 4)[2:])
    elif name.startswith(("torch.", "torch_npu.")) and _FORBIDDEN.fullmatch(attribute):
        raise Forbidden(f"{name} is not allowed in a case")
    elif owner == "torch":
        found = _torch_function(attribute)
    elif owner == "torch.Tensor":
        found = _tensor_method(attribute)
    elif owner in FUNCTION_MODULES:
        found = _module_function(FUNCTION_MODULES[owner], attribute)
    elif owner in ("torch_npu", "torch_npu.atb"):
        found = _npu_function(owner, attribute)
    else:
        found = None
    if found is None:
        raise Unsupported(f"this host has no operator {name}; --kernel or --import can supply it")
    return found


def known_names() -> list[str]:
    """Operator names to suggest when one is mistyped."""
    owners = {"torch": torch._C._VariableFunctions, "torch.Tensor": torch.Tensor, **FUNCTION_MODULES}
    return [f"{prefix}.{name}" for prefix, owner in owners.items() for name in dir(owner) if not name.startswith("_")]


@functools.cache
def _aten_names() -> frozenset[str]:
    return frozenset(name.removeprefix("aten::") for name in registered_operators() if name.startswith("aten::"))


def _dispatcher_operator(library: str, name: str = "", overload: str = "") -> Operator | None:
    qualified = f"{library}::{name}"
    if qualified not in _imported_operators:
        if _FORBIDDEN.fullmatch(name):
            raise Forbidden(f"torch.ops.{library}.{name} is not allowed in a case")
        # Asking the dispatcher leaves out TorchScript's built-ins, which share the namespace.
        exists = name in _aten_names() if library == "aten" else qualified in registered_operators()
        if library not in _operator_libraries or not exists:
            return None
    packet = getattr(getattr(torch.ops, library), name)
    if not overload:
        return packet
    return getattr(packet, overload) if overload in packet.overloads() else None


def _torch_function(name: str) -> Operator | None:
    if name in _aten_names() or name in torch.functional.__all__ or name in ("tensor", "as_tensor", "numel"):
        function = getattr(torch, name, None)
        return function if callable(function) and not isinstance(function, type) else None
    return None


def _tensor_method(name: str) -> Operator | None:
    if name in _TENSOR_PROPERTIES:
        return lambda tensor: getattr(torch.Tensor, name).__get__(tensor)
    if name in _TENSOR_METHODS or name in _aten_names() or name in torch.functional.__all__:
        method = getattr(torch.Tensor, name, None)
        return method if callable(method) else None
    return None


def _module_function(module: Any, name: str) -> Operator | None:
    function = None if name.startswith("_") else getattr(module, name, None)
    if not callable(function) or isinstance(function, type) or "torch_function" in name or "dispatch" in name:
        return None
    # These modules also hold what they imported for themselves, such as `importlib` and `Optional`.
    return function if getattr(function, "__module__", None) in {*_FUNCTION_HOMES, "torch._jit_internal"} else None


def _npu_function(owner: str, name: str) -> Operator | None:
    module: Any = sys.modules.get("torch_npu")  # Only the NPU device imports it.
    if module is None or not {f"npu::{name}", f"atb::{name}"} & registered_operators():
        return None
    return getattr(module if owner == "torch_npu" else getattr(module, "atb", None), name, None)
