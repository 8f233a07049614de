"""Runs batches of work as Ray tasks. Placing them, and running them again when a node is lost, is left to Ray."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import goldenstore
from goldenstore.cluster.resource import Resource, Unfit
from goldenstore.errors import ClusterError

Item = TypeVar("Item")

_BATCH_BYTES = 128 << 20
_BATCHES_PER_SLOT = 4
_WATCH_SECONDS = 5.0


class Task(NamedTuple):
    """One call to run on the cluster."""

    items: list[Any]
    """The jobs or tickets that the call covers. They stay on the driver, and are paired with its outcome."""
    call: Callable[[], Any]
    units: int = 1
    """How much of the resource the call needs, all on one node."""


class GivenUp(NamedTuple):
    """The outcome of a task that Ray could not finish."""

    reason: str
    died: bool
    """True if the task's process or node was lost on every try, and False if the task raised an exception."""


def split(items: Sequence[Item], weigh: Callable[[Item], int], slots: int) -> Iterator[list[Item]]:
    """Groups items into batches of bounded weight, with several batches for each slot so that the load evens out."""
    most = min(_BATCH_BYTES, sum(map(weigh, items)) // (slots * _BATCHES_PER_SLOT))
    batch: list[Item] = []
    weight = 0
    for item in items:
        batch.append(item)
        weight += weigh(item)
        if weight >= most:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch


def run_batches(
    batches: Iterable[list[Item]], prepare: Callable[[list[Item]], Iterable[Task]], resource: Resource
) -> Iterator[tuple[list[Item], Any]]:
    """Runs the tasks that `prepare` makes of each batch, and yields each task's items with its outcome.

    Every item is yielded once. Tasks are prepared only a little ahead of the cluster, to bound memory. When Ray gives a
    task up, its items are retried one by one, so that only the one at fault is lost.
    """
    import ray

    remote = ray.remote(_entry(goldenstore.__version__))
    waiting = deque(batches)
    prepared: deque[Task] = deque()
    flying: dict[Any, tuple[list[Item], int]] = {}
    while waiting or prepared or flying:
        nodes = resource.capacities()
        while (waiting or prepared) and len(flying) <= sum(nodes) * 3 // 2:
            if prepared:
                items, call, units = prepared.popleft()
                flying[remote.options(**resource.request(units)).remote(pickle.dumps(call))] = items, units
            else:
                prepared.extend(prepare(waiting.popleft()))
        if (fewest := min((units for _, units in flying.values()), default=0)) > max(nodes):
            raise ClusterError(f"the Ray cluster has lost its last node with {fewest} of the resource {resource.name}")
        ready: list[Any] = ray.wait(list(flying), timeout=_WATCH_SECONDS)[0]
        for stream in ready:
            (items, _), outcome = flying.pop(stream), _outcome(next(stream))
            if isinstance(outcome, Unfit):
                resource.retired.append(outcome)
                waiting.appendleft(items)
            elif isinstance(outcome, GivenUp) and len(items) > 1:
                waiting.extend([item] for item in items)
            else:
                yield items, outcome


def _outcome(reference: Any) -> Any:
    import ray

    try:
        refusal, outcome = ray.get(reference)
    except ray.exceptions.RayTaskError as error:
        return GivenUp(f"its Ray task failed: {error.cause!r}", died=False)
    except ray.exceptions.RayError as error:
        return GivenUp(f"Ray gave up its task: {str(error).strip().splitlines()[0]}", died=True)
    if refusal:
        raise ClusterError(refusal)
    return outcome


def _entry(version: str) -> Callable[[bytes], Iterator[tuple[str, Any]]]:
    """The function that Ray runs for every task. It checks the node's version of golden, then makes the call.

    It is a nested function because Ray sends those as code, so it runs even on a node with another golden, or none. It
    yields its outcome, because a task that returned could not go on holding cards that are out of order.
    """

    def golden(call: bytes) -> Iterator[tuple[str, Any]]:
        import socket
        import threading

        node, remedy = f"Ray node {socket.gethostname()}", f"install goldenstore=={version} on every node"
        try:
            from goldenstore import __version__ as installed
        except ImportError as error:
            yield f"{node} cannot import golden ({error}); {remedy}", None
            return
        if installed != version:
            yield f"{node} has golden {installed}; {remedy}", None
            return
        from goldenstore.cluster.resource import Unfit
        from goldenstore.errors import GoldenError

        try:
            outcome = pickle.loads(call)()
        except GoldenError as error:
            yield f"{node}: {error}", None
            return
        yield "", outcome
        if isinstance(outcome, Unfit):
            threading.Event().wait()  # Ray ends the task with the command.

    return golden
