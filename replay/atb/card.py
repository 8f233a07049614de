"""The few services of an NPU device that the ATB routes use, so that they need not import the device."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import torch

    from goldenstore.execution.allow_list import Operator


class Card(NamedTuple):
    """One NPU, as a route sees it."""

    device: torch.device
    cast: Callable[[torch.Tensor, int], torch.Tensor]
    """Converts a tensor to the memory format of that number, or raises `Unsupported`."""
    synchronize: Callable[[], None]
    operator: Callable[[str], Operator]
    """Finds a torch or torch_npu operator by its name."""
