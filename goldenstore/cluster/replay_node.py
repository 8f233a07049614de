"""Replays a batch of cases on one Ray node, in an ordinary session on the cards that Ray has assigned."""

import contextlib
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from goldenstore.cluster.resource import Unfit
from goldenstore.cluster.scratch import scratch_folder, scratch_path
from goldenstore.errors import UnfitDevice
from goldenstore.files.code_copy import CodeCopy
from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.session import Session
from goldenstore.replay.scheduling.tickets import Ticket

_IDLE_SECONDS = 5.0
_VISIBLE = {"NPU": "ASCEND_RT_VISIBLE_DEVICES", "GPU": "CUDA_VISIBLE_DEVICES"}


class Order(NamedTuple):
    """What the tasks of one replay have in common."""

    run: str
    options: ReplayOptions
    resource: str
    code: CodeCopy


class Replayed(NamedTuple):
    """What a node sends back for one batch."""

    results: dict[int, Result]
    """By the position of each case's ticket in the whole run."""
    environment: dict[str, str]
    failures: dict[str, bytes]
    """The files that workers left for `--save-failures`."""
    operator_seconds: float


class _WarmSession:
    """Keeps a session open for a few seconds between tasks, since opening a card takes longer than most batches."""

    def __init__(self) -> None:
        self.folder = scratch_path()
        self._lock = threading.Lock()
        self._held = contextlib.ExitStack()
        self._key: object = None
        self._timer = threading.Timer(0, self._expire)

    @contextlib.contextmanager
    def lent(self, key: object, options: ReplayOptions) -> Iterator[Session]:
        """Lends the open session if it was made for the same `key`, and otherwise a new one."""
        with self._lock:
            self._timer.cancel()
            if key != self._key:
                self._held.close()
                failures = self.folder / "failures" if options.save_failures or options.save_outputs else None
                self._session = self._held.enter_context(Session(options, failures))
            self._key = None  # After an error, a session is not lent again.
            try:
                yield self._session
                self._key = key
            finally:
                self._timer = threading.Timer(_IDLE_SECONDS, self._expire)
                self._timer.daemon = True
                self._timer.start()

    def _expire(self) -> None:
        with self._lock:
            self._key = None
            self._held.close()


_WARM = _WarmSession()


def replay_on_node(order: Order, tickets: list[Ticket], parcel: bytes) -> Replayed | Unfit:
    """The body of a replay task. `parcel` is the bytes of a bundle that holds the tickets' cases, in order."""
    import ray

    cards = _assigned_cards(order.resource)
    place = " ".join([socket.gethostname(), ",".join(f"{order.options.device}:{card}" for card in cards)]).strip()
    with contextlib.suppress(UnfitDevice):  # As on one host, a card is retired for failing twice.
        return _replay(order, tickets, parcel, cards, place)
    try:
        return _replay(order, tickets, parcel, cards, place)
    except UnfitDevice as error:
        context = ray.get_runtime_context()
        return Unfit(context.get_node_id(), int(context.get_assigned_resources()[order.resource]), f"{place} ({error})")


def _replay(order: Order, tickets: list[Ticket], parcel: bytes, cards: list[str], place: str) -> Replayed:
    options, folder = order.options, _WARM.folder
    if cards:
        options = replace(options, device=",".join(f"{options.device}:{index}" for index in range(len(cards))))
    with contextlib.ExitStack() as held:
        held.enter_context(scratch_folder(folder))
        (folder / "failures").mkdir()
        bundle = folder / f"{secrets.token_hex(8)}.h5"  # Workers keep a bundle open, and know it by its name.
        bundle.write_bytes(parcel)
        held.enter_context(order.code.unpacked(folder / "code"))
        session = held.enter_context(_WARM.lent((order.run, cards), options))
        here = [ticket._replace(bundle=str(bundle), number=number) for number, ticket in enumerate(tickets)]
        earlier_seconds = session.operator_seconds
        results = {ticket.position: result for ticket, result in session.run(here)}
        for result in results.values():
            if result.status in BAD_STATUSES:
                result.notes["device"] = place
        failures = {file.name: file.read_bytes() for file in (folder / "failures").glob("*.h5")}
        return Replayed(results, dict(session.environment), failures, session.operator_seconds - earlier_seconds)


def _assigned_cards(resource: str) -> list[str]:
    """The cards that Ray gave this task. The others are hidden from workers, so that these count from 0.

    Ray hides them too, but it can be told not to, and it lists cards in any order where CANN wants them ascending.
    """
    import ray

    cards: list[str] = ray.get_runtime_context().get_accelerator_ids().get(resource, [])
    cards = sorted(cards, key=lambda card: (len(card), card))
    if cards:
        os.environ[_VISIBLE[resource]] = ",".join(cards)
    return cards
