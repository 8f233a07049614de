"""Standards, each of which judges one output. Importing this package does not import torch."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from goldenstore.model.case import Blob
from goldenstore.model.expectation import CoinFlip, Distribution, Draws, Value
from goldenstore.model.result import Finding
from goldenstore.plugins import Registry

if TYPE_CHECKING:
    from torch import Tensor


class Context(NamedTuple):
    """What a standard may know beside the output and its expectation."""

    blobs: Sequence[Blob]
    op: str = ""
    mode: str | None = None
    """`hf32` or `float16` when the device's matrix unit rounds float32 operands to that."""
    saturates: bool = False
    """The device gives its largest finite number in place of infinity."""
    widen: float = 1.0
    """The factor by which a site has widened the budget."""
    parameters: Mapping[str, Any] = {}
    """The JSON parameters of an ATB operation, on which its class in ATB's standard depends."""


class Standard(Protocol):
    def judge(self, actual: Tensor, value: Value, context: Context) -> Finding:
        """Judges a host tensor. A finding with no problem is a pass."""


STANDARDS: Registry[Callable[[], Standard]] = Registry(
    "standard",
    {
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
        "exact": "goldenstore.verdict.standards.tolerance:Exactly",
    },
)


def is_deterministic(value: Value) -> bool:
    """Whether two runs of a sound kernel give the same output."""
    return not isinstance(value.rule, CoinFlip | Draws | Distribution)


def permitted_error(value: Value, context: Context) -> Tensor:
    """How far `calibrated` lets each element be from the expected one. Infinite where distance is not what counts."""
    from goldenstore.verdict.calibrated.standard import permitted_error

    return permitted_error(value, context)
