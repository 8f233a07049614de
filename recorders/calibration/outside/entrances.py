"""Stand-ins for the functions of NumPy, torch and `math` that never ask their arguments how to handle them.

`np.zeros` has no array among its arguments, yet a reference goes on to fill its result with followed values, and
`torch.from_numpy` takes nothing but a real array. While a reference is traced, its own code sees the stand-ins under
those names. Other threads, compiled code, and NumPy, torch and golden see the real functions throughout.
"""

import contextlib
import dis
import functools
import math
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

import numpy as np
import torch

from goldenstore.recorders.calibration.outside.arrays import (
    FOLLOWER,
    FollowedArray,
    holds_followed,
    tensor_of,
    torch_dtype,
)

_MATH = {name: name for name in ("cos", "cosh", "exp", "expm1", "fabs", "log", "log1p", "log2", "sin", "sqrt", "tanh")}
_MATH |= {"atan": "arctan", "ceil": "ceil", "floor": "floor", "pow": "power"}


def is_users(frame: FrameType) -> bool:
    """Whether a frame runs a user's code, or that of a library which the user calls."""
    return frame.f_globals.get("__name__", "").partition(".")[0] not in ("goldenstore", "numpy", "torch")


def _looks_up(frame: FrameType, name: str) -> bool:
    """Whether a user's Python code is itself reading this attribute.

    Compiled code has no frame, so its look-ups seem to come from its caller. It must get the real function: `np.random`
    calls `np.empty` and writes into the result's memory without checking its type.
    """
    code = frame.f_code
    is_attribute = dis.opname[code.co_code[frame.f_lasti]] in ("LOAD_ATTR", "LOAD_METHOD")
    return is_attribute and name in code.co_names and is_users(frame)


@contextlib.contextmanager
def standing_in() -> Iterator[None]:
    before: list[tuple[ModuleType, Any]] = [(module, type(module)) for module in _STAND_INS]
    for module, kind in before:
        module.__class__ = _with_stand_ins(module, kind)
    try:
        yield
    finally:
        for module, kind in before:
            module.__class__ = kind


@functools.cache
def _with_stand_ins(module: ModuleType, kind: type) -> Any:
    """A class for the module, whose properties take the place of some of its functions."""

    def chooser(name: str, make: Callable[[Any], Any]) -> property:
        def choose(_: ModuleType) -> Any:
            real = vars(module)[name]
            is_followed = getattr(FOLLOWER.get(None), "is_following", False) and _looks_up(sys._getframe(1), name)
            return make(real) if is_followed else real

        return property(choose, lambda _, value: vars(module).__setitem__(name, value))

    return type(kind.__name__, (kind,), {name: chooser(name, make) for name, make in _STAND_INS[module].items()})


def _maker(real: Any) -> Any:
    def make(*args: Any, **kwargs: Any) -> Any:
        return _adopted(real(*args, **kwargs))

    return make


def _adopted(array: Any) -> Any:
    """A followed copy of a new array of numbers. It holds constants, which are exact."""
    is_numbers = type(array) is np.ndarray and hasattr(torch, array.dtype.name)
    return FollowedArray(tensor_of(array).clone()) if is_numbers else array


def _empty(real: Any) -> Any:
    def empty(*args: Any, **kwargs: Any) -> Any:
        array = real(*args, **kwargs)
        if not hasattr(torch, array.dtype.name):
            return array
        return FollowedArray(torch.empty(array.shape, dtype=torch_dtype(array.dtype)))

    return empty


def _full(real: Any) -> Any:
    def full(shape: Any, fill_value: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if not isinstance(fill_value, FollowedArray):
            return _adopted(real(shape, fill_value, dtype, **kwargs))
        return np.broadcast_to(fill_value, shape).astype(dtype or fill_value.dtype)

    return full


def _converter(real: Any) -> Any:
    def convert(source: Any, dtype: Any = None, **kwargs: Any) -> Any:
        if not (holds_followed(source) or isinstance(source, torch.Tensor)):
            array = real(source, dtype, **kwargs)
            return _adopted(array) if array is not source and array.base is None else array
        tensor = tensor_of(FOLLOWER.get().hand_out(source) if isinstance(source, torch.Tensor) else source)
        copy = kwargs.get("copy", real is np.array)
        copies = copy is True or getattr(copy, "name", "") == "ALWAYS"  # SciPy passes a member of an enumeration.
        tensor = tensor.to(tensor.dtype if dtype is None else torch_dtype(dtype), copy=copies)
        if real is np.ascontiguousarray:
            tensor = torch.atleast_1d(tensor).contiguous()
        tensor = tensor[(None,) * (kwargs.get("ndmin", 0) - tensor.dim())]
        is_same = isinstance(source, FollowedArray) and tensor.data_ptr() == source.tensor.data_ptr()
        return FollowedArray(tensor, is_writable=not is_same or source.is_writable)

    return convert


@functools.cache
def _scalar_type(real: Any) -> Any:
    """A class that serves as `np.float32` does, and that casts a followed value when it is called with one."""

    class Alike(type):
        def __call__(cls, value: Any = 0) -> Any:
            return tensor_cast(value) if holds_followed(value) else real(value)

        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __eq__(cls, other: Any) -> bool:
            return other is cls or bool(real == other)

        def __hash__(cls) -> int:
            return hash(real)

    def tensor_cast(value: Any) -> FollowedArray:
        tensor = tensor_of(value).to(torch_dtype(real), copy=True)
        return FollowedArray(tensor, is_scalar=tensor.dim() == 0)

    return Alike(real.__name__, (real,), {})


def _from_numpy(real: Any) -> Any:
    return lambda array: array.tensor.detach() if isinstance(array, FollowedArray) else real(array)


def _math_function(real: Any) -> Any:
    def function(*args: Any) -> Any:
        ufunc = getattr(np, _MATH[real.__name__])
        if not holds_followed(args) or len(args) != ufunc.nin:
            return real(*args)
        result = ufunc(*(FollowedArray(tensor_of(x).double().reshape(()), is_python=True) for x in args))
        return FollowedArray(result.tensor.long(), is_python=True) if real.__name__ in ("ceil", "floor") else result

    return function


_STAND_INS: dict[ModuleType, dict[str, Callable[[Any], Any]]] = {
    np: {
        **dict.fromkeys(("arange", "eye", "identity", "linspace", "ones", "tri", "zeros"), _maker),
        **dict.fromkeys(("array", "asanyarray", "asarray", "ascontiguousarray"), _converter),
        **dict.fromkeys(("float16", "float32", "float64"), _scalar_type),
        "empty": _empty,
        "full": _full,
    },
    torch: {"from_numpy": _from_numpy},
    math: dict.fromkeys(_MATH, _math_function),
}
