"""The functions that kernels take from a device's maths library or from Ascend's extensions, written in NumPy."""

import sys
from types import ModuleType

import numpy as np
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime.interpreter import interpreter_semantic

from tests.stacks.triton_cpu.shortcuts import tensor_of


def _from_torch(function):
    return lambda values: function(torch.tensor(values)).numpy()


_SAME_IN_NUMPY = (
    *("tanh", "sinh", "cosh", "sin", "cos", "tan", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt"),
    *("floor", "ceil", "trunc", "rint", "fmod", "isnan", "isinf", "copysign", "hypot", "signbit"),
)
_MATHS = {
    **{name: getattr(np, name) for name in _SAME_IN_NUMPY},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{name: _from_torch(getattr(torch, name)) for name in ("erf", "erfc", "erfinv", "lgamma")},
    "pow": np.power,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "round": lambda x: np.trunc(x.astype(np.float64) + np.copysign(0.5, x)),
    "nearbyint": np.rint,
    "finitef": np.isfinite,
    "isfinited": np.isfinite,
    "div_rn": np.divide,
    "fast_dividef": np.divide,
    "fast_expf": np.exp,
    "fast_logf": np.log,
    "fast_log2f": np.log2,
}


def _elementwise(function):
    def apply(*operands):
        tensors = [interpreter_semantic.to_tensor(operand) for operand in operands]
        given = next((tensor.dtype for tensor in tensors if tensor.dtype.is_floating()), tl.float32)
        working = tl.float64 if given == tl.float64 else tl.float32
        arrays = [tensor.to(working).handle.data for tensor in tensors]
        values, is_block = function(*arrays), any(tensor.is_block for tensor in tensors)
        if values.dtype == bool:
            return tensor_of(values, tl.int1, is_block)
        return tensor_of(values.astype(arrays[0].dtype), working, is_block).to(given)

    return apply


def _in_any_float(function):
    """Triton-Ascend's own maths functions take 16-bit floats, which Triton's refuse."""

    def apply(x):
        is_narrow = isinstance(x, tl.tensor) and x.dtype.name in ("fp16", "bf16")
        return function(x.to(tl.float32)).to(x.dtype) if is_narrow else function(x)

    return apply


def _region(offsets, sizes):
    return tuple(slice(int(start), int(start) + int(size)) for start, size in zip(offsets, sizes, strict=True))


def extract_slice(x, offsets, sizes, strides):
    part = x.handle.data[_region(offsets, sizes)]
    padding = [(0, int(size) - held) for size, held in zip(sizes, part.shape, strict=True)]
    return tensor_of(np.pad(part, padding), x.dtype, True)


def insert_slice(x, part, offsets, sizes, strides):
    values = x.handle.data.copy()
    values[_region(offsets, sizes)] = part.to(x.dtype).handle.data
    return tensor_of(values, x.dtype, True)


def get_element(x, indice):
    return tensor_of(x.handle.data[tuple(int(index) for index in indice)].reshape(1), x.dtype)


def _with_overflow_mode(cast):
    """Ascend's casts to an integer can saturate."""

    def cast_as_on_ascend(x, dtype, *others, overflow_mode=None, **options):
        if overflow_mode == "saturate":
            x = tl.minimum(tl.maximum(x, dtype.get_int_min_value()), dtype.get_int_max_value())
        return cast(x, dtype, *others, **options)

    return cast_as_on_ascend


def _add_module(name, module):
    parent, _, child = name.rpartition(".")
    sys.modules[name] = module
    setattr(sys.modules[parent], child, module)


def install():
    tl.cast = _with_overflow_mode(tl.cast)
    tl.tensor.cast = _with_overflow_mode(tl.tensor.to)
    for name, function in _MATHS.items():
        setattr(libdevice, name, _elementwise(function))
    for name in ("exp", "exp2", "log", "log2", "sin", "cos", "sqrt", "floor", "ceil"):
        for module in (tl, tl.math):
            setattr(module, name, _in_any_float(getattr(module, name)))
    tl.erf = tl.math.erf = libdevice.erf  # The interpreter's own goes element by element.
    tl.math.rint = libdevice.rint
    # A function that a kernel imports by name escapes the interpreter's patching, and `tanh` has left `tl.math`.
    tl.math.tanh, tl.math.rsqrt, tl.math.pow = libdevice.tanh, libdevice.rsqrt, libdevice.pow
    for vendor in ("cann", "ascend", "cuda"):
        if not hasattr(tl.extra, vendor):
            _add_module(f"triton.language.extra.{vendor}", ModuleType(f"triton.language.extra.{vendor}"))
        _add_module(f"triton.language.extra.{vendor}.libdevice", libdevice)
    _add_module("triton.language.extra.cann.extension", ModuleType("triton.language.extra.cann.extension"))
    for module in (tl, tl.extra.cann.extension):
        module.extract_slice, module.insert_slice, module.get_element = extract_slice, insert_slice, get_element
        module.compile_hint = module.multibuffer = lambda *arguments, **options: None
