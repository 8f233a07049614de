"""Connects a user's kernel, which is wrapped once, to the watch that is kept over each run of a case."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.trees import leaves
from goldenstore.replay.watching.allocations import Allocations
from goldenstore.replay.watching.rehearsal import rehearse, repeats

_CURRENT: ContextVar["Watch | None"] = ContextVar("watch", default=None)


class Watch:
    """What is done to the user's kernels during one run of a case, and what was seen.

    Args:
        guards: Whether the tensors that the kernels allocate get guard cells.
        rehearses: Whether each call of a kernel follows one on disturbed data.
    """

    def __init__(self, guards: bool, rehearses: bool) -> None:
        self.allocations = Allocations(guards)
        self._rehearses = rehearses
        self.repeated_rehearsal = False
        """Whether a kernel gave the same result for the recorded data as for the disturbed data."""

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Puts the watched kernels that this thread calls under this watch."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def call(self, kernel: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        allocating = functools.partial(self._allocating, kernel)
        rehearsed = rehearse(allocating, args, kwargs) if self._rehearses else []
        result = allocating(*args, **kwargs)
        self.repeated_rehearsal |= repeats(rehearsed, result)
        return result

    def _allocating(self, kernel: Operator, /, *args: Any, **kwargs: Any) -> Any:
        with self.allocations:
            result = kernel(*args, **kwargs)
        self.allocations.follow_into_backward(leaves(result))
        return result


def watched(kernel: Operator) -> Operator:
    """Wraps a user's kernel so that it runs under the current watch. With none, as when it is timed, it runs bare."""

    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        watch = _CURRENT.get()
        return watch.call(kernel, args, kwargs) if watch else kernel(*args, **kwargs)

    return call
