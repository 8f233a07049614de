"""Connects a user's kernel, which is wrapped once, to the watch that is kept over each run of a case."""

import contextlib
import functools
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.trees import leaves
from goldenstore.replay.watching.allocations import Allocations
from goldenstore.replay.watching.first_calls import first_call_fault, signature
from goldenstore.replay.watching.rehearsal import Rehearsal, repeats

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
        self.first_call_fault = ""
        """How a kernel's first call with some shapes differed from its later ones, if it did."""

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Puts the watched kernels that this thread calls under this watch."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)

    def call(self, kernel: Operator, args: tuple[Any, ...], kwargs: dict[str, Any], called: set[int]) -> Any:
        """Calls a kernel. `called` holds the signatures of its earlier calls in this process, and gains this one's."""
        allocating = functools.partial(self._allocating, kernel)
        key = signature(args, kwargs)
        is_first = key not in called
        called.add(key)
        if not self._rehearses or not (rehearsal := Rehearsal(allocating, args, kwargs)).is_possible:
            return allocating(*args, **kwargs)
        with rehearsal:
            trial = rehearsal.call()
            if is_first:
                self.first_call_fault = self.first_call_fault or first_call_fault(trial, rehearsal.call)
        result = allocating(*args, **kwargs)
        self.repeated_rehearsal |= repeats(trial, result)
        return result

    def _allocating(self, kernel: Operator, /, *args: Any, **kwargs: Any) -> Any:
        with self.allocations:
            result = kernel(*args, **kwargs)
        self.allocations.follow_into_backward(leaves(result))
        return result


def watched(kernel: Operator) -> Operator:
    """Wraps a user's kernel so that it runs under the current watch. With none, as when it is timed, it runs bare."""
    called: set[int] = set()

    @functools.wraps(kernel)
    def call(*args: Any, **kwargs: Any) -> Any:
        watch = _CURRENT.get()
        return watch.call(kernel, args, kwargs, called) if watch else kernel(*args, **kwargs)

    return call
