"""The data-flow graph of the calls that a test made on the device.

Each tensor refers back to the calls that made it, so a part of the graph is freed along with its tensors.
"""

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
    """A tensor's value before any recorded call touched it. It becomes an input of the case."""

    tensor: torch.Tensor
    format: int | None = None
    host: bool = False
    requires_grad: bool = False


@dataclass(eq=False)
class Made:
    """An output of a call: the one at position `leaf` when flattened or, with no leaf, the whole result."""

    node: Node
    leaf: int | None = None


@dataclass(eq=False)
class Use:
    """A tensor as it was at one moment: where it came from, and the last write to it until then."""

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
