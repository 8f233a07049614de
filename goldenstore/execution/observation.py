"""The record of one run on a device, which the judge compares with the case's expectations."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob

if TYPE_CHECKING:
    import torch


@dataclass
class Observation:
    """What a device did with a program, copied to the host."""

    results: dict[int, list[torch.Tensor | None]] = field(default_factory=dict)
    """By step number, the flattened outputs of each step that a check refers to."""
    written: dict[int, torch.Tensor] = field(default_factory=dict)
    """By view number, the values after the run of each input that a check refers to."""
    buffers: dict[int, Blob] = field(default_factory=dict)
    """By buffer number, the bytes after the run of each buffer that has a part which must not change."""
    reshaped: list[int] = field(default_factory=list)
    """The views that have another shape afterwards, which their bytes do not show."""
    same_tensors: set[tuple[int, int | None, int]] = field(default_factory=set)
    """The step, leaf and view of each `SameTensor` check that holds."""
    error: BaseException | None = None
    seconds: float = 0.0
    """The time from the first call until the device had finished."""
    faulted: bool = False
    """The device cannot be trusted again in this process."""
    spoils_later_cases: bool = False
    """The device's own software keeps something of this case, so the next one needs a new process."""
    mode: str | None = None
    """`hf32` or `float16`, when float32 operands of matrix products were rounded to that."""
    saturates: bool = False
    """The device turns an overflow into the largest finite value, and not into infinity."""
    soc: str | None = None
    """The family of the Ascend chip that ran the program, whose documented arithmetic the judge allows for."""
    reached: tuple[str, ...] = ()
    """The kernels of an imported library that ran in the place of torch's."""
    repeated_rehearsal: bool = False
    """A user's kernel gave the same result as it had just given for other data in the same memory."""
    first_call_fault: str = ""
    """How the first call of a user's kernel with these shapes differed from its later ones, if it did."""

    def tensor(self, of: Input | Output) -> torch.Tensor | None:
        """The observed value of an input or output. It is None where the operator returned no tensor."""
        if isinstance(of, Input):
            return self.written[of.view]
        leaves, leaf = self.results[of.step], of.leaf or 0
        return leaves[leaf] if leaf < len(leaves) else None
