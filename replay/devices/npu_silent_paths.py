"""Notices the kernels of torch_npu that compute on the CPU without any warning.

Whether such a kernel does so depends on its arguments, the chip, torch_npu's release and the operators that CANN has.
So these conditions are not restated here. Each of these kernels copies its inputs to the host and then calls its own
operator again, and torch's profiler shows that without changing which kernels run.
"""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import torch

from goldenstore.model.case import Program

# The operators that have such a path in op-plugin, from its branch 7.2.0 to its master. Only these are watched, because
# profiling takes time, and because another kernel may call itself again after a mere change of dtype.
_FAMILIES = r"var|std|scatter_reduce|isin|embedding_bag|upsample"
_WATCHED_STEP = re.compile(rf"\._?(?:{_FAMILIES}|interpolate)")
_WATCHED_KERNEL = re.compile(rf"aten::_?(?:{_FAMILIES})")


@contextlib.contextmanager
def silent_cpu_paths(program: Program) -> Iterator[list[str]]:
    """Gives a list that, once the block has ended, names the kernels that took a silent CPU path inside it."""
    found: list[str] = []
    if not any(_WATCHED_STEP.search(step.op) for step in program.steps):
        yield found
        return
    with torch.autograd.profiler.profile() as profile:
        yield found
    found.extend(call.name for call in profile.function_events if _repeats_itself_on_a_copy(call))


def _repeats_itself_on_a_copy(call: Any) -> bool:
    if not _WATCHED_KERNEL.match(call.name):
        return False
    inner = [child.name for child in call.cpu_children]
    return "aten::to" in inner and call.name in inner[inner.index("aten::to") :]
