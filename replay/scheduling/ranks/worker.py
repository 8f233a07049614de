"""The worker process of one rank, which joins a torch.distributed group and stays in it from case to case."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple

from goldenstore.model.result import Result
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.replay.scheduling.worker import ReplayWorker

if TYPE_CHECKING:
    from goldenstore.replay.scheduling.ranks.runner import RankRunner

BACKENDS = {"npu": "hccl", "cpu": "gloo"}
START_SECONDS = 600.0


class Seat(NamedTuple):
    """A worker's place in its group."""

    rank: int
    ranks: int
    meeting: str
    """The path of the `FileStore` through which the ranks find each other."""


class Ending(NamedTuple):
    """One rank's reply for one case."""

    result: Result
    broke_off: bool
    """The rank left the case early, so its peers may still be waiting for it."""
    at: float
    """When the case ended on this rank, by the monotonic clock that all processes share."""


class RankWorker(ReplayWorker):
    _runner: "RankRunner"

    def __init__(self, spec: DeviceSpec, options: ReplayOptions, seat: Seat) -> None:
        super().__init__(spec, options)
        self._seat = seat

    def __enter__(self) -> "RankWorker":
        super().__enter__()
        import torch.distributed as dist

        rank, ranks, meeting = self._seat
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        store = dist.FileStore(meeting, ranks)  # type: ignore[attr-defined]
        # Workers start at very different speeds, and that must not count against a case's timeout.
        store.set(f"started/{rank}", "")
        store.wait([f"started/{other}" for other in range(ranks)], timedelta(seconds=START_SECONDS))
        # With this timeout, a rank that is kept waiting reports an error. The rank that hangs is then the only one that
        # does not reply, and can be blamed.
        patience = timedelta(seconds=min(self._options.timeout, 1e6))
        dist.init_process_group(BACKENDS[self._spec.kind], store=store, rank=rank, world_size=ranks, timeout=patience)
        return self

    def handle(self, ticket: Ticket) -> Iterator[Any]:
        for result in super().handle(ticket):
            yield Ending(result, self._runner.broke_off or result.status in ("skipped", "error"), time.monotonic())

    def _make_runner(self) -> "RankRunner":
        from goldenstore.replay.atb.torch_route.collectives import with_real_exchanges
        from goldenstore.replay.scheduling.ranks.runner import RankRunner
        from goldenstore.replay.scheduling.ranks.self_check import with_gathered_calls
        from goldenstore.verdict.judge import Judge

        operators = self._operators()
        operators = replace(operators, references=with_gathered_calls(with_real_exchanges(operators.references)))
        return RankRunner(self._device, operators, Judge(self._options.judging), self._options.repeat, self._seat.rank)
