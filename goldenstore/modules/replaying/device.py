"""Prepares the device that `--device` names, and puts a model on it if the program has not."""

from typing import Any, NamedTuple

import torch
from torch.nn import Module

from goldenstore.errors import UsageError
from goldenstore.execution.observation import Observation
from goldenstore.model.case import Case, Program, Step
from goldenstore.modules.boundary import inputs_of, outputs_of, with_inputs, with_outputs
from goldenstore.modules.interception import Arguments
from goldenstore.replay.devices import DEVICES, DeviceSpec
from goldenstore.replay.devices.base import TorchDevice


class ModelDevice(NamedTuple):
    device: torch.device
    environment: dict[str, str]
    arithmetic: Observation
    """Says how the device rounds and overflows."""

    @classmethod
    def acquire(cls, spec: DeviceSpec) -> "ModelDevice":
        """Pins the precision options as any replay does. Raises `DeviceError` if the host lacks the device."""
        device, seen = DEVICES.load(spec.kind)(spec), Observation()
        if not isinstance(device, TorchDevice):
            raise UsageError(f"--device {spec}: modules are replayed only on devices that torch drives")
        with device:
            # Convolutions and matrix products have an option each, and either may make float32 operands coarser.
            for op in ("torch.nn.functional.conv2d", "torch.mm"):
                mode = seen.mode
                with device.configured(Case(op, op, (Program((), (), (Step(op),)),)), seen):
                    seen.mode = seen.mode or mode
            return cls(device.device, {"device": str(spec), **device.environment()}, seen)

    def take(self, model: Module) -> bool:
        """Moves a model that is wholly on the CPU to the device, and says whether it did."""
        places = {x.device.type for x in (*model.parameters(), *model.buffers())}
        if self.device.type != "cpu" and places == {"cpu"}:
            model.to(self.device)
            return True
        if places and self.device.type not in places:
            found = min(places - {"cpu"})
            raise UsageError(f"the program runs its model on {found}, not on {self.device}; give --device {found}")
        return False

    def moved_in(self, module: Module, arguments: Arguments) -> Arguments:
        moved = {name: x.to(self.device) for name, x in inputs_of(module, arguments).items()}
        return with_inputs(module, arguments, moved)

    def moved_out(self, result: Any, arguments: Arguments) -> Any:
        return with_outputs(result, {name: x.cpu() for name, x in outputs_of(result, arguments).items()})
