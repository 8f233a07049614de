"""Keeps large float16 matrix products and convolutions quick on a CPU without float16 arithmetic.

There torch has one vectorised matrix product, for a left operand stored by rows and a right one by columns. The others
are up to a hundred times slower, which is many minutes for one layer of a language model. It has no quick convolution,
so those are done in float32 and rounded once, as a CPU with float16 arithmetic does them.
"""

import contextlib
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import Operator, map_tensors, signature, tensors_in
from goldenstore.recorders.calibration.tracing.mode import Mode

CONVOLUTIONS = frozenset({"convolution", "convolution_backward"})

_LARGE = 1 << 18
_LEFT_OPERAND_AT = {"mm": 0, "bmm": 0, "addmm": 1, "baddbmm": 1}


def quick_half_products(inputs: Iterable[Tensor]) -> contextlib.AbstractContextManager[object]:
    """Decided by a case's whole inputs, so that a slice of it gets the same kernel, and the same bits."""
    is_large = any(x.dtype == torch.float16 and x.numel() >= _LARGE for x in inputs)
    return _QuickProducts() if is_large else contextlib.nullcontext()


def rows_by_columns(operator: Operator, args: Any) -> Any:
    """The same arguments, with the operands of a float16 product stored as that kernel needs."""
    at = _LEFT_OPERAND_AT.get(signature(operator).name)
    if at is None or not all(x.dtype == torch.float16 and _is_dense_matrix(x) for x in args[at : at + 2]):
        return args
    return (*args[:at], args[at].contiguous(), args[at + 1].mT.contiguous().mT, *args[at + 2 :])


def run_in_float32(operator: Operator, args: Any, kwargs: dict[str, Any], dtype: torch.dtype) -> Any:
    """Calls an operator with its `dtype` operands widened, and rounds its results to `dtype`."""
    widened = map_tensors(args, lambda x: x.float() if x.dtype == dtype else x)
    return map_tensors(operator(*widened, **kwargs), lambda x: x.to(dtype))


def _is_dense_matrix(x: Tensor) -> bool:
    return x.layout == torch.strided and x.dim() >= 2


class _QuickProducts(Mode):
    def dispatch(self, operator: Operator, args: Any, kwargs: dict[str, Any], given: dict[str, Any]) -> Any:
        form = signature(operator)
        if form.name in CONVOLUTIONS and not form.written and all(x.dtype == torch.float16 for x in tensors_in(args)):
            return run_in_float32(operator, args, kwargs, torch.float16)
        return operator(*rows_by_columns(operator, args), **kwargs)
