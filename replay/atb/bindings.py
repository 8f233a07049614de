"""The route through torch_atb, ATB's own Python bindings."""

from typing import Any

from torch import Tensor

from goldenstore.execution.tensors import dtype_name
from goldenstore.replay.atb.bound_params import bound_params
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.native import labelled_inputs, require_runnable
from goldenstore.replay.atb.step import NZ, AtbCall, require

_DTYPES = {"bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32"}


def run(torch_atb: Any, card: Card, call: AtbCall) -> list[Tensor]:
    """Runs a call through the `torch_atb` module, or raises `Unsupported` if the bindings cannot express it."""
    require(not call.last_stage, "torch_atb tells no status, and cannot stop after a stage")
    params = bound_params(torch_atb, call)
    require_runnable(call)
    _require_expressible(call)
    operation = torch_atb.Operation(params)
    with labelled_inputs(card, call) as on_device:
        inputs = [x.cpu() if facts.host else x for x, facts in zip(on_device, call.inputs, strict=True)]
        outputs = operation.forward(inputs)
        card.synchronize()  # The queued launch uses `operation` and the host tensors, so wait before they are freed.
    return list(outputs)


def _require_expressible(call: AtbCall) -> None:
    outputs = call.outputs or []
    unknown = {*(dtype_name(x.dtype) for x in call.tensors), *(output.dtype for output in outputs)} - _DTYPES
    require(not unknown, f"torch_atb has no {', '.join(sorted(unknown))}")
    require(all(output.alias is None for output in outputs), "torch_atb cannot make an input serve as an output")
    if any(facts.host for facts in call.inputs):
        both = any(facts.name == "layer" or facts.format == NZ for facts in call.inputs)
        require(not both, "torch_atb cannot give the lengths to both the host and the device")
        idle = any(not x.cpu().all() for x, facts in zip(call.tensors, call.inputs, strict=True) if facts.host)
        require(not idle, "torch_atb leaves the output rows of an idle sequence undefined")
