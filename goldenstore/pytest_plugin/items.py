"""The collector and the items, which share one supervised worker in each pytest process."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from goldenstore.errors import GoldenError
from goldenstore.pytest_plugin import given_options
from goldenstore.pytest_plugin.keywords import unmatched_words
from goldenstore.recorders.references import all_references
from goldenstore.replay.devices import parse_devices
from goldenstore.replay.known_failures.waivers import Waiver, Waivers, load_waivers
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.cards import each_card
from goldenstore.replay.scheduling.session import Session
from goldenstore.replay.scheduling.tickets import Ticket, list_cases, require_any_called, require_called
from goldenstore.reports.text import printable

_SESSION = pytest.StashKey[Session]()
_OPS = pytest.StashKey[set[str]]()
_WAIVERS = pytest.StashKey[Sequence[Waiver]]()
_UNMATCHED_WAIVERS = pytest.StashKey[set[str]]()
_REFUSAL = pytest.StashKey[str]()


class BundleFile(pytest.File):
    def collect(self) -> Iterator["CaseItem"]:
        stash, waivers_file = self.config.stash, self.config.getoption("golden_waivers")
        try:
            tickets, ops = list_cases([str(self.path)])
            if _WAIVERS not in stash:
                stash[_WAIVERS] = load_waivers(Path(waivers_file)) if waivers_file else ()
        except GoldenError as error:
            raise self.CollectError(str(error)) from None
        if not tickets:
            raise self.CollectError(f"there is no case in {self.path}")
        waivers = Waivers(stash[_WAIVERS], (ticket.id for ticket in tickets))
        unmatched = set(waivers.unmatched(ticket.id for ticket in tickets))
        stash.setdefault(_UNMATCHED_WAIVERS, unmatched).intersection_update(unmatched)
        stash.setdefault(_OPS, set()).update(ops)
        for ticket in tickets:
            yield CaseItem.from_parent(self, name=printable(ticket.id), ticket=ticket, waivers=waivers)


class CaseItem(pytest.Item):
    def __init__(self, *, ticket: Ticket, waivers: Waivers, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.ticket, self._waivers = ticket, waivers
        self.extra_keyword_matches.add(ticket.op)

    def runtest(self) -> None:
        stash = self.config.stash
        if _REFUSAL not in stash:
            try:
                session = _session(self.config, self.session.items)
                ((_, result),) = session.run([self.ticket])
            except GoldenError as error:
                stash[_REFUSAL] = str(error)  # Every later case would only wait for the same answer.
        if _REFUSAL in stash:
            pytest.fail(stash[_REFUSAL], pytrace=False)
        self._waivers.apply(result, session.environment)
        self.user_properties.append(("device", session.environment.get("device", "")))
        reason = printable(result.reason)
        if result.is_bad(self.config.getoption("golden_strict")):
            reason += f"\nnot waived: {result.notes['not_waived']}" if "not_waived" in result.notes else ""
            rerun = f"\nrerun: {printable(result.rerun)}" if result.rerun else ""
            pytest.fail(f"{result.status}: {reason}{rerun}\n{result.traceback}", pytrace=False)
        if result.status == "skipped":
            pytest.skip(reason)
        if result.status == "waived":
            pytest.xfail(reason)
        if "unchecked" in result.notes:
            self.warn(pytest.PytestWarning(printable(result.notes["unchecked"])))
        if "stale_waiver" in result.notes:
            self.warn(pytest.PytestWarning(f"{self.name} {reason}"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def check_collection(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """Takes the items before `-k` has chosen among them."""
    case = next((item for item in items if isinstance(item, CaseItem)), None)
    if case is None:
        return
    if unmatched := sorted(config.stash[_UNMATCHED_WAIVERS]):
        case.warn(pytest.PytestWarning(f"waivers that match no case: {printable(', '.join(unmatched))}"))
    if words := unmatched_words(config.getoption("keyword"), items):
        config.stash[_REFUSAL] = f"no case or test matches -k {' or '.join(map(repr, words))}"
        # An error here would crash a process of pytest-xdist, so there each case fails with the message instead.
        if not hasattr(config, "workerinput"):
            raise pytest.UsageError(config.stash[_REFUSAL])


def _session(config: pytest.Config, items: Sequence[pytest.Item]) -> Session:
    if _SESSION not in config.stash:
        options = ReplayOptions.from_user(given_options(config), all_references)
        require_called(options.kernels, config.stash[_OPS], "the collected bundles")
        require_any_called(options.kernels, (op for x in items if isinstance(x, CaseItem) for op in x.ticket.ops))
        if "PYTEST_XDIST_WORKER" in os.environ and hasattr(config, "workerinput"):  # Each takes a card of its own.
            cards = each_card(parse_devices(options.device))
            number = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
            options = dataclasses.replace(options, device=str(cards[number % len(cards)]))
        session = config.stash[_SESSION] = Session(options).__enter__()
        config.add_cleanup(session.__exit__)
    return config.stash[_SESSION]
