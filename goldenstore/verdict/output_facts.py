"""Facts about a call's tensors that go into its result beside the verdict: hashes, and NaN or infinity."""

import math
from collections.abc import Iterable, Sequence

import torch
import xxhash

from goldenstore.execution.observation import Observation
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import dtype_name, to_blob
from goldenstore.model.arguments import Argument, Constant, Items
from goldenstore.model.case import Blob, Program
from goldenstore.model.dtypes import is_packed
from goldenstore.model.result import NonFinite, Result
from goldenstore.model.run_order import INFINITY, MINUS_INFINITY, NAN
from goldenstore.verdict import is_deterministic


def non_finite_kinds(tensors: Iterable[torch.Tensor]) -> tuple[str, ...]:
    """Which of `nan`, `inf` and `-inf` the tensors hold."""
    kinds: set[str] = set()
    for tensor in filter(_can_be_non_finite, tensors):
        values = tensor.detach().float() if tensor.element_size() == 1 else tensor.detach()
        values = torch.view_as_real(values.resolve_conj()) if values.is_complex() else values
        if not values.isfinite().all():
            found = {NAN: values.isnan(), INFINITY: values == math.inf, MINUS_INFINITY: values == -math.inf}
            kinds.update(kind for kind, where in found.items() if where.any())
    return tuple(sorted(kinds))


def non_finite_of(
    inputs: Iterable[torch.Tensor], outputs: Sequence[torch.Tensor], asked: Iterable[str] = ()
) -> NonFinite | None:
    """A call's `Result.non_finite`. `asked` holds the kinds among its plain arguments, such as a mask's fill value.

    A call that returns only integers, such as `argmax`, neither keeps nor clears such values, so it gets None.
    """
    if not any(map(_can_be_non_finite, outputs)):
        return None
    taken, given = tuple(sorted({*non_finite_kinds(inputs), *asked})), non_finite_kinds(outputs)
    return NonFinite(taken, given) if taken or given else None


def add_output_facts(result: Result, program: Program, blobs: Sequence[Blob], seen: Observation) -> None:
    """Gives each finding the hash of its output, and the result of a captured call its `non_finite`."""
    outputs = [(value, seen.tensor(value.of)) for value in program.values()]
    dense = [(value, tensor) for value, tensor in outputs if tensor is not None and tensor.layout == torch.strided]
    # A random output differs from run to run, so its hash would only make `diff` cry wolf.
    hashes = {
        value.name: xxhash.xxh3_64_hexdigest(to_blob(tensor).data)
        for value, tensor in dense
        if is_deterministic(value) and not tensor.is_quantized
    }
    for finding in result.outputs:
        finding.hash = hashes.pop(finding.name, finding.hash)
    if result.call is not None:
        views, overwritten = place(program, blobs).views, program.out_views()
        inputs = [view for number, view in enumerate(views) if number not in overwritten]
        arguments = [argument for step in program.steps for argument in (*step.args, *step.kwargs.values())]
        result.non_finite = non_finite_of(inputs, [tensor for _, tensor in dense], _asked_for(arguments))


def _can_be_non_finite(tensor: torch.Tensor) -> bool:
    return (tensor.is_floating_point() or tensor.is_complex()) and not is_packed(dtype_name(tensor.dtype))


def _asked_for(arguments: Iterable[Argument]) -> Iterable[str]:
    for argument in arguments:
        if isinstance(argument, Constant) and argument.kind == "float":
            yield argument.name
        elif isinstance(argument, Items):
            yield from _asked_for(argument.items)
