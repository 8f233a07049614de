"""`golden check` for an ATK or TTK case. Such files hold too many large cases to run, so only shapes are computed."""

import functools
import warnings
from typing import Any

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import find_operator
from goldenstore.execution.executor import describe_error
from goldenstore.execution.tensors import torch_dtype
from goldenstore.execution.trees import leaves, mapped
from goldenstore.model.arguments import Constant
from goldenstore.model.case import GRADIENT_OP
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.operator_names import require_reference, short_name
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.cann.description import Call, Description, TensorSpec, tensors_in
from goldenstore.recorders.sources.cann.drafting import calls_in, declared_places, format_number, settings_of
from goldenstore.recorders.sources.cann.mapping import VARIABLE, functions_for, mapped_call, with_drawn_arguments
from goldenstore.recorders.sources.cann.table import Entry


def check_case(case: Description, entry: Entry | None) -> Result:
    """`ok` if the case maps to a call whose shapes and dtypes torch accepts, and otherwise `unsupported`.

    It is not `invalid` when torch refuses, since CANN's operators take much that torch does not.
    """
    functions = functions_for(case, 0)
    try:
        call = mapped_call(with_drawn_arguments(case, 0), entry, functions)
        calls = calls_in(call)
        settings_of(functions)
        for inner in calls:
            require_reference(inner.op)
        for tensor in tensors_in(call):
            format_number(tensor)
        # golden's own references read their inputs' values, so they cannot run on shapes alone.
        if not case.error and not any(inner.op in all_references() for inner in calls):
            _try_shapes(case, call)
    except Unsupported as reason:
        return Result(case.id, case.operator, "unsupported", str(reason))
    return Result(case.id, calls[0].op, "ok", "")


def _try_shapes(case: Description, call: Call) -> None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = _on_single_elements(call) or _without_data(call)
    except (RuntimeError, TypeError, ValueError, IndexError, AssertionError, ArithmeticError) as error:
        # The result's shape depends on the values, or torch has no rule for it.
        if "meta" in str(error).lower() or (isinstance(error, NotImplementedError) and not _is_elementwise(call.op)):
            return
        raise Unsupported(f"torch refuses the call with {describe_error(error)[:120]}") from error
    if call.op != GRADIENT_OP:
        declared_places(case, leaves(results))


def _on_single_elements(call: Call) -> list[torch.Tensor] | None:
    """Stand-ins for the results of an element-by-element call, or None for any other call.

    torch's meta kernels for these are written in Python, and take ten times as long as a real call on one element.
    """
    if not _is_elementwise(call.op) or len(calls_in(call)) > 1:
        return None
    if "_foreach_" in call.op:
        lists = [[x.shape for x in tensors_in(argument)] for argument in call.args if any(tensors_in(argument))]
        if not lists or any(shapes != lists[0] for shapes in lists):
            return None
        shapes = lists[0]
    else:
        shapes = [np.broadcast_shapes(*(tensor.shape for tensor in tensors_in(call)))]

    def single(value: Any) -> Any:
        if isinstance(value, TensorSpec):
            return torch.ones((1,) * value.ndim, dtype=torch_dtype(value.dtype))
        return _without_data(value)

    results = leaves(find_operator(call.op)(*mapped(call.args, single), **mapped(dict(call.kwargs), single)))
    return [result.expand(shape) for result, shape in zip(results, shapes, strict=False)]


@functools.cache
def _is_elementwise(op: str) -> bool:
    name = short_name(op)
    # torch tags `equal` as pointwise, although it gives one boolean.
    if name == "equal" or name.endswith("_") or op.startswith("torch.Tensor."):
        return False
    packet = getattr(torch.ops.aten, name, None)
    usual = getattr(packet, "Tensor", None) or getattr(packet, "default", None)
    return (
        name != "_foreach_norm" if name.startswith("_foreach_") else torch.Tag.pointwise in getattr(usual, "tags", ())
    )


def _without_data(value: Any) -> Any:
    """Evaluates a call or an argument on torch's meta device, whose tensors have a shape and a dtype but no memory."""
    match value:
        case TensorSpec():
            return torch.empty(value.shape, dtype=torch_dtype(value.dtype), device="meta")
        case Call(op=op, args=args) if op in (VARIABLE, GRADIENT_OP):
            return _without_data(args[0])
        case Call():
            kwargs = {key: _without_data(item) for key, item in value.kwargs.items()}
            device = {} if any(tensors_in(value)) else {"device": "meta"}
            return find_operator(value.op)(*_without_data(value.args), **kwargs | device)
        case Constant():
            return torch_dtype(str(value.name))
        case list() | tuple():
            return type(value)(map(_without_data, value))
    return value
