"""Runs batches of work as Ray tasks. Placing them, and running them again when a node is lost, is left to Ray."""

import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import goldenstore
from goldenstore.errors import ClusterError

Item = TypeVar("Item")

_BATCH_BYTES = 128 << 20
_BATCHES_PER_SLOT = 4
_WATCH_SECONDS = 5.0


class Task(NamedTuple):
    items: list[Any]
    """They stay on the driver, and come back with the outcome."""
    call: Callable[[], Any]
    units: int = 1
    """Of the resource, all on one node."""


class GivenUp(NamedTuple):
    """The outcome of a task that Ray could not finish."""

    reason: str
    died: bool
    """Its worker or node was lost each time, rather than the task raising."""


def capacities(resource: str) -> list[int]:
    """How much of a resource each live node has, of those that have any."""
    import ray

    amounts = [int(node["Resources"].get(resource, 0)) for node in ray.nodes() if node["Alive"]]
    if not any(amounts):
        raise ClusterError(
            f"no live node of the Ray cluster has the resource {resource}; `ray status` lists what there is"
            + ("" if resource == "CPU" else ". --device cpu is a self-check that needs no card.")
        )
    return list(filter(None, amounts))


def split(items: Sequence[Item], weigh: Callable[[Item], int], slots: int) -> Iterator[list[Item]]:
    """Batches of a bounded size, and enough of them to even out the slots' work."""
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
    batches: Iterable[list[Item]], prepare: Callable[[list[Item]], Iterable[Task]], resource: str
) -> Iterator[tuple[list[Item], Any]]:
    """The items of each task with its outcome, so that every item comes once.

    Tasks are prepared only a little ahead of the cluster, to bound memory. When Ray gives one up, its items go again
    one by one, so that only the culprit is lost.
    """
    import ray

    remote = ray.remote(_entry(goldenstore.__version__))
    waiting = deque(batches)
    prepared: deque[Task] = deque()
    flying: dict[Any, tuple[list[Item], int]] = {}
    while waiting or prepared or flying:
        nodes = capacities(resource)
        while (waiting or prepared) and len(flying) <= sum(nodes) * 3 // 2:
            if prepared:
                items, call, units = prepared.popleft()
                flying[remote.options(**_request(resource, units)).remote(pickle.dumps(call))] = items, units
            else:
                prepared.extend(prepare(waiting.popleft()))
        if (fewest := min((units for _, units in flying.values()), default=0)) > max(nodes):
            raise ClusterError(f"the Ray cluster has lost its last node with {fewest} of the resource {resource}")
        for reference in ray.wait(list(flying), timeout=_WATCH_SECONDS)[0]:
            (items, _), outcome = flying.pop(reference), _outcome(reference)
            if isinstance(outcome, GivenUp) and len(items) > 1:
                waiting.extend([item] for item in items)
            else:
                yield items, outcome


def _request(resource: str, units: int) -> dict[str, Any]:
    if resource == "CPU":
        return {"num_cpus": units}
    if resource == "GPU":
        return {"num_cpus": 0, "num_gpus": units}
    return {"num_cpus": 0, "resources": {resource: units}}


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


def _entry(version: str) -> Callable[[bytes], tuple[str, Any]]:
    """A nested function is sent as code, so it runs on a node that has another golden, or none."""

    def golden(call: bytes) -> tuple[str, Any]:
        import socket

        node = f"Ray node {socket.gethostname()}"
        try:
            from goldenstore import __version__ as installed
            from goldenstore.errors import GoldenError
        except ImportError as error:
            return f"{node} cannot import golden ({error}); install goldenstore=={version} on every node", None
        if installed != version:
            return f"{node} has golden {installed}; install goldenstore=={version} on every node", None
        try:
            return "", pickle.loads(call)()
        except GoldenError as error:
            return f"{node}: {error}", None

    return golden
