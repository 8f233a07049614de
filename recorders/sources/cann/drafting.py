"""Builds the program of an ATK or TTK case: its tensors, the mapped call, and any gradient step."""

import json
import re
from collections.abc import Sequence
from typing import Any

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Operator
from goldenstore.execution.executor import as_tensor
from goldenstore.execution.tensors import dtype_name
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import GRADIENT_OP, Blob, Case, Requirements
from goldenstore.model.dtypes import is_floating
from goldenstore.model.expectation import Raises
from goldenstore.model.settings import canonical_settings
from goldenstore.recorders.drafting.device_arguments import on_target
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.dry_run import trial_results
from goldenstore.recorders.drafting.npu_formats import FORMATS
from goldenstore.recorders.drafting.operator_names import require_reference
from goldenstore.recorders.drafting.program_builder import ProgramBuilder, differentiable
from goldenstore.recorders.sources.cann.description import Call, Description, Normal, TensorSpec, tensors_in
from goldenstore.recorders.sources.cann.drawing import draw
from goldenstore.recorders.sources.cann.mapping import VARIABLE, Functions
from goldenstore.verdict import DECLARED_RULES_NOTE

EQUIVALENT_TAG = "equivalent-call"
"""The tag of a case whose call computes its operator's function, but runs on another of CANN's operators."""

_RANKS = {"NC": 2, "NCL": 3, "NCHW": 4, "NHWC": 4, "HWCN": 4, "NCDHW": 5, "NDHWC": 5}
_IS_BACKWARD = re.compile(r"Backward|Grad")


class CallBuilder(ProgramBuilder):
    """Builds the steps of a call. With `differentiates`, the tensors that the file marks require a gradient."""

    def __init__(self, functions: Functions, differentiates: bool = False) -> None:
        super().__init__()
        self._data_of, self._differentiates = functions.data_of, differentiates
        self._added: dict[TensorSpec, Input] = {}

    def add(self, call: Call, name: str | None = "output") -> Output:
        """Adds the call, after the calls among its arguments."""
        if call.op == GRADIENT_OP:
            forward, upstream = self.add(call.args[0], None), self._filled(call.args[1])
            return self.step(GRADIENT_OP, [[Output(forward.step, 0)], self.variables, [upstream]], name="grad")
        args, kwargs = self._filled(call.args), {key: self._filled(value) for key, value in call.kwargs.items()}
        args, kwargs = on_target(call.op, args, kwargs, is_factory=not any(tensors_in(call)))
        return self.step(call.op, args, kwargs, name)

    def _filled(self, value: Any) -> Any:
        if isinstance(value, Call):
            return self._input(value.args[0], True) if value.op == VARIABLE else self.add(value, None)
        if isinstance(value, TensorSpec):
            return self._input(value, value.grad and self._differentiates)
        return type(value)(map(self._filled, value)) if isinstance(value, list | tuple) else value

    def _input(self, spec: TensorSpec, requires_grad: bool) -> Input:
        if requires_grad and not is_floating(spec.dtype):
            raise Unsupported(f"torch has no gradient for a tensor of {spec.dtype}")
        if spec not in self._added:
            tensor = self._data_of(spec).detach().requires_grad_(requires_grad)
            self._added[spec] = self.tensor(tensor, format_number(spec))
        return self._added[spec]


def format_number(spec: TensorSpec) -> int | None:
    """The `torch_npu.Format` to store. A plain format is only a name for dimensions, so it needs as many of them."""
    if spec.format in ("ND", "DHWCN") or _RANKS.get(spec.format, spec.ndim) != spec.ndim:
        return None
    if spec.format not in FORMATS:
        raise Unsupported(f"torch_npu has no format {spec.format}")
    return FORMATS[spec.format]


def calls_in(value: Any) -> list[Call]:
    """The operator calls in a value, the outermost first."""
    if isinstance(value, Call):
        inner = calls_in([*value.args, *value.kwargs.values()])
        return inner if value.op in (VARIABLE, GRADIENT_OP) else [value, *inner]
    return [call for item in value for call in calls_in(item)] if isinstance(value, list | tuple) else []


def draft_call(case: Description, call: Call, functions: Functions, seed: int, is_equivalent: bool) -> Draft:
    """The draft of a case whose reference is torch's or golden's own. Raises `Unsupported` if the CPU refuses it."""
    for inner in calls_in(call):
        require_reference(inner.op)
    builder = CallBuilder(functions)
    builder.add(call)
    if case.error:
        return finished(case, call, builder, functions, [], is_equivalent)
    places = declared_places(case, trial_results(builder))
    if any(tensor.grad for tensor in tensors_in(call)) and not _IS_BACKWARD.search(case.operator):
        try:
            builder = _with_gradients(case, call, functions, seed)
        except Unsupported as reason:
            functions.changes.append(f"no gradient is recorded: {reason}")
    return finished(case, call, builder, functions, places, is_equivalent)


def _with_gradients(case: Description, call: Call, functions: Functions, seed: int) -> CallBuilder:
    builder = CallBuilder(functions, differentiates=True)
    result = builder.add(call)
    outputs = differentiable(trial_results(builder))
    if not outputs:
        raise Unsupported("no output has one")
    upstream = [
        draw(TensorSpec(f"upstream.{leaf}", dtype_name(x.dtype), tuple(x.shape), Normal((0, 0), (1, 1))), seed, case.id)
        for leaf, x in outputs.items()
    ]
    builder.gradients([Output(result.step, leaf) for leaf in outputs], upstream)
    trial_results(builder)
    return builder


def declared_places(case: Description, results: Sequence[Any]) -> list[int]:
    """For each tensor that the call returns, the position of the file's output that it is.

    The order may differ, as where a kernel gives indices before values. Raises `Unsupported` if a result is none of the
    declared outputs, since the call then does something other than the case means.
    """
    tensors = [tensor for tensor in map(as_tensor, results) if tensor is not None]
    if not case.outputs:
        return list(range(len(tensors)))
    places: list[int] = []
    for tensor in tensors:
        free = [place for place in range(len(case.outputs)) if place not in places]
        fitting = [place for place in free if _fits(tensor, case.outputs[place])]
        fitting = fitting or [place for place in free if case.outputs[place] is None]
        # torch may return more than the kernel does, or an empty tensor for an output that was not asked for.
        if not fitting and (not places or (free and tensor.numel())):
            declared = ", ".join(f"{x.dtype}{list(x.shape)}" for x in tensors_in(case.outputs))
            gives = f"{dtype_name(tensor.dtype)}{list(tensor.shape)}"
            raise Unsupported(f"the call gives {gives}, where the row declares {declared:.120}")
        places.append(fitting[0] if fitting else len(case.outputs))
    return places


def _fits(tensor: torch.Tensor, declared: TensorSpec | None) -> bool:
    """Kernels give a scalar the shape [1], and indices in int32, so neither difference counts."""
    if declared is None:
        return False
    dtypes = (dtype_name(tensor.dtype), declared.dtype)
    same_shape = [size for size in tensor.shape if size != 1] == [size for size in declared.shape if size != 1]
    return same_shape and (dtypes[0] == dtypes[1] or dtypes == ("int64", "int32"))


def finished(
    case: Description,
    call: Call,
    builder: ProgramBuilder,
    functions: Functions,
    places: list[int],
    is_equivalent: bool,
    references: dict[str, Operator] | None = None,
) -> Draft:
    """Completes a draft with what the file says beside the call: its SoC, expected error and tolerances."""
    if case.error and functions.changes:
        raise Unsupported(f"the case expects an error, which may be gone once {functions.changes[0]}")
    if case.error:
        builder.raises = Raises(match=re.escape(case.error))
    rules = [case.tolerances[min(place, len(case.tolerances) - 1)] for place in places or [0]]
    notes = {
        "operator": case.operator,
        DECLARED_RULES_NOTE: json.dumps(rules if rules[1:] != rules[:-1] else rules[:1]),
    }
    if functions.changes:
        notes["changed"] = "; ".join(dict.fromkeys(functions.changes))
    blobs: list[Blob] = []
    program, tags = builder.finish(blobs), (EQUIVALENT_TAG,) * is_equivalent
    stored = Case(
        case.id, calls_in(call)[0].op, (program,), tags, Requirements(case.soc), settings_of(functions), notes
    )
    return Draft(stored, blobs, references or {})


def settings_of(functions: Functions) -> dict[str, Any]:
    try:
        return canonical_settings(functions.settings)
    except ValueError as error:
        raise Unsupported(str(error)) from error
