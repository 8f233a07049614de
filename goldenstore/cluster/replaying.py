"""`golden replay --ray`: cases go to the nodes as small bundles, and results come back."""

import contextlib
import functools
import itertools
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import goldenstore
from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.bundle.packing import pack_case
from goldenstore.cluster.replay_node import Order, Replayed, replay_on_node
from goldenstore.cluster.resource import Resource
from goldenstore.cluster.tasks import GivenUp, Task, run_batches, split
from goldenstore.errors import BundleError, UsageError
from goldenstore.files.code_copy import CodeCopy
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.replay.devices import parse_devices
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.replay.scheduling.worker import read_ticket, unread

_RESOURCES = {"npu": "NPU", "cuda": "GPU", "paddle:npu": "NPU", "paddle:gpu": "GPU"}
_CASE_BYTES = 1 << 16
"""Added to a case's tensor bytes when batches are balanced, to stand for the fixed cost of any case."""


class RaySession(contextlib.AbstractContextManager["RaySession"]):
    """Replays cases on the cluster, with the interface of a local `Session`. Ray must be connected already."""

    def __init__(self, options: ReplayOptions, failures: Path | None = None) -> None:
        if options.jobs > 1:
            raise UsageError("--jobs is for one host; with --ray, the cluster's resources decide")
        self._options = options
        self._failures = failures
        device, resource = _device_and_resource(options.device)
        self._resource = Resource(resource)
        code = CodeCopy.of([*options.imports, *(target.rpartition(":")[0] for target in options.kernels.values())])
        sent = replace(options, device=device, rerun=None, waivers=())
        self._order = Order(secrets.token_hex(8), sent, resource, code)
        self._operator_seconds = 0.0
        self._seen: dict[str, set[str]] = defaultdict(set)
        self._unsent: list[tuple[Ticket, Result]] = []
        self.environment = {"golden": goldenstore.__version__}
        self.busy: float | None = None
        """The share of the time, over all the cluster's devices, that cases of one rank spent in operators."""

    def __exit__(self, *exception: object) -> None:
        self.environment.update({key: ", ".join(sorted(values)) for key, values in self._seen.items()})
        if self._resource.retired:
            self.environment["retired"] = "; ".join(dict.fromkeys(one.reason for one in self._resource.retired))

    def run(self, tickets: Sequence[Ticket]) -> Iterator[tuple[Ticket, Result]]:
        for ticket, result in self._results(tickets):
            result.bundle = self._options.name_of(ticket.bundle)
            if result.status in BAD_STATUSES:
                result.rerun = self._options.for_ops(ticket.ops).rerun_command(result.bundle, ticket.id)
            yield ticket, result

    def _results(self, tickets: Sequence[Ticket]) -> Iterator[tuple[Ticket, Result]]:
        started, slots = time.perf_counter(), sum(self._resource.capacities())
        for outcome in self._replay([ticket for ticket in tickets if ticket.ranks == 1]):
            self.busy = round(min(self._operator_seconds / ((time.perf_counter() - started) * slots), 1.0), 4)
            yield outcome
        yield from self._replay(sorted((one for one in tickets if one.ranks > 1), key=lambda ticket: ticket.ranks))
        yield from self._unsent

    def _replay(self, tickets: list[Ticket]) -> Iterator[tuple[Ticket, Result]]:
        if not tickets:
            return
        nodes = self._resource.capacities()
        batches = split(tickets, lambda ticket: ticket.bytes + _CASE_BYTES, sum(nodes))
        for batch, outcome in run_batches(batches, functools.partial(self._tasks, max(nodes)), self._resource):
            if isinstance(outcome, GivenUp):
                (ticket,) = batch
                yield ticket, Result(ticket.id, ticket.op, "crashed" if outcome.died else "error", outcome.reason)
            else:
                self._take(outcome)
                yield from ((ticket, outcome.results[ticket.position]) for ticket in batch)

    def _take(self, replayed: Replayed) -> None:
        self._operator_seconds += replayed.operator_seconds
        # Until the run ends this is the environment of the latest results, which is what waivers must be held against.
        self.environment.clear()
        self.environment.update(replayed.environment)
        for key, value in replayed.environment.items():
            self._seen[key].update(value.split(", ") if key == "device" else [value])
        for name, content in replayed.failures.items() if self._failures else ():
            try:
                Path(self._failures or "", name).write_bytes(content)
            except OSError as error:
                target = self._options.save_outputs or self._options.save_failures
                raise BundleError(f"cannot write {target}: {error.strerror}") from error

    def _tasks(self, largest_node: int, batch: list[Ticket]) -> Iterator[Task]:
        for (ranks, path), alike in itertools.groupby(batch, lambda ticket: (ticket.ranks, ticket.bundle)):
            if ranks > largest_node and self._resource.name != "CPU":
                lack = f"needs {ranks} cards, and no node of the Ray cluster has more than {largest_node}"
                self._unsent += [(ticket, Result(ticket.id, ticket.op, "skipped", lack)) for ticket in alike]
                continue
            packed, parcel = self._parcel(path, list(alike))
            if packed:
                call = functools.partial(replay_on_node, self._order, packed, parcel)
                yield Task(packed, call, min(ranks, largest_node))

    def _parcel(self, path: str, tickets: list[Ticket]) -> tuple[list[Ticket], bytes]:
        """The tickets whose cases can be read, and the bytes of a bundle that holds just those cases."""
        packed = []
        with tempfile.TemporaryDirectory(prefix="golden-") as folder, Bundle(path) as bundle:
            parcel = Path(folder, "parcel.h5")
            with BundleWriter.create(parcel, Manifest()) as writer:
                for ticket in tickets:
                    try:
                        case = pack_case(read_ticket(bundle, ticket))
                    except (BundleError, MemoryError) as error:
                        self._unsent.append((ticket, unread(ticket, error)))
                        continue
                    writer.add_packed(case)
                    packed.append(ticket)
            return packed, parcel.read_bytes()


def _device_and_resource(text: str) -> tuple[str, str]:
    """The device without a card's number, and the Ray resource that stands for it."""
    spec, *others = parse_devices(text)
    name = next((name for name in _RESOURCES if f"{spec}:".startswith(f"{name}:")), None)
    if others or (name and str(spec).removeprefix(name) not in ("", ":0", ":all")):
        raise UsageError(f"--device {text}: with --ray, Ray chooses the cards; say --device {name or spec.kind}")
    return (name, _RESOURCES[name]) if name else (text, "CPU")
