"""Sends the commonest operations of Triton's interpreter straight to NumPy, which makes it several times faster.

The interpreter spends most of its time on checking and promoting types. A shortcut takes only operands whose promotion
is plain, and leaves all others to the interpreter, so the results are the same bit for bit.
"""

import dataclasses
import math

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

Handle, Tensor = interpreter.TensorHandle, tl.tensor

# Of two of these types, the one with the higher rank is the type of the result.
_RANKS = {"int32": 0, "int64": 1, "fp32": 2}
_BY_RANK = [(tl.int32, np.int32), (tl.int64, np.int64), (tl.float32, np.float32)]
_FLOAT_RANK = 2
_block_facts = {}


def tensor_of(values, dtype, is_block=False):
    """A Triton tensor that holds these values. A scalar holds an array of one element."""
    key = (dtype.name, values.shape if is_block else ())
    facts = _block_facts.get(key)
    if facts is None:
        facts = _block_facts[key] = {
            "type": tl.block_type(dtype, list(values.shape)) if is_block else dtype,
            "dtype": dtype,
            "shape": tl.tuple([tl.constexpr(size) for size in key[1]]),
            "numel": tl.constexpr(math.prod(key[1])),
            "is_block": is_block,
        }
    tensor = Tensor.__new__(Tensor)
    tensor.__dict__.update(facts)
    tensor.handle = Handle(values, dtype)
    return tensor


def _operand(value):
    """The values of an operand, its rank (None if it has no shortcut), and whether it is a block."""
    if type(value) is tl.constexpr:
        value = value.value
    if type(value) is Tensor:
        return value.handle.data, _RANKS.get(value.dtype.name), value.is_block
    if type(value) is int and -(2**31) <= value < 2**31:
        return value, 0, False
    if type(value) is float and (value == 0 or 2.0**-126 <= abs(value) <= 3.4e38):
        return value, _FLOAT_RANK, False
    return None, None, False


def _add_binary(name, function, ranks=(0, 1, 2), compares=False, reflected=False):
    slow = getattr(Tensor, name)
    adds_to_pointers, combines_masks = function is np.add, function in (np.bitwise_and, np.bitwise_or)

    def method(self, other, **options):
        left, left_rank = self.handle.data, _RANKS.get(self.dtype.name)
        right, right_rank, is_block = _operand(other)
        is_block = is_block or self.is_block
        if left_rank is not None and right_rank is not None and max(left_rank, right_rank) in ranks:
            dtype, numpy_type = _BY_RANK[max(left_rank, right_rank)]
            left, right = np.asarray(left, numpy_type), np.asarray(right, numpy_type)
            values = function(right, left) if reflected else function(left, right)
            return tensor_of(values, tl.int1 if compares else dtype, is_block)
        if adds_to_pointers and right_rank in (0, 1) and type(self.dtype) is tl.pointer_type:
            width = max(1, self.dtype.element_ty.primitive_bitwidth // 8)
            return tensor_of(left + np.multiply(right, width, dtype=np.int64).view(np.uint64), self.dtype, is_block)
        if combines_masks and type(other) is Tensor and self.dtype.name == other.dtype.name == "int1":
            return tensor_of(function(left, right), tl.int1, is_block)
        return slow(self, other, **options)

    setattr(Tensor, name, method)


def _shorten_arithmetic():
    def truncating_division(left, right):
        return (left - np.fmod(left, right)) // right

    every, integers = (0, 1, 2), (0, 1)
    for name, function, ranks in [
        ("add", np.add, every),
        ("sub", np.subtract, every),
        ("mul", np.multiply, every),
        ("truediv", np.divide, (_FLOAT_RANK,)),
        ("floordiv", truncating_division, integers),
        ("mod", np.fmod, integers),
        ("and", np.bitwise_and, integers),
        ("or", np.bitwise_or, integers),
    ]:
        _add_binary(f"__{name}__", function, ranks)
        _add_binary(f"__r{name}__", function, ranks, reflected=True)
    comparisons = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal, "eq": np.equal}
    for name, function in comparisons.items():
        _add_binary(f"__{name}__", function, compares=True)


def _shorten_types():
    """The interpreter builds its table of NumPy types anew for every value, and checks every integer for overflow."""
    numpy_type, known, construct = interpreter._get_np_dtype, {}, Tensor.__init__

    def remembered_type(dtype):
        if dtype.name not in known:
            known[dtype.name] = numpy_type(dtype)
        return known[dtype.name]

    def init(self, handle, type):
        construct(self, handle, type)
        self.is_block = type.is_block()

    interpreter._get_np_dtype = remembered_type
    Handle.__post_init__ = lambda self: None
    Tensor.__init__ = init
    builder = interpreter.interpreter_builder
    builder.options = dataclasses.replace(builder.options, sanitize_overflow=False)  # It reports only in debug mode.


def _shorten_memory():
    load, store, builder = tl.load, tl.store, interpreter.interpreter_builder

    def spread(values, shape):
        return values if values.shape == shape else np.broadcast_to(values, shape)

    def mask_for(pointer, mask):
        """The mask in the pointer's shape, or None where the interpreter must see to the call."""
        if type(pointer) is not Tensor or pointer.dtype.element_ty.name == "int1":
            return None
        shape = pointer.handle.data.shape
        if mask is None:
            return np.ones(shape, bool)
        if type(mask) is not Tensor or mask.dtype.name != "int1" or mask.is_block > pointer.is_block:
            return None
        given = mask.handle.data
        fits = given.shape == shape or np.broadcast_shapes(given.shape, shape) == shape
        return spread(given, shape) if fits else None

    def fast_load(pointer, mask=None, other=None, **hints):
        chosen = mask_for(pointer, mask)
        if chosen is None or not (other is None or (type(other) in (int, float) and other == 0)):
            return load(pointer, mask, other, **hints)
        dtype = pointer.dtype.element_ty
        return tensor_of(
            builder.create_masked_load(pointer.handle, Handle(chosen, tl.int1), None, None, False).data,
            dtype,
            pointer.is_block,
        )

    def fast_store(pointer, value, mask=None, **hints):
        chosen = mask_for(pointer, mask)
        if chosen is None or type(value) is not Tensor or value.handle.data.shape != chosen.shape:
            return store(pointer, value, mask, **hints)
        return builder.create_masked_store(
            pointer.handle, value.to(pointer.dtype.element_ty).handle, Handle(chosen, tl.int1), None
        )

    tl.load, tl.store = fast_load, fast_store


def _shorten_shapes():
    cast, index, arange = Tensor.to, Tensor.__getitem__, tl.arange
    plain = {"int32": np.int32, "int64": np.int64, "fp16": np.float16, "fp32": np.float32}
    whole = slice(None)

    def fast_cast(self, dtype, *others, **options):
        if not others and not options and type(dtype) is tl.dtype:
            if dtype.name == self.dtype.name:
                return self
            if dtype.name in plain and self.dtype.name in plain:
                return tensor_of(self.handle.data.astype(plain[dtype.name]), dtype, self.is_block)
        return cast(self, dtype, *others, **options)

    def fast_index(self, axes, **options):
        if self.is_block and type(axes) is tuple and all(axis is None or axis == whole for axis in axes):
            return tensor_of(self.handle.data[axes], self.dtype, True)
        return index(self, axes, **options)

    def fast_arange(start, end):
        if type(start) is int and type(end) is int and start < end:
            return tensor_of(np.arange(start, end, dtype=np.int32), tl.int32, True)
        return arange(start, end)

    Tensor.to, Tensor.__getitem__, tl.arange = fast_cast, fast_index, fast_arange


def _leave_tensors_in_place():
    """The interpreter copies every tensor to the host and back, though these are there already."""
    interpreter.GridExecutor._init_args_hst = lambda self, args, kwargs: (args, kwargs)
    interpreter.GridExecutor._restore_args_dev = lambda self, *arguments: None


def install():
    _leave_tensors_in_place()
    _shorten_types()
    _shorten_arithmetic()
    _shorten_memory()
    _shorten_shapes()
