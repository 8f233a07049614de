"""Makes the cases of one outermost call: one for each call inside it, and later one for each backward pass."""

import math
from collections.abc import Iterator

import torch
from msgspec.structs import replace
from torch import Tensor

from goldenstore.execution.tensors import dtype_name, store, to_blob
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Buffer, Case, Program, Recording, Step, View, hash_of
from goldenstore.model.expectation import Value
from goldenstore.model.module_call import MODULE_OP, Crossing, ModuleCall, Weight
from goldenstore.model.result import Result
from goldenstore.modules.interception import Paths, unwrapped
from goldenstore.modules.recording.dithered_runs import Place, Spread, forward_spreads, gradient_spreads
from goldenstore.modules.recording.observer import Call
from goldenstore.modules.recording.own_arithmetic import NotCalibrated, own_values
from goldenstore.modules.recording.spill import Spill
from goldenstore.recorders.calibration.refusal import REFUSALS

_RANDOM = "it draws random numbers, which a port draws otherwise; set dropout to 0 to have it judged"


def fingerprints(model: torch.nn.Module) -> dict[int, Weight]:
    """The fingerprint of each parameter and saved buffer of a model, by the id of its tensor, and without a name."""
    found = {}
    for tensor in model.state_dict(keep_vars=True).values():
        if isinstance(tensor, Tensor) and tensor.is_floating_point() and tensor.is_cpu and id(tensor) not in found:
            digest, is_buffer = hash_of(to_blob(tensor)).hex(), not isinstance(tensor, torch.nn.Parameter)
            found[id(tensor)] = Weight("", dtype_name(tensor.dtype), tuple(tensor.shape), digest, is_buffer)
    return found


def assign_weights(root: Call, known: dict[int, Weight]) -> None:
    """Gives each call its module's weights, and those of any descendants that are not called themselves."""
    called = {id(unwrapped(call.module)) for call in root.in_order()}

    def held_by(module: torch.nn.Module, prefix: str) -> Iterator[Weight]:
        for name, tensor in (*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)):
            if id(tensor) in known:
                yield replace(known[id(tensor)], name=prefix + name)
        for name, child in module.named_children():
            if id(unwrapped(child)) not in called:
                yield from held_by(child, f"{prefix}{name}.")

    for call in root.in_order():
        call.weights = list(held_by(unwrapped(call.module), ""))


class CaseMaker:
    """`name` is the first part of every case's id."""

    def __init__(self, name: str, paths: Paths, spill: Spill) -> None:
        self._name, self._paths, self._spill = name, paths, spill
        self._channels: dict[str, Tensor] = {}

    def forward(self, root: Call) -> Iterator[Recording]:
        drift = self._spreads(root, at_any_depth=True)
        yield from self._forward(root, drift, self._spreads(root) if root.has_choices else drift, {})

    def _forward(
        self, call: Call, drift: dict[Place, Spread], whole: dict[Place, Spread], callers: dict[Place, Spread]
    ) -> Iterator[Recording]:
        """`whole` was measured from this call's inputs, and `callers` from those of its caller."""
        for child in call.children:
            # A leaf with one output has nothing that a port could leave out, so its calibrated budget always applies.
            is_simple = not child.children and len(child.outputs) == 1
            yield from self._forward(child, drift, {} if is_simple else self._spreads(child), whole)
        blobs: list[Blob] = []
        notes = {"unjudged": _RANDOM} if call.is_random else {}
        try:
            values = own_values(call, self._paths, self._spill, blobs)
        except NotCalibrated as cause:
            values, blobs, whole = [], [], whole or self._spreads(call)
            notes["budget"] = f"judged together with its children, because {cause}"

        def crossing(side: str, name: str, tensor: Tensor, spreads: dict[Place, Spread]) -> Crossing:
            found = Crossing(name, store(tensor, blobs))
            if (spread := spreads.get((call, side, name))) is not None:
                found.whole = spread.rule(blobs)
            if (spread := drift.get((call, side, name))) is not None:
                found.drift = found.whole if spreads is drift else spread.rule(blobs)
                found.honest_drift = spread.relative() if side == "output" and tensor.is_floating_point() else None
            return found

        stored = ModuleCall(
            call.path,
            call.step,
            call.number,
            call.caller,
            tuple(crossing("input", name, x, callers) for name, x in call.inputs.items()),
            tuple(crossing("output", name, x, whole) for name, x in call.outputs.items()),
            tuple(self._with_channels(call, weight, blobs) for weight in call.weights),
            tuple(store(x, blobs) for x in call.choices),
        )
        yield self._recording(call, stored, values, blobs, notes)

    def _spreads(self, call: Call, at_any_depth: bool = False) -> dict[Place, Spread]:
        try:
            return {} if call.is_random else forward_spreads(call, at_any_depth, self._spill)
        except REFUSALS:  # The module cannot be run twice. Whatever needs these budgets will be inconclusive.
            return {}

    def _with_channels(self, call: Call, weight: Weight, blobs: list[Blob]) -> Weight:
        if not (isinstance(call.module, torch.nn.Linear) and weight.name == "weight"):
            return weight
        if weight.digest not in self._channels:
            rows = call.module.weight.detach()
            self._channels[weight.digest] = torch.stack([rows.abs().amax(1), rows.norm(dim=1)]).float()
        return replace(weight, channels=store(self._channels[weight.digest], blobs))

    def backward(self, root: Call) -> Iterator[Recording | Result]:
        """A case for each call that a backward pass has reached, or the result that says why there is none."""
        for call in root.in_order(backward=True):
            if not call.upstream:
                continue
            skipped = Result(self._id(call, True), _op(call), "skipped", _RANDOM)
            if call.is_random:
                yield skipped
                continue
            parameters = dict(unwrapped(call.module).named_parameters(remove_duplicate=False))
            weights = {x.name: parameters[x.name] for x in call.weights if x.name in parameters}
            try:
                exact, spreads, rows = gradient_spreads(
                    call, {name: x for name, x in weights.items() if x.requires_grad}, self._spill
                )
            except REFUSALS as error:
                yield replace(skipped, reason=f"its backward pass cannot be run again: {error}")
                continue
            blobs: list[Blob] = []
            values = [
                Value(f"grad.{name}", Output(0, leaf), dtype_name(x.dtype), store(x, blobs), rule)
                for leaf, (name, x) in enumerate(exact.items())
                if (rule := spreads[name].rule(blobs)) is not None
            ]
            upstream = tuple(Crossing(name, store(x, blobs)) for name, x in call.upstream.items())
            stored = ModuleCall(call.path, call.step, call.number, call.caller, upstream)
            if values:
                yield self._recording(call, replace(stored, is_backward=True, gradient_rows=rows), values, blobs, {})

    def _id(self, call: Call, is_backward: bool) -> str:
        return f"{self._name}/step{call.step}/{'backward/' if is_backward else ''}{call.key}"

    def _recording(
        self, call: Call, stored: ModuleCall, values: list[Value], blobs: list[Blob], notes: dict[str, str]
    ) -> Recording:
        # The inputs are also given as views, so that listings and diagnoses treat them as they do an operator's.
        inputs = [x.value for x in stored.inputs]
        program = Program(
            tuple(Buffer(x.dtype, math.prod(x.shape), x.data) for x in inputs),
            tuple(View(x.shape, buffer=number) for number, x in enumerate(inputs)),
            (Step(MODULE_OP, tuple(map(Input, range(len(inputs)))), name="output"),),
            tuple(values),
        )
        tags = ("backward",) if stored.is_backward else ()
        case = Case(self._id(call, stored.is_backward), _op(call), (program,), tags, notes=notes, module=stored)
        return Recording(case, blobs)


def _op(call: Call) -> str:
    return type(unwrapped(call.module)).__name__
