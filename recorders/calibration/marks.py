"""What a reference can tell the error analysis about its operator. Outside an analysis, these do nothing."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from goldenstore.recorders.calibration.call import tensors_in
from goldenstore.recorders.calibration.estimate import UNSPECIFIED
from goldenstore.recorders.calibration.tracing.tracer import ACTIVE_TRACER, Tracer

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_is_compiling = getattr(torch.compiler, "is_compiling", lambda: False)  # torch 2.1 lacks it.


def _active_tracer() -> Tracer | None:
    """torch.compile cannot trace the look-up, and a reference that it compiles is not being analysed."""
    return None if _is_compiling() else ACTIVE_TRACER.get()


def unspecified(tensor: Tensor, where: Tensor | None = None) -> Tensor:
    """Marks elements that the operator does not define, so that they are not judged, nor anything computed from them.

    Args:
        tensor: A tensor, or a view of one, inside a reference.
        where: A boolean mask that broadcasts to it. Without one, every element is marked.

    Returns:
        `tensor` itself.

    Example:
        def padded_rows(x, count):
            output = x * 2
            goldenstore.unspecified(output[count:])
            return output
    """
    if (tracer := _active_tracer()) is not None:
        with _disable_current_modes():
            estimate = tracer.shadows.read(tensor, tracer.precision.output)
            variance = torch.zeros(tensor.shape, dtype=torch.float64)
            variance += 0 if estimate.variance is None else estimate.variance
            variance.masked_fill_(torch.tensor(True) if where is None else where, UNSPECIFIED)
            tracer.shadows.write(tensor, replace(estimate, variance=variance), fresh=False)
    return tensor


def in_float32(*, gradient: bool = True) -> contextlib.AbstractContextManager[None]:
    """Marks a stage of a reference that kernels compute in float32, whatever the dtypes of its tensors.

    Inside it, only an explicit cast rounds to 16 bits. Pass `gradient=False` if the backward kernel rounds in places
    that the forward one does not, as attention's does. The gradient may then round at every step.
    """
    tracer = _active_tracer()
    return contextlib.nullcontext() if tracer is None else tracer.precision.fused(gradient)


def computed_in_float32(
    reference: Callable[_Arguments, _Result], *, gradient: bool = True
) -> Callable[_Arguments, _Result]:
    """The reference of a fused operator: all of it runs `in_float32`, and each 16-bit result is rounded once."""

    @functools.wraps(reference)
    def fused(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with in_float32(gradient=gradient):
            result = reference(*args, **kwargs)
        if (tracer := _active_tracer()) is not None:
            for tensor in tensors_in(result):
                tracer.round_result(tensor)
        return result

    return fused
