"""Runs an ATB step, such as `atb.LinearOperation`, on the CPU: checks it by ATB's rules, then computes its reference.

`goldenstore.model.atb_step` defines the form of the step.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch import Tensor

from goldenstore.execution import operators
from goldenstore.execution.tensors import dtype_name
from goldenstore.model.atb_step import PREFIX, AtbStep
from goldenstore.recorders.references.atb.checking import Verdict, check_row, error_by
from goldenstore.recorders.references.atb.collective import Collective
from goldenstore.recorders.references.atb.operations import all_operations
from goldenstore.recorders.references.atb.rules.call import AcceptedCall
from goldenstore.recorders.references.atb.rules.row import FORMAT_NAMES, NO_ERROR, Declared, Row

ExtraCheck: TypeAlias = Callable[[Verdict, Sequence[Tensor]], None]


def atb_references() -> dict[str, Callable[..., Any]]:
    """The CPU function for each ATB operation, by the name of its step."""
    return {PREFIX + op: atb_reference(op) for op in all_operations()}


def atb_reference(op: str, check: ExtraCheck | None = None) -> Callable[..., Any]:
    """The CPU function for one operation. `check` sees each call that the rules accept, and raises to refuse it."""
    if isinstance(all_operations()[op], Collective):
        return operators.Collective(functools.partial(_run_ranks, op, check))
    return functools.partial(_run, op, check)


def _run(op: str, check: ExtraCheck | None, /, *inputs: Tensor, **keywords: Any) -> Any:
    call = _accept(op, check, inputs, keywords)
    return call and _deliver(call, inputs, all_operations()[op].compute(call, inputs))


def _run_ranks(op: str, check: ExtraCheck | None, ranks: Sequence[operators.CallArguments]) -> list[Any]:
    operation = all_operations()[op]
    assert isinstance(operation, Collective)
    call, *_ = [_accept(op, check, rank.args, rank.kwargs) for rank in ranks]
    if call is None:
        return [None] * len(ranks)
    if len(ranks) != call["rankSize"]:
        raise RuntimeError(f"{op} has rankSize {call['rankSize']}, but {len(ranks)} ranks called it")
    results = operation.compute_ranks(call, [rank.args for rank in ranks])
    return [_deliver(call, rank.args, own) for rank, own in zip(ranks, results, strict=True)]


def _accept(
    op: str, check: ExtraCheck | None, inputs: Sequence[Tensor], keywords: dict[str, Any]
) -> AcceptedCall | None:
    """Checks a call by ATB's rules, and raises as ATB would. Returns None if the step stops before computing."""
    step = AtbStep.from_keywords(keywords)
    declared = [
        Declared(dtype_name(tensor.dtype), tuple(tensor.shape), FORMAT_NAMES[facts.format])
        for tensor, facts in zip(inputs, step.inputs, strict=True)
    ]
    outputs = None
    if step.outputs is not None:
        outputs = tuple(Declared(one.dtype, tuple(one.shape), FORMAT_NAMES[one.format]) for one in step.outputs)
    verdict = check_row(Row(op, step.params, tuple(declared), outputs), step.soc)
    if error_by(verdict, step.last_stage or "E") != NO_ERROR:
        raise RuntimeError(f"{verdict.error}: {'; '.join(breach.rule for breach in verdict.breaches)}")
    if check is not None:
        check(verdict, inputs)
    return None if step.last_stage else verdict.call


def _deliver(call: AcceptedCall, inputs: Sequence[Tensor], results: list[Tensor]) -> Tensor | tuple[Tensor, ...] | None:
    """Writes results into the inputs that the operation overwrites, and returns the step's outputs."""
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
