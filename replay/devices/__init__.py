"""The devices that cases run on, and the interface that a new one implements.

A device executes programs, and knows nothing of tolerances or files. One that torch drives subclasses
`base.TorchDevice`. Built-in devices are listed in `goldenstore.model.device_kinds`, and others come from plug-ins.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from goldenstore.errors import UsageError
from goldenstore.execution.observation import Observation
from goldenstore.model.case import Blob, Case, Program, Requirements
from goldenstore.model.device_kinds import BUILT_IN_DEVICES
from goldenstore.plugins import Registry

if TYPE_CHECKING:
    from goldenstore.execution.allow_list import Operator
    from goldenstore.execution.operators import Operators

ROUTE_SUFFIX = "_route"
"""A device that has several ways to run a family of operators names its choice in its environment, under a key such as
`atb_route` for the operators `atb.*`. A report shows that entry only if a case used it."""


@dataclass(frozen=True)
class DeviceSpec:
    """Names one device and says how to set it up. `npu:1` has the kind `npu` and the place `1`."""

    kind: str
    place: str = ""
    defaults: bool = False
    """Whether to leave the settings that affect precision as the host has them."""
    atb_route: str = ""
    """How an NPU runs ATB operations. Empty for the best route that the host has."""
    soc: str | None = None
    """The family that `--soc` names. An NPU of another family refuses to start."""

    def __str__(self) -> str:
        return f"{self.kind}:{self.place}" if self.place else self.kind


class NotOnDevice(Exception):
    """The operator did not run where it was asked to, so whatever it gave proves nothing."""


class Device(Protocol):
    """Made from a `DeviceSpec`. Entering it acquires the device, or raises `DeviceError` with the remedy."""

    def __enter__(self) -> Device: ...

    def __exit__(self, *exception: Any) -> None: ...

    def environment(self) -> dict[str, str]:
        """The device's name, and versions under the keys that `Requirements` uses."""

    def unmet(self, requires: Requirements) -> str | None:
        """The requirement that this device does not meet, if any."""

    def operator(self, name: str) -> Operator:
        """The device's own operator. Raises `Unsupported` if it has none."""

    def execute(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> Observation:
        """Runs a program once, and returns its outputs and the state of its inputs on the host.

        An error from an operator is recorded in the observation, not raised. Raises `Unsupported` for what the host
        lacks, and `NotOnDevice` if an operator ran elsewhere.
        """

    def measure(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> float:
        """The seconds of device time that a program takes once it is warm."""

    def healthy(self) -> bool:
        """Whether a trivial kernel still gives the right answer."""


class DeviceType(Protocol):
    """What a device plug-in registers: usually the device's class."""

    def __call__(self, spec: DeviceSpec) -> Device: ...


DEVICES: Registry[DeviceType] = Registry("device", BUILT_IN_DEVICES)


def parse_devices(text: str, defaults: bool = False, atb_route: str = "", soc: str | None = None) -> list[DeviceSpec]:
    """The devices that `--device` names, such as `npu:0,npu:1`."""
    specs = []
    for name in text.split(","):
        kind, _, place = name.strip().lower().partition(":")
        DEVICES.require(kind)
        specs.append(DeviceSpec(kind, place, defaults, atb_route, soc))
    if len({spec.kind for spec in specs}) > 1:
        raise UsageError(f"--device {text}: one replay uses one kind of device")
    if atb_route and specs[0].kind != "npu":
        raise UsageError("--atb-route is for NPU devices")
    return list(dict.fromkeys(specs))
