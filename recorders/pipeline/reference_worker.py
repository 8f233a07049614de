"""The worker process that runs CPU references for `golden record`, `golden check` and `golden shrink`.

A reference can crash or hang like any other kernel, so it never runs in the command's own process. The three commands
give the worker different tasks, and it runs them all under the same conditions, so that they get the same values.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from goldenstore.recorders.drafting.draft import Plan
from goldenstore.workers import Pool, threads

Task = TypeVar("Task")
Work = Callable[[Task], Iterator[Any]]
"""Yields the replies to one task."""

_VARIABLES = {
    # Where it sees a GPU, autograd starts threads, and then refuses to run in the process forked for a test file.
    "CUDA_VISIBLE_DEVICES": "",
    # Some of OpInfo's samples, and some tests, come in the order of a set of strings.
    "PYTHONHASHSEED": "0",
    threads.VARIABLE: "1",
}


def reference_pool(
    prepare: Callable[[], Work[Task]],
    workers: int,
    timeout: float | None,
    imports: Sequence[str] = (),
    verified: Sequence[Plan] = (),
    wanted: Callable[[], int] | None = None,
) -> Pool[Task]:
    """A pool of reference workers, which start when it is entered.

    Args:
        prepare: Is pickled, and called once in each worker. It returns the function that does one task.
        workers: How many processes to run.
        timeout: The seconds that a busy worker may stay silent, or None for no limit.
        imports: The user's modules, which each worker loads before it calls `prepare`.
        verified: The plans whose `verify` each worker calls before it calls `prepare`.
        wanted: Says how many of the workers are worth starting by now. Without it, all start at once.
    """
    return Pool(
        [functools.partial(_open_worker, prepare, imports, verified)] * workers, timeout, _VARIABLES, wanted=wanted
    )


class _Handler(NamedTuple):
    work: Work[Any]

    def greeting(self) -> None:
        return None

    def handle(self, task: Any) -> Iterator[Any]:
        return self.work(task)


@contextlib.contextmanager
def _open_worker(
    prepare: Callable[[], Work[Any]], imports: Sequence[str], verified: Sequence[Plan]
) -> Iterator[_Handler]:
    import torch

    from goldenstore.execution.user_code import load_module

    # The number of threads decides the order of a sum, and an expected output must not depend on it.
    torch.set_num_threads(1)
    if imports or any(plan.code for plan in verified):
        # Python trusts a file's cached bytecode by its size and time, which an edit can leave as they were.
        sys.dont_write_bytecode = True
    for module in imports:
        load_module(module)
    for plan in verified:
        if plan.verify:
            plan.verify()
    yield _Handler(prepare())
