"""Follows a port's module calls, and exchanges the tensors at each boundary for the recorded ones."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from goldenstore.bundle import Bundle
from goldenstore.errors import GoldenError
from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.model.expectation import Exact
from goldenstore.model.module_call import Crossing
from goldenstore.model.result import Result
from goldenstore.modules.boundary import (
    AFTER,
    handed_name,
    inputs_of,
    is_additive_mask,
    outputs_of,
    with_inputs,
    with_outputs,
)
from goldenstore.modules.interception import Arguments, Choosing, Paths, handled_by, run, unwrapped
from goldenstore.modules.replaying.device import ModelDevice
from goldenstore.modules.replaying.gradients import gradients_of
from goldenstore.modules.replaying.judging import Evidence, ModuleJudge, Product, blame_weights, excuse, result_of
from goldenstore.modules.replaying.matching import (
    Gate,
    as_recorded,
    exchanged,
    is_same_call,
    padded_tokens,
    paired,
    with_recorded_padding,
)
from goldenstore.modules.replaying.module_map import ModuleMap, Scheme
from goldenstore.modules.replaying.quantised import relative_error
from goldenstore.modules.replaying.recorded import RecordedCall, RecordedRun
from goldenstore.modules.replaying.weights import State, compare_weights, find_weight
from goldenstore.replay.devices import DeviceSpec
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.output_facts import non_finite_of

_NEAR_TIE = 2.0**-5
"""Keys that differ by less than this share of the largest one may honestly be chosen either way."""
_NOT_CALLED = "the port does not call this module as the recording did, so its work is judged with its caller"


@dataclass
class _Running:
    """A call of a port's module that has not returned. It has several `parts` if the port has merged modules."""

    parts: list[Evidence]
    choices: Iterator[Tensor]
    gate: Gate = field(default_factory=Gate)
    sources: dict[str, Tensor] = field(default_factory=dict)
    """Its inputs that require a gradient, by their recorded names."""
    seen_inputs: list[Tensor] = field(default_factory=list)
    padded: Tensor | None = None
    """The tokens that its attention mask marks as padding. What it makes for them is not judged."""


class Replayer:
    """Judges one run of a program.

    With `substitute`, every module gets the recorded inputs, and its caller the recorded outputs. Without it, only the
    outermost module's tensors, and integers such as the chosen experts, follow the recording.
    """

    def __init__(
        self, bundle: Bundle, module_map: ModuleMap, spec: DeviceSpec, judging: Judging, substitute: bool
    ) -> None:
        self.recorded = RecordedRun(bundle, module_map)
        self.results: dict[int, Result] = {}
        """By the position of the case in the bundle."""
        self.device = ModelDevice.acquire(spec)
        self._map, self._substitute = module_map, substitute
        self._judge = ModuleJudge(judging, self.device.arithmetic)
        self._paths = Paths()
        self._moved: set[int] = set()
        """The ids of the modules that the program left on the CPU."""
        self._weights: dict[str, dict[str, State]] = defaultdict(dict)
        self._running: list[_Running] = []
        self._by_path: dict[str, list[RecordedCall]] = {}
        self._blamed_error: BaseException | None = None

    def watching(self) -> contextlib.AbstractContextManager[None]:
        return handled_by(self._outermost)

    def _outermost(self, module: Module, arguments: Arguments) -> Any:
        if (model := self._paths.learn(module)) is not None and self.device.take(model):
            self._moved.update(map(id, model.modules()))
        if id(unwrapped(module)) not in self._moved:
            return self._step(module, arguments)
        arguments = self.device.moved_in(module, arguments)
        return self.device.moved_out(self._step(module, arguments), arguments)

    def _step(self, module: Module, arguments: Arguments) -> Any:
        waiting, given = self.recorded.waiting[self._paths.of(module) or ""], inputs_of(module, arguments)
        inputs = waiting[0].stored.inputs if waiting else ()
        # A call with other inputs than the next recorded one is a warm-up, and is let through.
        if not waiting or self._is_in_graph() or (inputs and inputs[0].name not in paired(inputs, given)):
            with handled_by(None):
                return run(module, arguments)
        root = self.recorded.begin(waiting[0])
        self._by_path = defaultdict(list)
        for call in sorted(root.descendants(), key=lambda call: call.position):
            self._by_path[call.port_path].append(call)
        has_choices = any(call.stored.choices for call in (root, *root.descendants()))
        with handled_by(self._inner), Choosing(self._choose) if has_choices else contextlib.nullcontext():
            return self._judged_call(module, arguments, [root])

    def _is_in_graph(self) -> bool:
        """Whether the device is capturing a graph, during which no tensor may be copied to the host."""
        kind = self.device.device.type
        is_capturing = kind != "cpu" and getattr(getattr(torch, kind, None), "is_current_stream_capturing", None)
        return bool(is_capturing and is_capturing())

    def _inner(self, module: Module, arguments: Arguments) -> Any:
        calls = [] if self._is_in_graph() else self._counterparts(module, arguments)
        return self._judged_call(module, arguments, calls) if calls else run(module, arguments)

    def _counterparts(self, module: Module, arguments: Arguments) -> list[RecordedCall]:
        """The recorded call that this one stands for, or all those that were merged into it. Empty if there is none."""
        given, by_part = inputs_of(module, arguments), defaultdict(list)
        for call in self._by_path.get(self._paths.of(module) or "", ()):
            names = {} if call.was_called else paired(call.stored.inputs, given)
            if not (call.was_called or self._map.ignores(call.stored.path)) and is_same_call(
                call.stored.inputs, given, names
            ):
                by_part[call.merged_at or 0].append((call, names))

        def distance(candidate: tuple[RecordedCall, dict[str, str]]) -> float:
            call, names = candidate
            if not call.stored.inputs:
                return 0.0
            first = call.stored.inputs[0]
            recorded = call.tensor(first.value)
            return min(relative_error(as_recorded(given[names[first.name]], recorded), recorded) or 0.0, 0.5)

        # A port may leave out one of a module's several calls, so the one with the nearest input is taken.
        return [(min(found, key=distance) if len(found) > 1 else found[0])[0] for _, found in sorted(by_part.items())]

    def _choose(self, keys: Tensor, axis: int, own: Tensor) -> Tensor | None:
        """The recorded choice of experts. With substitution it is taken only at a near tie, so as to hide no fault."""
        recorded = next(self._running[-1].choices, None) if self._running else None
        if recorded is None or recorded.numel() != own.numel() or not own.numel() or recorded.max() >= keys.shape[axis]:
            return None
        recorded, keys = recorded.reshape(own.shape), keys.detach().cpu().float()
        theirs, ours = (keys.gather(axis, x).sort(axis).values for x in (recorded, own.cpu()))
        is_near = bool(((theirs - ours).abs() <= _NEAR_TIE * ours.abs().amax(axis, keepdim=True)).all())
        return recorded.to(own.device) if is_near or not self._substitute else None

    def _judged_call(self, module: Module, arguments: Arguments, calls: list[RecordedCall]) -> Any:
        given, first = inputs_of(module, arguments), calls[0]
        running = _Running([Evidence(call) for call in calls], map(first.tensor, first.stored.choices))
        names = paired(first.stored.inputs, given)
        new = self._enter(running, given)
        arguments = with_inputs(module, arguments, new)
        self._running.append(running)
        try:
            result = run(module, arguments)
        except GoldenError:
            raise
        except Exception as error:  # The port may raise anything. The innermost module is blamed, and the program ends.
            if error is not self._blamed_error:
                self._blamed_error, blamed = error, result_of(first, "error", describe_error(error))
                blamed.traceback, self.results[first.position] = format_traceback(error), blamed
            raise
        finally:
            self._running.pop()

        returned = outputs_of(result, arguments)
        written = {name + AFTER: new.get(own, given[own]) for name, own in names.items()}
        outputs, replaced = self._leave(running, returned, written)
        self._conclude(module, running, outputs)
        for crossing in first.stored.outputs:
            # The caller may go on with a tensor that the module wrote to, and the module was given a copy of it.
            if crossing.name in written and (own := names[crossing.name.removesuffix(AFTER)]) in new:
                given[own].data.copy_(first.tensor(crossing.value).reshape(given[own].shape))
        for call in calls:
            call.release()
        return with_outputs(result, replaced)

    def _follows(self, recorded: Tensor) -> bool:
        return self._substitute or not self._running or not recorded.is_floating_point()

    def _enter(self, running: _Running, given: dict[str, Tensor]) -> dict[str, Tensor]:
        """Notes the inputs as products of the caller, and returns those that the module gets in their place."""
        new: dict[str, Tensor] = {}
        caller = self._running[-1].parts[0] if self._running else None
        for part in running.parts:
            call, names = part.call, paired(part.call.stored.inputs, given)
            call.was_called = True
            for crossing in call.stored.inputs:
                recorded = call.tensor(crossing.value)
                if "mask" in crossing.name and running.padded is None:
                    running.padded = padded_tokens(recorded)
                if (name := names.get(crossing.name)) is None:
                    part.is_as_recorded &= not recorded.is_floating_point() or is_additive_mask(recorded)
                    continue
                own = as_recorded(given[name], recorded)
                seen = with_recorded_padding(own, recorded, self._running[-1].padded if self._running else None)
                running.seen_inputs.append(seen)
                if caller is not None and self._substitute:
                    # If the recorded caller is missing from the port, only the budget from the very start applies.
                    rule = crossing.whole if call in caller.call.children else crossing.drift
                    caller.products[handed_name(call.stored.key, crossing.name)] = Product(
                        seen, recorded, rule, call.blobs
                    )
                elif caller is None and not recorded.is_floating_point() and ("position" in name or "mask" in name):
                    # The program may sample other tokens, but its positions and masks must be the recorded ones.
                    part.given[name] = Product(seen, recorded, Exact(), ())
                if (self._follows(recorded) or seen is not own) and name not in new:
                    new[name] = exchanged(given[name], own, recorded if self._follows(recorded) else seen, running.gate)
                    if new[name].requires_grad:  # The module may write to its input, and so gets a copy of the source.
                        running.sources[crossing.name], new[name] = new[name], new[name].clone()
        return new

    def _leave(
        self, running: _Running, returned: dict[str, Tensor], written: dict[str, Tensor]
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Notes the outputs as products. Returns them by their recorded names, and what the caller gets instead."""
        if len(running.parts) > 1:
            return {}, self._leave_merged(running, returned)
        (part,) = running.parts
        call, outputs, replaced = part.call, {}, {}
        names = paired([x for x in call.stored.outputs if not x.name.endswith(AFTER)], returned)
        for crossing in call.stored.outputs:
            own = returned[names[crossing.name]] if crossing.name in names else written.get(crossing.name)
            if own is not None:
                host = as_recorded(own, call.tensor(crossing.value))
                product = self._note_output(part, crossing, host, running.padded)
                outputs[crossing.name] = own
                follows = self._follows(product.recorded)
                if crossing.name in names and (follows or product.actual is not host):
                    new = product.recorded if follows else product.actual
                    replaced[names[crossing.name]] = exchanged(own, host, new, Gate())
        if (
            call.stored.outputs
            and call.stored.outputs[0].name not in outputs
            and not call.stored.outputs[0].name.endswith(AFTER)
        ):
            self._misfit(call, returned)
        return outputs, replaced

    def _leave_merged(self, running: _Running, returned: dict[str, Tensor]) -> dict[str, Tensor]:
        """A merged module's first output holds those of its parts, side by side along the last axis."""
        crossings = [(part, x) for part in running.parts for x in part.call.stored.outputs[:1]]
        recorded = [part.call.tensor(x.value) for part, x in crossings]
        widths = [x.shape[-1] for x in recorded if x.dim()]
        name, own = next(iter(returned.items()), ("", torch.empty(())))
        if own.shape[-1:] != (sum(widths),) or any(
            x.numel() * sum(widths) != own.numel() * x.shape[-1] for x in recorded
        ):
            self._misfit(running.parts[0].call, returned)
            return {}
        pieces = list(map(as_recorded, own.detach().cpu().split(widths, -1), recorded))
        for (part, crossing), piece in zip(crossings, pieces, strict=True):
            self._note_output(part, crossing, piece, None)
        return (
            {name: exchanged(own, torch.cat(pieces, -1), torch.cat(recorded, -1), Gate())} if self._substitute else {}
        )

    def _note_output(self, part: Evidence, crossing: Crossing, seen: Tensor, padded: Tensor | None) -> Product:
        recorded = part.call.tensor(crossing.value)
        rule = crossing.whole if self._substitute else crossing.drift
        product = Product(with_recorded_padding(seen, recorded, padded), recorded, rule, part.call.blobs)
        if self._substitute or recorded.is_floating_point():
            part.products[crossing.name] = product
        return product

    def _misfit(self, call: RecordedCall, returned: dict[str, Tensor]) -> None:
        found = ", ".join(f"{str(x.dtype).removeprefix('torch.')}{list(x.shape)}" for x in returned.values())
        wanted = call.stored.outputs[0].value
        reason = f"it returns {found or 'no tensor'}, where the recording has {wanted.dtype}{list(wanted.shape)}"
        advice = "; if that is as designed, list it under `ignored` in the module map"
        self.results[call.position] = result_of(call, "failed", reason + advice)

    def _conclude(self, module: Module, running: _Running, outputs: dict[str, Tensor]) -> None:
        calls = [part.call for part in running.parts]
        for part in running.parts:
            call = part.call
            missing = [x for x in call.descendants() if not x.was_called]
            for absent in missing:
                self._note_absent(absent)
            part.is_as_recorded &= self._substitute and all(child.was_called for child in call.children)
            part.scheme = self._scheme(call, calls) if self._substitute else None
            result = self.results.get(call.position) or self._judge.forward(part)
            # Whatever was not substituted is part of this module's result, so its faults and its quantisation are too.
            unsubstituted = [x for x in call.children if not x.was_called] if self._substitute else call.children
            for inner in (x for child in unsubstituted for x in (child, *child.descendants())):
                if self._scheme(inner, [inner]) and not (self._substitute and inner.was_called):
                    excuse(result, f"{inner.port_path} is quantised, and rounding alone cannot explain that")
                elif self._substitute and not inner.was_called and self.results[inner.position].status == "failed":
                    excuse(result, f"a weight of {inner.port_path} is wrong")
            blame_weights(result, call, self._weight_states(call, calls))
            returned = [(x, part.products[x.name]) for x in call.stored.outputs if x.name in part.products]
            result.non_finite = non_finite_of(running.seen_inputs, [product.actual for _, product in returned])
            if not self._substitute and returned:
                crossing, product = returned[0]
                result.drift, result.honest_drift = (
                    relative_error(product.actual, product.recorded),
                    crossing.honest_drift,
                )
            self.results[call.position] = result
            if call.backward is not None and self._substitute:
                self.results[call.backward.position] = self._backward(module, running, call, call.backward, outputs)

    def _note_absent(self, call: RecordedCall) -> None:
        for absent in filter(None, (call, call.backward)):
            if absent.position not in self.results:
                result = self.results[absent.position] = result_of(absent, "skipped", _NOT_CALLED)
                result.requires_unmet = True
                if absent is call and not self._map.ignores(call.stored.path):
                    blame_weights(result, call, self._weight_states(call, [call]))

    def _weight_states(self, call: RecordedCall, merged: list[RecordedCall]) -> dict[str, State]:
        """A weight is compared when it is first met, since the recording ends where the weights change."""
        states = self._weights[call.stored.path]
        if any(weight.name not in states for weight in call.stored.weights):
            states |= compare_weights(call, self._paths.modules.get(call.port_path), merged)
        if self._map.scheme(call.stored.path) and any(weight.channels for weight in call.stored.weights):
            return states | {"weight": "int8"}
        return states

    def _scheme(self, call: RecordedCall, merged: list[RecordedCall]) -> Scheme | None:
        if "int8" not in self._weight_states(call, merged).values():
            return None
        return self._map.scheme(call.stored.path) or Scheme(8, 8)

    def _backward(
        self, module: Module, running: _Running, call: RecordedCall, backward: RecordedCall, outputs: dict[str, Tensor]
    ) -> Result:
        if not torch.is_grad_enabled():
            return result_of(backward, "skipped", "the program runs this step without gradients")
        sources = dict(running.sources)
        for name, state in self._weight_states(call, [call]).items():
            weight = find_weight(unwrapped(module), name)
            if weight is not None and weight.requires_grad and state == "same":
                sources[name] = weight
        wrong = [x for inner in (*call.descendants(), call) for x in (inner, inner.backward) if x and self._failed(x)]
        try:
            gradients = gradients_of(backward, sources, outputs, running.gate)
        except RuntimeError as error:
            # A compiled graph may reuse its saved tensors, and then refuses to be differentiated twice.
            result = result_of(backward, "skipped" if "donated" in str(error) else "failed", describe_error(error))
        else:
            if gradients is None:
                return result_of(backward, "skipped", "the port has merged this module, or lacks one of its outputs")
            result = self._judge.backward(backward, gradients)
        backward.release()
        if wrong:
            excuse(result, f"its gradients pass through {wrong[0].port_path}, which is wrong")
        return result

    def _failed(self, call: RecordedCall) -> bool:
        return call.position in self.results and self.results[call.position].status == "failed"
