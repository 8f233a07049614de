"""Decides how many workers a recording starts when `--jobs` does not say.

It may use every core, as long as its largest cases fit in memory side by side. But a worker takes seconds to start,
which is longer than a small suite takes in all. So a recording begins with few, and adds more as the work goes on.
"""

import itertools
import time
from collections.abc import Sequence

from goldenstore.recorders.drafting.draft import Plan
from goldenstore.workers.host_limits import core_limit, memory_limit

_MEMORY_SHARE = 0.75
"""The rest is left for the command's own process and for other programs."""
_IDLE_WORKER_BYTES = 768 << 20
_MEMORY_FOR_EACH_INPUT_BYTE = 32
"""Calibration holds each element several times over, in float64."""
_UNKNOWN_INPUT_BYTES = 32 << 20
"""What is assumed of a plan that learns its cases' sizes only as it runs, such as a file of tests."""
_BYTES_WORTH_A_WORKER = 64 << 20
"""Recording inputs of this size takes about as long as starting a worker, for even the simplest operator."""


def most_workers(plans: Sequence[Plan]) -> int:
    """One for each core, or as many as can record the largest of the plans at the same time."""
    sizes = sorted((plan.input_bytes or _UNKNOWN_INPUT_BYTES * plan.expands for plan in plans), reverse=True)
    needs = itertools.accumulate(_IDLE_WORKER_BYTES + _MEMORY_FOR_EACH_INPUT_BYTE * size for size in sizes)
    room = _MEMORY_SHARE * memory_limit()
    return max(sum(need <= room for need in itertools.islice(needs, core_limit())), 1)


class Staffing:
    """Follows a recording's progress, and says how many workers are worth starting."""

    def __init__(self, plans: Sequence[Plan]) -> None:
        self._left, self._finished = len(plans), 0
        self._wanted = max(min(sum(plan.input_bytes for plan in plans) // _BYTES_WORTH_A_WORKER, len(plans)), 1)
        self._began = time.monotonic()
        self._ready_at: list[float] = []

    def note_ready_worker(self) -> None:
        self._ready_at.append(time.monotonic())

    def note_finished_plan(self) -> None:
        self._left, self._finished = self._left - 1, self._finished + 1

    def wanted(self) -> int:
        """So many that each still has as much work ahead of it as it costs to start, going by the pace so far."""
        if self._ready_at:
            now, start_up = time.monotonic(), self._ready_at[0] - self._began
            # The first plans pay for importing the references, so the pace says little until some time has passed.
            if now - self._ready_at[0] > start_up:
                worked = sum(now - ready for ready in self._ready_at)
                ahead = worked / max(self._finished, 1) * self._left
                self._wanted = max(self._wanted, min(int(ahead / start_up), self._left))
        return self._wanted
