"""The ways of analysing a computation's outputs: traced whole, traced a slice at a time, or observed from outside."""

from dataclasses import dataclass, field

from torch import Tensor

from goldenstore.model.case import Blob
from goldenstore.model.expectation import Rule
from goldenstore.recorders.calibration.computation import Computation
from goldenstore.recorders.calibration.rules.envelope import Envelope


@dataclass
class Subject:
    """A computation, and those of its outputs that are analysed together because they have one precision."""

    computation: Computation
    inputs: list[Tensor]
    plain: list[Tensor]
    """All the outputs, as one ordinary run gave them."""
    places: list[int]
    """The positions in `plain` of the outputs to analyse."""
    blobs: list[Blob]
    """The case's stored tensors, to which an analysis appends those that its rules need."""
    agreed_slices: dict[object, dict[int, bool]] = field(default_factory=dict)
    """For each way of slicing, which slices gave their part of `plain`. A later analysis need not try them again."""


@dataclass
class Analysed:
    """What an analysis found for one output."""

    envelope: Envelope
    rule: Rule | None = None
    """Set for an output that is not judged by its distance from the expected one."""
    any_order: int | None = None
    """The axis along which the elements may come in any order."""
