"""What a test did on the device, as a graph that lives only as long as the tensors that came of it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import torch

from goldenstore.execution.trees import found_in
from goldenstore.model.settings import Setting

_numbers = itertools.count()


@dataclass(eq=False)
class Given:
    """A tensor as it was before any recorded call touched it. Becomes an input."""

    tensor: torch.Tensor
    format: int | None = None
    host: bool = False
    requires_grad: bool = False


@dataclass(eq=False)
class Made:
    """A leaf of what a call returned or, with no leaf, all of it."""

    node: Node
    leaf: int | None = None


@dataclass(eq=False)
class Use:
    """A tensor at one moment."""

    source: Given | Made
    after: Node | None = None
    """The last call that had written to its memory."""

    @property
    def node(self) -> Node | None:
        """The call that last decided its values."""
        made = self.source.node if isinstance(self.source, Made) else None
        return max((node for node in (made, self.after) if node), key=lambda node: node.number, default=None)


@dataclass(eq=False)
class Node:
    """One call, with a `Use` in the place of each tensor."""

    op: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Setting] = field(default_factory=dict)
    on_host: bool = False
    converts: bool = False
    """It returned its first argument in another dtype."""
    unknown: str = ""
    """Why the CPU could not give its results."""
    refused: bool = False
    """The CPU has the operator, and raised."""
    number: int = field(default_factory=lambda: next(_numbers))

    def uses(self) -> list[Use]:
        return found_in((self.args, self.kwargs), Use)


def history(uses: Iterable[Use], nodes: Iterable[Node] = ()) -> list[Node]:
    """The nodes, and every call that they or the tensors depend on, in the order in which the test made them."""
    found = set(nodes)
    waiting = [*uses, *(use for node in found for use in node.uses())]
    while waiting:
        use = waiting.pop()
        for node in (use.source.node if isinstance(use.source, Made) else None, use.after):
            if node and node not in found:
                found.add(node)
                waiting.extend(node.uses())
    return sorted(found, key=lambda node: node.number)
