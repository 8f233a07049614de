"""The form of a step that calls an ATB operation, shared by the code that records it and the code that runs it.

The step is named like `atb.LinearOperation`. Its arguments are the input tensors, and its keywords are the operation's
parameters (the `OpParam` column of a case file). One more keyword, `atb`, holds the other fields of `AtbStep`. Bundles
store that keyword, so the names of those fields must not change.

The step returns one output as a tensor and several as a tuple. A refusal is a `RuntimeError` whose message starts with
the stage and the status, such as `I:ERROR_INVALID_TENSOR_DIM`.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from goldenstore.model.arguments import Fields
from goldenstore.model.case import Step

PREFIX = "atb."
_KEYWORD = "atb"


class AtbInput(msgspec.Struct):
    """What ATB needs to know of an input beyond the tensor itself."""

    name: str
    format: int
    """The number of the ACL memory format."""
    host: bool
    """Whether ATB also reads the values on the host."""


class AtbOutput(msgspec.Struct):
    """An output, which ATB's caller has to allocate."""

    name: str
    dtype: str
    shape: list[int]
    format: int
    alias: int | None
    """The position of the input that this output overwrites, if any."""


class AtbStep(msgspec.Struct):
    """Everything about one call of an ATB operation, except for its name and its tensors."""

    params: dict[str, Any]
    """The operation's parameters, as the case file has them."""
    soc: str
    """The SoC family that the case file's row was read for."""
    inputs: list[AtbInput]
    outputs: list[AtbOutput] | None
    """None when a row that expects an error leaves the outputs to shape inference."""
    last_stage: str | None
    """The stage after which the step stops and returns nothing: C (create), I (infer shapes), S (set up) or
    E (execute). With None, every stage runs and the outputs are returned."""

    def to_keywords(self) -> dict[str, Any]:
        """The step's keywords, as plain values that a bundle can store."""
        described = msgspec.to_builtins(msgspec.structs.replace(self, params={}))
        del described["params"]
        return {**self.params, _KEYWORD: described}

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "AtbStep":
        """The inverse of `to_keywords`. Raises `msgspec.ValidationError` if the `atb` keyword is malformed."""
        params = dict(keywords)
        described = msgspec.convert(params.pop(_KEYWORD, None), dict[str, Any])
        return msgspec.convert({**described, "params": params}, cls)


def stops_at_a_stage(step: Step) -> bool:
    """Whether a stored step has a `last_stage`, and so tests only whether ATB accepts the call."""
    described = step.kwargs.get(_KEYWORD) if step.op.startswith(PREFIX) else None
    return isinstance(described, Fields) and bool(described.fields.get("last_stage"))
