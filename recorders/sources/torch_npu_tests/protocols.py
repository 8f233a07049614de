"""The interfaces between the tracer and the objects that it works with, so that none has to import another back."""

from contextlib import AbstractContextManager
from typing import Any, Protocol

from goldenstore.model.settings import Setting
from goldenstore.recorders.sources.torch_npu_tests.graph import Node, Use
from goldenstore.recorders.sources.torch_npu_tests.ledger import Ledger

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class Traced(Protocol):
    """A result that knows its place in the graph."""

    use: Use


class Listener(Protocol):
    """Is told by the tracer what the test does. `Collector` implements it."""

    @property
    def expects_error(self) -> bool:
        """Whether the test is inside an `assertRaises` block."""

    def called(self, node: Node, error: Exception | None) -> None:
        """The test has made a call. `error` is what the CPU raised for it, if anything."""

    def described(self, result: Traced, claim: Any) -> None:
        """The test has compared the result's shape or dtype with `claim`."""

    def torch_comparison(self, name: str, args: Arguments, kwargs: Keywords) -> bool:
        """Offers a call of `torch.allclose` or the like. Returns whether it was taken for a comparison of the test."""


class Tracing(AbstractContextManager[Any], Protocol):
    """What unknown results and backward passes need of the `Tracer`. Calls are traced while it is entered."""

    listener: Listener
    ledger: Ledger
    settings: dict[str, Setting]

    def call(self, function: Any, args: Arguments, kwargs: Keywords) -> Any:
        """Traces one call and returns its result."""
