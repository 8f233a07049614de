"""One call of an ATB operation, as every route receives it."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.model.atb_step import PREFIX, AtbOutput, AtbStep

ND, NZ = 2, 29


class AtbCall(AtbStep):
    """A step together with the operation's name and the tensors that it is called with."""

    operation: str
    """Such as `LinearOperation`."""
    tensors: Sequence[Tensor]

    @property
    def named(self) -> dict[str, Tensor]:
        """The input tensors by name, without the optional ones that were left out."""
        return {facts.name: x for facts, x in zip(self.inputs, self.tensors, strict=True) if x.numel()}

    @property
    def output(self) -> AtbOutput:
        """The first output."""
        return (self.outputs or [])[0]

    def integer(self, key: str, default: int = 0) -> int:
        return int(self.number(key, default))

    def integers(self, key: str) -> list[int]:
        return [int(item) for item in self.params[key]]

    def number(self, key: str, default: float) -> float:
        """A numeric parameter. A key such as `normParam.epsilon` names one in a nested object."""
        section, _, name = key.rpartition(".")
        return float((self.params.get(section) or {} if section else self.params).get(name, default))


def read_call(op: str, tensors: Sequence[Tensor], keywords: Mapping[str, Any]) -> AtbCall:
    """Builds the call from a step's operator name, arguments and keywords."""
    step = AtbStep.from_keywords(keywords)
    return AtbCall(**msgspec.structs.asdict(step), operation=op.removeprefix(PREFIX), tensors=tensors)


def require(condition: object, lack: str) -> None:
    """Skips the case, with the reason `lack`, unless the condition holds."""
    if not condition:
        raise Unsupported(lack)


def as_result(outputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...] | None:
    """What a step returns for these outputs: one tensor, a tuple of several, or None."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
