"""The references as operators: what a step such as `atb.LinearOperation` runs on the CPU.

Such a step's arguments are the input tensors and its keywords are OpParam. One more keyword, `atb`, holds the rest:

    soc         the SoC family that the row was read for
    inputs      for each input: name, format (a number), host (ATB also reads it on the host)
    outputs     for each output: name, dtype, shape, format, alias (the position of the input that it overwrites, or
                None); None as a whole when an error row leaves them to shape inference
    last_stage  C, I, S or E: stop after this stage and return nothing; None to run them all

The step returns one output as a tensor and several as a tuple. A refusal is a RuntimeError whose message starts with
the stage and status, such as `I:ERROR_INVALID_TENSOR_DIM`.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from goldenstore.execution import operators
from goldenstore.execution.tensors import dtype_name
from goldenstore.recorders.references.atb.checking import check_row, error_by
from goldenstore.recorders.references.atb.collective import Collective
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.call import AcceptedCall
from goldenstore.recorders.references.atb.rules.row import FORMAT_NAMES, NO_ERROR, Declared, Row


def atb_references() -> dict[str, Callable[..., Any]]:
    return {
        f"atb.{op}": operators.Collective(functools.partial(_run_ranks, op))
        if isinstance(operation, Collective)
        else functools.partial(_run, op)
        for op, operation in all_operations().items()
    }


def _run(op: str, /, *inputs: Tensor, **keywords: Any) -> Any:
    call = _accept(op, inputs, keywords)
    return call and _deliver(call, inputs, all_operations()[op].compute(call, inputs))


def _run_ranks(op: str, ranks: Sequence[operators.CallArguments]) -> list[Any]:
    operation = all_operations()[op]
    assert isinstance(operation, Collective)
    call, *_ = [_accept(op, rank.args, rank.kwargs) for rank in ranks]
    if call is None:
        return [None] * len(ranks)
    if len(ranks) != call["rankSize"]:
        raise RuntimeError(f"{op} has rankSize {call['rankSize']}, but {len(ranks)} ranks called it")
    results = operation.compute_ranks(call, [rank.args for rank in ranks])
    return [_deliver(call, rank.args, own) for rank, own in zip(ranks, results, strict=True)]


def _accept(op: str, inputs: Sequence[Tensor], keywords: dict[str, Any]) -> AcceptedCall | None:
    """Refuses what the rules refuse. None means that the step stops before there is anything to compute."""
    params = dict(keywords)
    described = params.pop("atb")
    declared = [
        Declared(dtype_name(tensor.dtype), tuple(tensor.shape), FORMAT_NAMES[facts["format"]])
        for tensor, facts in zip(inputs, described["inputs"], strict=True)
    ]
    outputs = described["outputs"]
    if outputs is not None:
        outputs = tuple(Declared(one["dtype"], tuple(one["shape"]), FORMAT_NAMES[one["format"]]) for one in outputs)
    verdict = check_row(Row(op, params, tuple(declared), outputs), described["soc"])
    last_stage = described["last_stage"]
    if error_by(verdict, last_stage or "E") != NO_ERROR:
        raise RuntimeError(f"{verdict.error}: {'; '.join(breach.rule for breach in verdict.breaches)}")
    return None if last_stage else verdict.call


def _deliver(call: AcceptedCall, inputs: Sequence[Tensor], results: list[Tensor]) -> Tensor | tuple[Tensor, ...] | None:
    given = dict(zip(call.inputs, inputs, strict=True))
    targets = [*(output.alias for output in call.outputs.values()), *call.changed]
    written = []
    for target, result in zip(targets, results, strict=True):
        if target is None:
            written.append(result.clone())
        else:
            # The root of a broadcast keeps its input, and is not counted as writing to it.
            written.append(result if result is given[target] else given[target].copy_(result))
    outputs = tuple(written[: len(call.outputs)])
    return outputs[0] if len(outputs) == 1 else outputs or None
