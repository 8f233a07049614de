"""Follows a port's module calls, and finds the recorded call that each one stands for."""

import contextlib
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from goldenstore.bundle import Bundle
from goldenstore.errors import GoldenError
from goldenstore.modules.boundary import (
    AFTER,
    inputs_of,
    outputs_of,
    with_inputs,
    with_outputs,
)
from goldenstore.modules.interception import NEAR_TIE, Arguments, Choosing, Paths, handled_by, run, unwrapped
from goldenstore.modules.replaying.blaming import Blamer
from goldenstore.modules.replaying.device import ModelDevice
from goldenstore.modules.replaying.exchanging import Exchanger, Running
from goldenstore.modules.replaying.judging import Evidence, ModuleJudge
from goldenstore.modules.replaying.matching import (
    as_recorded,
    is_same_call,
    paired,
)
from goldenstore.modules.replaying.module_map import ModuleMap
from goldenstore.modules.replaying.quantised import relative_error
from goldenstore.modules.replaying.recorded import RecordedCall, RecordedRun
from goldenstore.replay.devices import DeviceSpec
from goldenstore.verdict.judging import Judging


class Replayer:
    """Judges one run of a program. `Exchanger` says what `substitute` means."""

    def __init__(
        self, bundle: Bundle, module_map: ModuleMap, spec: DeviceSpec, judging: Judging, substitute: bool
    ) -> None:
        self.recorded = RecordedRun(bundle, module_map)
        self.device = ModelDevice.acquire(spec)
        self._map, self._substitute = module_map, substitute
        self._paths, self._exchanger = Paths(), Exchanger(substitute)
        self._blamer = Blamer(ModuleJudge(judging, self.device.arithmetic), module_map, self._paths, substitute)
        self.results = self._blamer.results
        self._moved: set[int] = set()
        """The ids of the modules that the program left on the CPU."""
        self._running: list[Running] = []
        self._by_path: dict[str, list[RecordedCall]] = {}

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
        is_near = bool(((theirs - ours).abs() <= NEAR_TIE * ours.abs().amax(axis, keepdim=True)).all())
        return recorded.to(own.device) if is_near or not self._substitute else None

    def _judged_call(self, module: Module, arguments: Arguments, calls: list[RecordedCall]) -> Any:
        given, first = inputs_of(module, arguments), calls[0]
        caller = self._running[-1] if self._running else None
        running = Running([Evidence(call) for call in calls], map(first.tensor, first.stored.choices), caller)
        names = paired(first.stored.inputs, given)
        new = self._exchanger.enter(running, given)
        arguments = with_inputs(module, arguments, new)
        self._running.append(running)
        try:
            result = run(module, arguments)
        except GoldenError:
            raise
        except Exception as error:  # The port may raise anything. The innermost module is blamed, and the program ends.
            self._blamer.note_error(first, error)
            raise
        finally:
            self._running.pop()

        returned = outputs_of(result, arguments)
        written = {name + AFTER: new.get(own, given[own]) for name, own in names.items()}
        outputs, replaced = self._exchanger.leave(running, returned, written)
        self._blamer.conclude(module, running, outputs)
        for crossing in first.stored.outputs:
            # The caller may go on with a tensor that the module wrote to, and the module was given a copy of it.
            if crossing.name in written and (own := names[crossing.name.removesuffix(AFTER)]) in new:
                given[own].data.copy_(first.tensor(crossing.value).reshape(given[own].shape))
        for call in calls:
            call.release()
        return with_outputs(result, replaced)
