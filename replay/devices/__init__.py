"""The Device extension point. A device executes programs, and knows nothing of tolerances or files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from goldenstore.arguments import Input, Output
from goldenstore.case import Blob, Case, Program, Requirements
from goldenstore.device_kinds import BUILT_IN_DEVICES
from goldenstore.errors import UsageError
from goldenstore.plugins import Registry

if TYPE_CHECKING:
    import torch

    from goldenstore.execution.allow_list import Operator
    from goldenstore.execution.operators import Operators


@dataclass(frozen=True)
class DeviceSpec:
    """`npu:1` has the kind `npu` and the place `1`."""

    kind: str
    place: str = ""
    defaults: bool = False
    """Leave the settings that change precision as the host has them."""
    atb_route: str = ""
    """Empty for the best that the host has."""

    def __str__(self) -> str:
        return f"{self.kind}:{self.place}" if self.place else self.kind


@dataclass
class Observation:
    """What a device did with a program, copied to the host."""

    results: dict[int, list[torch.Tensor | None]] = field(default_factory=dict)
    """The leaves of each step that a check looks at."""
    written: dict[int, torch.Tensor] = field(default_factory=dict)
    """The views that checks look at."""
    buffers: dict[int, Blob] = field(default_factory=dict)
    """Afterwards, the buffers of which some part must not have changed."""
    reshaped: list[int] = field(default_factory=list)
    """The views that have another shape afterwards, which their bytes do not show."""
    same_tensors: set[tuple[int, int | None, int]] = field(default_factory=set)
    """The step, leaf and view of each `SameTensor` check that holds."""
    error: BaseException | None = None
    seconds: float = 0.0
    """From the first call until the device had finished."""
    faulted: bool = False
    """The device cannot be trusted again in this process."""
    mode: str | None = None
    """`hf32` or `float16`, when float32 operands of matrix products were rounded to that."""
    saturates: bool = False
    """Overflow gives the largest finite value."""

    def tensor(self, of: Input | Output) -> torch.Tensor | None:
        """None where the operator returned no tensor."""
        if isinstance(of, Input):
            return self.written[of.view]
        leaves, leaf = self.results[of.step], of.leaf or 0
        return leaves[leaf] if leaf < len(leaves) else None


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
        """Raises `Unsupported` for what the host lacks, and `NotOnDevice`. An operator's error is observed."""

    def measure(self, case: Case, program: Program, blobs: Sequence[Blob], operators: Operators) -> float:
        """The seconds of device time that a program takes once it is warm."""

    def healthy(self) -> bool:
        """Whether a trivial kernel still gives the right answer."""


class DeviceType(Protocol):
    def __call__(self, spec: DeviceSpec) -> Device: ...


DEVICES: Registry[DeviceType] = Registry("device", BUILT_IN_DEVICES)


def parse_devices(text: str, defaults: bool = False) -> list[DeviceSpec]:
    """The devices that `--device` names, such as `npu:0,npu:1`."""
    specs = []
    for name in text.split(","):
        kind, _, place = name.strip().lower().partition(":")
        DEVICES.require(kind)
        specs.append(DeviceSpec(kind, place, defaults))
    if len({spec.kind for spec in specs}) > 1:
        raise UsageError(f"--device {text}: one replay uses one kind of device")
    return list(dict.fromkeys(specs))
