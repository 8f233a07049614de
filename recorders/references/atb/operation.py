"""The base class of every ATB operation, with the types that its methods take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import torch

from goldenstore.execution.tensors import torch_dtype
from goldenstore.recorders.references.atb.data import Data, as_operand
from goldenstore.recorders.references.atb.rules.call import AcceptedCall, Operand
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.parameters import REQUIRED
from goldenstore.recorders.references.atb.rules.row import A5, CHIPS
from goldenstore.recorders.references.atb.rules.statements import Rules
from goldenstore.recorders.references.maths.rounding import in_float32_if

__all__ = ["REQUIRED", "AcceptedCall", "Data", "Drawing", "Inputs", "Operand", "Operation", "Rules"]

Inputs: TypeAlias = Mapping[str, Any]
"""Tensors, arrays or lists by input name. Each is converted to its input's dtype and shape."""


class Operation(ABC):
    """The model of one ATB operation: the calls that it accepts, its input data, and its reference.

    To add an operation, write a subclass in a module of `operations`, where it is found automatically, and remove its
    name from `names.WITHOUT_RULES`. Name the class as ATB does, without the suffix: `Linear` models `LinearOperation`.
    Define `rules` and `reference`. Override `inputs` only if random values would be meaningless.

    Example, a simplified Cumsum:
        class Cumsum(Operation):
            def rules(self, c: Rules) -> None:
                x = c.input("x", HALVES, [Axes()])
                (axis,) = c.integers("axes", REQUIRED, 1, low=0, high=x.rank - 1)
                c.keep(axis=axis)
                c.output("y", x.dtype, x.shape)

            def reference(self, call: AcceptedCall, x: Tensor) -> Tensor:
                return x.float().cumsum(call["axis"])
    """

    chips: ClassVar[Sequence[str]] = tuple(chip for chip in CHIPS if chip != A5)
    """The SoC families on which ATB has this operation.

    ATB's own kernels are not built for the Ascend950. It has only the operations that ATB hands to aclnn or HCCL.
    """
    repairs: ClassVar[Sequence[str]] = ()
    """Which of a tensor's `dtype`, `format` and `shape` may be corrected when a row gets them wrong.

    List those that ATB's own case generator overwrites for this operation.
    """
    float32_chips: ClassVar[Sequence[str]] = ()
    """The SoC families whose kernels are known to compute in float32, and round only where `reference` casts.

    On the others, every step may be rounded to the output's dtype. Override `is_float32` if it depends on the mode too.
    """

    reference: Callable[..., torch.Tensor | Sequence[torch.Tensor]]
    """The method that computes the expected results, without changing its arguments.

    It takes the `AcceptedCall`, then each input by the name that `rules` gave it. An optional input that was left out
    is None. It returns the outputs in order, then the new value of each input that was passed to `Rules.changes`. The
    results may be wider than the outputs' dtypes, because `compute` converts them.
    """

    @abstractmethod
    def rules(self, c: Rules) -> None:
        """States the parameters, inputs and outputs that ATB accepts, by calling the methods of `c`.

        Args:
            c: The call that is being checked or generated. `Rules` describes its methods.
        """

    def inputs(self, call: AcceptedCall, data: Data) -> Inputs:
        """Makes the inputs that need more structure than a range of values, such as lengths with a given sum.

        Args:
            call: The parameters, and the dtype and shape of each tensor.
            data: The seeded source of all random values.

        Returns:
            Values by input name. An input that is not named gets the data that its row asks for.
        """
        return {}

    def has_structured_inputs(self, call: AcceptedCall) -> bool:
        """Whether the call is meaningful only if its inputs' values agree with one another, as lengths with a sum do.

        No edge cases are derived from such a call. An operation that overrides `inputs` is taken to be of this kind,
        so override this too if that method merely picks better data.
        """
        return type(self).inputs is not Operation.inputs or any(operand.shared for operand in call.inputs.values())

    def is_float32(self, call: AcceptedCall) -> bool:
        """Whether the kernel for this call rounds to 16 bits only where `reference` casts."""
        return call.chip in self.float32_chips

    def make_inputs(self, call: AcceptedCall, seed: str) -> list[torch.Tensor]:
        """Returns all the input tensors in order. The same call and seed give the same values."""
        data = Data(seed)
        special = self.inputs(call, data)
        return [
            as_operand(special[name], operand) if name in special and operand.numel else data.declared(operand)
            for name, operand in call.inputs.items()
        ]

    def compute(self, call: AcceptedCall, inputs: Sequence[Any]) -> list[torch.Tensor]:
        """Runs `reference` on the inputs, checks each result's shape, and converts it to the dtype in the rules."""
        pairs = zip(call.inputs.values(), inputs, strict=True)
        named = {operand.name: tensor if operand.numel else None for operand, tensor in pairs}
        with in_float32_if(self.is_float32(call)):
            returned = self.reference(call, **named)
        results = []
        for operand, tensor in zip(call.results, [returned] if torch.is_tensor(returned) else returned, strict=True):
            if tensor.shape != operand.shape:
                raise ValueError(f"the reference gives {operand.name} the shape {tensor.shape}, not {operand.shape}")
            results.append(tensor.to(torch_dtype(operand.dtype)).contiguous())
        return results
