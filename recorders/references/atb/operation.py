"""The base of every operation, with the types that its methods take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import torch

from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.data import Data, as_operand
from goldenstore.recorders.references.atb.rules.call import AcceptedCall, Operand
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.parameters import REQUIRED
from goldenstore.recorders.references.atb.rules.row import CHIPS
from goldenstore.recorders.references.atb.rules.statements import Rules

__all__ = ["REQUIRED", "AcceptedCall", "Data", "Drawing", "Inputs", "Operand", "Operation", "Rules"]

Inputs: TypeAlias = Mapping[str, Any]
"""Tensors, arrays or lists by input name. Each is converted to its input's dtype and shape."""


class Operation(ABC):
    """A subclass is named as ATB names the operation, less the suffix."""

    chips: ClassVar[Sequence[str]] = CHIPS
    repairs: ClassVar[Sequence[str]] = ()
    """Which of a tensor's `dtype`, `format` and `shape` may be overwritten, as ATB's own case generator does."""

    reference: Callable[..., torch.Tensor | Sequence[torch.Tensor]]
    """A pure method of the call and of each input by name, with None for an optional one that was left out.

    It returns the outputs in order, then the new value of each input that the operation `changes`. Results are
    converted to the inferred dtypes.
    """

    @abstractmethod
    def rules(self, c: Rules) -> None:
        """States the parameters, the inputs and the outputs."""

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        """The inputs that need more structure than a range of values."""
        return {}

    def make_inputs(self, call: AcceptedCall, seed: str) -> list[torch.Tensor]:
        data = Data(seed)
        special = self.inputs(call, data)
        return [
            as_operand(special[name], operand) if name in special and operand.numel else data.declared(operand)
            for name, operand in call.inputs.items()
        ]

    def compute(self, call: AcceptedCall, inputs: Sequence[Any]) -> list[torch.Tensor]:
        """The reference's results, held to the inferred shapes."""
        pairs = zip(call.inputs.values(), inputs, strict=True)
        returned = self.reference(
            call, **{operand.name: tensor if operand.numel else None for operand, tensor in pairs}
        )
        results = []
        for operand, tensor in zip(call.results, [returned] if torch.is_tensor(returned) else returned, strict=True):
            if tensor.shape != operand.shape:
                raise ValueError(f"the reference gives {operand.name} the shape {tensor.shape}, not {operand.shape}")
            results.append(tensor.to(torch_dtype(operand.dtype)).contiguous())
        return results
