"""The route through ATB's test library, which can run every operation and reports the status of each stage."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.execution.error_text import describe_error
from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.atb_step import AtbOutput
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.host_data import host_data
from goldenstore.replay.atb.native import labelled_inputs, require_runnable
from goldenstore.replay.atb.step import AtbCall, require

_STATUSES = dict(enumerate((
    "INVALID_PARAM", "INVALID_GRAPH", "INTERNAL_ERROR", "RT_FAIL", "INVALID_IN_TENSOR_NUM", "INVALID_TENSOR_DTYPE",
    "INVALID_TENSOR_FORMAT", "INVALID_TENSOR_DIM", "INVALID_TENSOR_SIZE", "OPERATION_NULL_RUNNER",
    "GRAPH_INFERSHAPE_FUNC_FAIL", "CANN_ERROR", "INVALID_TENSOR_INI_MATCH", "INVALID_TENSOR_ADDR", "INVALID_TENSOR_NUM",
    "INVALID_TENSOR_DIM_NUM", "INVALID_SINGLE_OPERATION_PARAM", "GRAPH_NODE_RESHAPE_FUNC_FAIL",
    "INVALID_GRAPH_NODE_CHUNK", "INVALID_CONTEXT_ADDR", "INVALID_STREAM", "INVALID_WORKSPACE_SIZE",
    "INVALID_WORKSPACE_ADDR", "INVALID_OPERATION_ADDR", "HCCL_FAIL", "OUT_OF_DEVICE_MEMORY", "OUT_OF_HOST_MEMORY",
    "COMM_EMPTY", "COPY_HOST_MEMORY_FAIL",
), start=1))  # fmt: skip
_STAGES = {"C": "creating it", "I": "inferring shapes", "S": "setting it up", "E": "executing it"}
_ACL_DTYPES = {
    0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 9: "int64", 11: "float64", 12: "bool",
    27: "bfloat16", 35: "float8_e5m2", 36: "float8_e4m3fn",
}  # fmt: skip


def run(new_operation: Callable[[str], Any], card: Card, call: AtbCall) -> list[Tensor]:
    """Creates the operation, infers shapes, sets it up and executes it, as ATB's own CSV tester does.

    A stage that fails raises a `RuntimeError` that starts with the stage's letter and its status.
    """
    require_runnable(call)
    try:
        params = json.dumps(call.params, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise Unsupported("OpParam must be plain JSON", raised=describe_error(error)) from error
    operation = new_operation(call.operation)

    def checked(stage: str, answer: str) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(answer)
        if code := report["result"]:
            status = _STATUSES.get(code, str(code))
            raise RuntimeError(f"{stage}:ERROR_{status}: ATB refused {call.operation} while {_STAGES[stage]}")
        return report

    checked("C", operation.set_param(params))
    if call.last_stage == "C":
        return []
    with labelled_inputs(card, call) as inputs:
        inferred = checked("I", operation.infer_shape(inputs))
        if call.last_stage == "I":
            return []
        if on_host := host_data(call):
            operation.set_varaintpack_param(json.dumps(on_host))  # The library's own spelling.
        wanted = _inferred_outputs(inferred) if call.outputs is None else call.outputs
        targets = [_overwritten(call, facts) for facts in wanted]
        outputs = [
            _zeros(card, facts) if slot is None else inputs[slot] for facts, slot in zip(wanted, targets, strict=True)
        ]
        card.synchronize()
        workspace = checked("S", operation.setup(inputs, outputs))["workspace_size"]
        if call.last_stage != "S":
            checked("E", operation.execute_sync(inputs, outputs, workspace))
    if call.last_stage:
        return []
    return [output if slot is None else call.tensors[slot] for output, slot in zip(outputs, targets, strict=True)]


def _inferred_outputs(inferred: dict[str, Any]) -> Sequence[AtbOutput]:
    columns = [inferred.get(key, []) for key in ("dtype", "shape", "format")]
    require(set(columns[0]) <= set(_ACL_DTYPES), "ATB inferred an output dtype that torch lacks")
    described = zip(*columns, strict=True)
    return [AtbOutput("", _ACL_DTYPES[dtype], shape, layout, None) for dtype, shape, layout in described]


def _overwritten(call: AtbCall, output: AtbOutput) -> int | None:
    """The position of the input that also serves as this output, if any.

    A row may declare the two differently in order to provoke an error. The output is then allocated separately.
    """
    if output.alias is None:
        return None
    x, facts = call.tensors[output.alias], call.inputs[output.alias]
    alike = (x.dtype, list(x.shape), facts.format) == (torch_dtype(output.dtype), output.shape, output.format)
    return output.alias if alike else None


def _zeros(card: Card, output: AtbOutput) -> Tensor:
    """Allocates an output. It holds zeros and not a dirty pattern, since some operations never write their padding."""
    return card.cast(torch.zeros(output.shape, dtype=torch_dtype(output.dtype)).to(card.device), output.format)
