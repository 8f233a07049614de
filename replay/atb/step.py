"""An ATB step's keywords, taken apart."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
from torch import Tensor

from goldenstore.errors import Unsupported

PREFIX = "atb."
ND, NZ = 2, 29


class InputFacts(msgspec.Struct):
    name: str
    format: int
    host: bool


class OutputFacts(msgspec.Struct):
    name: str
    dtype: str
    shape: list[int]
    format: int
    alias: int | None


class _Facts(msgspec.Struct):
    inputs: list[InputFacts]
    outputs: list[OutputFacts] | None
    last_stage: str | None


class AtbCall(NamedTuple):
    operation: str
    """Such as `LinearOperation`."""
    tensors: Sequence[Tensor]
    params: dict[str, Any]
    """OpParam, as the row has it."""
    inputs: list[InputFacts]
    outputs: list[OutputFacts] | None
    last_stage: str | None

    @property
    def named(self) -> dict[str, Tensor]:
        """The inputs, without the optional ones that were left out."""
        return {facts.name: x for facts, x in zip(self.inputs, self.tensors, strict=True) if x.numel()}

    @property
    def output(self) -> OutputFacts:
        return (self.outputs or [])[0]

    def integer(self, key: str, default: int = 0) -> int:
        return int(self.number(key, default))

    def integers(self, key: str) -> list[int]:
        return [int(item) for item in self.params[key]]

    def number(self, key: str, default: float) -> float:
        """A dotted key is one in a nested object."""
        section, _, name = key.rpartition(".")
        return float((self.params.get(section) or {} if section else self.params).get(name, default))


def read_call(op: str, tensors: Sequence[Tensor], keywords: Mapping[str, Any]) -> AtbCall:
    params = dict(keywords)
    facts = msgspec.convert(params.pop("atb", None), _Facts)
    return AtbCall(op.removeprefix(PREFIX), tensors, params, facts.inputs, facts.outputs, facts.last_stage)


def require(condition: object, lack: str) -> None:
    """Skips a case that a route cannot express faithfully."""
    if not condition:
        raise Unsupported(lack)


def as_result(outputs: Sequence[Tensor]) -> Tensor | tuple[Tensor, ...] | None:
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None
