"""Generated calls of an operation, run through its reference, for comparison with a formula written another way."""

from typing import NamedTuple

import numpy as np
import torch

from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.call import AcceptedCall
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.row import Declared, Row
from goldenstore.recorders.sources.atb.generating import generate_rows

_STEPS = {torch.float16: 2**-9, torch.bfloat16: 2**-6, torch.float32: 2**-18}
_DTYPES = {"h": "float16", "b": "bfloat16", "f": "float32", "i8": "int8", "i32": "int32", "i64": "int64"}


class Ran(NamedTuple):
    call: AcceptedCall
    inputs: dict
    """Floating ones as float64 arrays, the others as int64 arrays."""
    results: list


def drawn_calls(name, count, soc="Ascend910B", **params):
    drawing = Drawing(f"{name} {soc}")
    drawing.elements, drawing.params = 512, {key: [value] for key, value in params.items()}
    return [run(row) for row in generate_rows(f"{name}Operation", soc, count, drawing)]


def run(row):
    operation, call = all_operations()[row.op], check_row(row).call
    inputs = operation.make_inputs(call, row.name)
    arrays = {name: as_array(tensor).copy() for name, tensor in zip(call.inputs, inputs, strict=True)}
    results = operation.compute(call, inputs)
    for before, tensor in zip(arrays.values(), inputs, strict=True):
        assert np.array_equal(as_array(tensor), before), "the reference wrote to an input"
    return Ran(call, arrays, results)


def as_array(tensor):
    return (tensor.double() if tensor.is_floating_point() else tensor.long()).numpy()


def assert_near(actual, expected, steps=1):
    """Within a few roundings of the largest value. Int8 values may lie one step from the unrounded ones."""
    expected = np.asarray(expected, dtype=np.float64).reshape(actual.shape)
    if actual.dtype == torch.int8:
        np.testing.assert_allclose(as_array(actual), expected.clip(-128, 127), rtol=0, atol=0.8)
    else:
        limit = steps * _STEPS[actual.dtype] * max(np.abs(expected).max(), 2**-10)
        np.testing.assert_allclose(as_array(actual), expected, rtol=0, atol=limit)


def untiled(array):
    """[..., strips, rows, strip] as [..., rows, columns]."""
    return np.concatenate(list(np.moveaxis(array, -3, 0)), axis=-1)


def unpacked(scale):
    return scale if scale.dtype == np.float64 else scale.astype(np.uint32).view(np.float32).astype(np.float64)


def row_of(name, params, tensors, soc="Ascend910B"):
    """`tensors` is such as `h:2,16 i8/nz:1,2,16,32`. The outputs are left to inference."""
    inputs = []
    for word in tensors.split():
        kind, sizes = word.split(":")
        dtype, _, layout = kind.partition("/")
        inputs.append(Declared(_DTYPES[dtype], tuple(map(int, sizes.split(","))), "fractal_nz" if layout else "nd"))
    return Row(f"{name}Operation", params, tuple(inputs), None, (soc,))
