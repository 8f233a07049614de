"""Decides whether what a device returned is right.

A standard is a pass rule for one output: `calibrated/` is the default, and `standards/` has those of other tools.
`judge.py` applies the chosen ones to a whole case, and `diagnosis/` explains a failure. Importing this package does not
import torch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from goldenstore.model.case import Blob
from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Value
from goldenstore.model.result import Finding
from goldenstore.plugins import Registry

if TYPE_CHECKING:
    from torch import Tensor

DECLARED_RULES_NOTE = "declared-rules"
"""The note in which a case from an ATK or TTK file keeps that file's pass rules, as a JSON list by output."""


class Context(NamedTuple):
    """What a standard needs to know besides the output and its recorded expectation."""

    blobs: Sequence[Blob]
    op: str = ""
    mode: str | None = None
    """`hf32` or `float16` when the device's matrix unit rounds float32 operands to that."""
    saturates: bool = False
    """The device gives its largest finite number in place of infinity."""
    widen: float = 1.0
    """The factor by which `--widen` multiplies the tolerances."""
    parameters: Mapping[str, Any] = {}
    """The JSON parameters of an ATB operation, on which its class in ATB's standard depends."""
    flushes: bool = False
    """The device's Exp, Ln, Sqrt and Div flush subnormal numbers to zero."""
    outputs: Sequence[tuple[Value, Tensor | None]] = ()
    """All the program's values in order, each with what the device gave, for outputs that must agree with another."""
    declared_rules: str = ""
    """The case's note `DECLARED_RULES_NOTE`, if it has one."""


class Standard(Protocol):
    """A pass rule for one output. Plug-ins add more through the entry-point group `goldenstore.standards`."""

    def judge(self, actual: Tensor, value: Value, context: Context) -> Finding:
        """Judges one output. A finding with no `problem` is a pass.

        Args:
            actual: What the device returned, copied to the host.
            value: The recorded reference and rule for this output.
            context: The case's stored tensors, and facts about the device.
        """


BUILT_IN_STANDARDS = {
    "calibrated": "goldenstore.verdict.calibrated.standard:CalibratedStandard",
    "torch-npu": "goldenstore.verdict.standards.tools:TorchNpu",
    "assert-close": "goldenstore.verdict.standards.tools:AssertClose",
    "atb": "goldenstore.verdict.standards.tools:Atb",
    "atb-old": "goldenstore.verdict.standards.tools:AtbOld",
    "msprobe": "goldenstore.verdict.standards.tools:Msprobe",
    "msprobe-dual": "goldenstore.verdict.standards.tools:MsprobeDual",
    "mere-mare": "goldenstore.verdict.standards.ascend:MereMare",
    "mixed": "goldenstore.verdict.standards.ascend:Mixed",
    "dual-l0": "goldenstore.verdict.standards.ascend:dual_l0",
    "dual-l1": "goldenstore.verdict.standards.ascend:dual_l1",
    "dual-l2": "goldenstore.verdict.standards.ascend:dual_l2",
    "declared": "goldenstore.verdict.standards.declared:Declared",
    "exact": "goldenstore.verdict.standards.tolerance:Exactly",
}
STANDARDS: Registry[Callable[[], Standard]] = Registry("standard", BUILT_IN_STANDARDS)


def is_deterministic(value: Value) -> bool:
    """Whether the output has one right value, up to rounding. It is False for a random operator's."""
    return not isinstance(value.rule, CoinFlip | Draws | Distribution)


def permitted_error(value: Value, context: Context) -> Tensor:
    """Each element's tolerance under `calibrated`. It is infinite where the rule does not go by distance."""
    from goldenstore.verdict.calibrated.standard import permitted_error

    return permitted_error(value, context)
