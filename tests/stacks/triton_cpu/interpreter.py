"""Makes kernels that were written for Triton-Ascend run in the CPU interpreter of Triton 3.9. Import it first.

That gives their real indexing, tiling, masks and order of casts, on NumPy's arithmetic. It patches Triton's internals,
so it suits only the pinned release, in a process of its own.
"""

import ast
import builtins
import os
import sys
from types import FunctionType, ModuleType, SimpleNamespace

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton
import triton._utils
import triton.language as tl
import triton.language.math
from triton.language.extra import libdevice
from triton.language.semantic import TritonSemantic
from triton.runtime import autotuner, interpreter

Builder, Handle = interpreter.InterpreterBuilder, interpreter.TensorHandle


def widened(handle):
    if handle.dtype.scalar != tl.bfloat16:
        return handle
    bits = np.ascontiguousarray(handle.data).astype(np.uint32) << 16
    return Handle(bits.view(np.float32).reshape(handle.data.shape), tl.float32)


def to_bfloat16(handle):
    values = np.array(handle.data, dtype=np.float32)
    bits = values.view(np.uint32)
    nearest_even = (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16
    return Handle(np.where(np.isnan(values), 0x7FC0, nearest_even).astype(np.uint16), tl.bfloat16)


def mend_bfloat16():
    """The interpreter does bfloat16 arithmetic on the bits, as integers, and its casts to bfloat16 truncate."""
    cast, binary, unary = Builder.cast_impl, Builder.binary_op, Builder.unary_op

    def rounded_like(operand, result):
        return to_bfloat16(result) if operand.dtype.scalar == tl.bfloat16 and result.data.dtype != bool else result

    Builder.cast_impl = lambda self, x, to: (
        to_bfloat16(widened(x)) if to.scalar == tl.bfloat16 else cast(self, widened(x), to)
    )
    Builder.binary_op = lambda self, x, y, op: rounded_like(x, binary(self, widened(x), widened(y), op))
    Builder.unary_op = lambda self, x, op: rounded_like(x, unary(self, widened(x), op))


def pass_floats_as_float32():
    """On a device, a Python float that is passed to a kernel arrives as a float32 scalar."""
    convert = interpreter._implicit_cvt
    interpreter._implicit_cvt = lambda x: (
        tl.tensor(Handle(np.array([x], np.float32), tl.float32), tl.float32) if isinstance(x, float) else convert(x)
    )


def allow_any_block_size():
    """Triton-Ascend takes blocks that are no power of two."""

    def arange(self, start, end, *, ret_ty=None):
        return self.tensor(self.builder.create_make_range(None, start, end), tl.block_type(tl.int32, [end - start]))

    triton._utils.is_power_of_two = lambda size: True
    TritonSemantic.arange = arange


def _region(offsets, sizes):
    return tuple(slice(int(start), int(start) + int(size)) for start, size in zip(offsets, sizes, strict=True))


def _block(values, like):
    return tl.tensor(Handle(values, like.dtype), tl.block_type(like.dtype, list(values.shape)))


def extract_slice(x, offsets, sizes, strides):
    part = x.handle.data[_region(offsets, sizes)]
    return _block(np.pad(part, [(0, int(size) - held) for size, held in zip(sizes, part.shape, strict=True)]), x)


def insert_slice(x, part, offsets, sizes, strides):
    values = x.handle.data.copy()
    values[_region(offsets, sizes)] = part.handle.data
    return _block(values, x)


def add_device_functions():
    """A function that a kernel imports by name escapes the interpreter, and those of Ascend's modules are absent."""

    def elementwise(function):
        return lambda x: tl.tensor(Handle(function(x.handle.data).astype(x.handle.data.dtype), x.dtype), x.type)

    for module in (triton.language.math, libdevice):
        module.tanh, module.rsqrt = elementwise(np.tanh), elementwise(lambda x: 1 / np.sqrt(x))
    for name in ("triton.language.extra.cann", "triton.language.extra.cann.extension"):
        parent, _, child = name.rpartition(".")
        sys.modules[name] = ModuleType(name)
        setattr(sys.modules[parent], child, sys.modules[name])
    for module in (tl, tl.extra.cann.extension):
        module.extract_slice, module.insert_slice = extract_slice, insert_slice


def pretend_a_card():
    """With no driver to ask, there are four vector cores, and an autotuner takes its first configuration."""
    driver = SimpleNamespace(
        utils=SimpleNamespace(get_device_properties=lambda device: {"num_vectorcore": 4, "num_aicore": 2}),
        get_current_device=lambda: 0,
        get_current_target=lambda: SimpleNamespace(backend="cpu", arch=0, warp_size=32),
        get_benchmarker=lambda: None,
    )
    triton.runtime.driver.set_active(driver)
    autotuner.Autotuner.run = lambda self, *args, **kwargs: self.fn.run(*args, **kwargs, **self.configs[0].all_kwargs())


def patch_the_language_once():
    """The interpreter patches all of `tl` again for every call, which takes longer than a small kernel does."""
    interpreter._patch_lang(FunctionType((lambda: 0).__code__, {"tl": tl, "core": tl.core}))
    interpreter._patch_lang = lambda function: SimpleNamespace(restore=lambda: None)
    interpreter.InterpretedFunction.__call__ = lambda self, *args, **kwargs: self.rewrite()(*args, **kwargs)


def combine_masks_elementwise():
    """Compiled Triton takes `a and b` element by element. The interpreter gives `b`, which drops half of a mask."""

    def combine(is_and, left, later):
        if not isinstance(left, tl.tensor):
            return (left and later()) if is_and else (left or later())
        right = later()
        if not isinstance(right, tl.tensor):
            return left if bool(right) == is_and else right
        return (left != 0) & (right != 0) if is_and else (left != 0) | (right != 0)

    def visit(self, node):
        self.generic_visit(node)
        combined = node.values[0]
        for value in node.values[1:]:
            later = ast.Lambda(ast.arguments([], [], None, [], [], None, []), value)
            arguments = [ast.Constant(isinstance(node.op, ast.And)), combined, later]
            combined = ast.Call(ast.Name("_combine_masks", ast.Load()), arguments, [])
        return ast.fix_missing_locations(ast.copy_location(combined, node))

    builtins._combine_masks = combine
    interpreter.ASTTransformer.visit_BoolOp = visit


np.seterr(all="ignore")
mend_bfloat16()
pass_floats_as_float32()
allow_any_block_size()
add_device_functions()
pretend_a_card()
patch_the_language_once()
combine_masks_elementwise()
