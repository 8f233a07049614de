"""Makes kernels that were written for Triton-Ascend run in the CPU interpreter of Triton 3.9. Import it first.

That gives their real indexing, tiling, masks and order of casts, on NumPy's arithmetic. It patches Triton's internals,
so it suits only the pinned release, in a process of its own.
"""

import ast
import builtins
import os
from types import FunctionType, SimpleNamespace

os.environ["TRITON_INTERPRET"] = "1"

import numpy as np
import triton
import triton._utils
import triton.language as tl
from triton.language.semantic import TritonSemantic
from triton.runtime import autotuner, interpreter

from tests.stacks.triton_cpu import block_pointers, device_functions, reductions, shortcuts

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
    dot, fma = Builder.create_dot, Builder.create_fma

    def rounded_like(operand, result):
        if result.data.dtype == bool:  # The interpreter would label a comparison with the type of its operands.
            return Handle(result.data, tl.int1)
        return to_bfloat16(result) if operand.dtype.scalar == tl.bfloat16 else result

    Builder.cast_impl = lambda self, x, to: (
        to_bfloat16(widened(x)) if to.scalar == tl.bfloat16 else cast(self, widened(x), to)
    )
    Builder.binary_op = lambda self, x, y, op: rounded_like(x, binary(self, widened(x), widened(y), op))
    Builder.unary_op = lambda self, x, op: rounded_like(x, unary(self, widened(x), op))
    Builder.create_dot = lambda self, x, y, *others: dot(self, widened(x), widened(y), *others)
    Builder.create_fma = lambda self, x, y, z: rounded_like(z, fma(self, widened(x), widened(y), widened(z)))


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


def pretend_a_card():
    """With no driver to ask, there are four vector cores, and an autotuner takes its first configuration."""
    properties = {"num_vectorcore": 4, "num_aicore": 2, "multiprocessor_count": 4, "max_shared_mem": 1 << 17}
    driver = SimpleNamespace(
        utils=SimpleNamespace(get_device_properties=lambda device: properties),
        get_current_device=lambda: 0,
        get_current_target=lambda: SimpleNamespace(backend="cpu", arch=0, warp_size=32),
        get_benchmarker=lambda: None,
    )
    triton.runtime.driver.set_active(driver)

    def run_first_configuration(self, *args, **kwargs):
        self.nargs = dict(zip(self.arg_names, args, strict=False))
        first = self.prune_configs(kwargs)[0]
        if first.pre_hook:
            first.pre_hook({**self.nargs, **kwargs, **first.all_kwargs()})
        return self.fn.run(*args, **{**first.all_kwargs(), **kwargs})

    autotuner.Autotuner.run = run_first_configuration


def count_loops_in_tensors():
    """In a compiled kernel the variable of a `range` loop is a tensor, so kernels call `.to` on it."""

    def device_range(start, stop=None, step=None, **hints):
        bounds = (0, start) if stop is None else (start, stop)
        wide = any(getattr(bound, "dtype", None) == tl.int64 for bound in (*bounds, step))
        for number in range(*bounds, 1 if step is None else step):
            yield shortcuts.tensor_of(
                np.array([number], np.int64 if wide else np.int32), tl.int64 if wide else tl.int32
            )

    def visit(self, node):
        self.generic_visit(node)
        if isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) in ("range", "tl.range"):
            node.iter.func = ast.copy_location(ast.Name("_device_range", ast.Load()), node.iter)
        return node

    builtins._device_range = device_range
    interpreter.ASTTransformer.visit_For = visit


def accept_older_spellings():
    """Triton-Ascend is built on an older Triton, which takes `tl.float32(x)` and wraps a dtype in a `constexpr`."""
    tl.dtype.__call__ = lambda self, value: tl.cast(value, self)
    tl.dtype.value = property(lambda self: self)


def patch_the_language_once():
    """The interpreter patches all of `tl` again for every call, which takes longer than a small kernel does."""
    interpreter._patch_lang(FunctionType((lambda: 0).__code__, {"tl": tl, "core": tl.core}))
    interpreter._patch_lang = lambda function: SimpleNamespace(restore=lambda: None)
    interpreter.InterpretedFunction.__call__ = lambda self, *args, **kwargs: self.rewrite()(*args, **kwargs)


def combine_masks_elementwise():
    """Compiled Triton takes `a and b` and `not a` element by element. The interpreter takes a whole mask as true."""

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

    def visit_not(self, node):
        self.generic_visit(node)
        if not isinstance(node.op, ast.Not):
            return node
        return ast.copy_location(ast.Call(ast.Name("_negate_mask", ast.Load()), [node.operand], []), node)

    builtins._combine_masks = combine
    builtins._negate_mask = lambda mask: mask == 0 if isinstance(mask, tl.tensor) else not mask
    interpreter.ASTTransformer.visit_UnaryOp = visit_not
    interpreter.ASTTransformer.visit_BoolOp = visit


np.seterr(all="ignore")
mend_bfloat16()
pass_floats_as_float32()
allow_any_block_size()
pretend_a_card()
patch_the_language_once()
combine_masks_elementwise()
count_loops_in_tensors()
accept_older_spellings()
shortcuts.install()
reductions.install()
block_pointers.install()
device_functions.install()
