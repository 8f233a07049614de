"""Collects a bundle's cases as pytest items and runs them. In each pytest process, they share one replay session."""

import dataclasses
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from goldenstore.errors import GoldenError
from goldenstore.model.selection import matcher, with_exclusions
from goldenstore.pytest_plugin import INCONCLUSIVE, given_options
from goldenstore.pytest_plugin.keywords import unmatched_words
from goldenstore.recorders.references import all_references
from goldenstore.replay.devices import parse_devices
from goldenstore.replay.known_failures.waivers import Waiver, Waivers, load_waivers
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.cards import each_card
from goldenstore.replay.scheduling.session import Session
from goldenstore.replay.scheduling.tickets import Ticket, list_cases, require_any_called, require_called
from goldenstore.reports.text import printable

# What the bundles and items of one pytest run share, kept in `config.stash`.
_SESSION = pytest.StashKey[Session]()
_OPS = pytest.StashKey[set[str]]()
_WAIVERS = pytest.StashKey[Sequence[Waiver]]()
_UNMATCHED_WAIVERS = pytest.StashKey[set[str]]()
_REFUSAL = pytest.StashKey[str]()
"""Why no case can run, such as a missing device. Once it is set, each case fails with it."""


class BundleFile(pytest.File):
    """Collects one item for each case of a bundle, without reading any tensor."""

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
    """Replays one case, and turns its result into a pytest pass, failure, skip or xfail, or an inconclusive."""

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
                stash[_REFUSAL] = str(error)  # Spare the later cases from starting a worker to fail alike.
        if _REFUSAL in stash:
            pytest.fail(stash[_REFUSAL], pytrace=False)
        self._waivers.apply(result, session.environment)
        session.isolate(self.ticket, result)
        self.user_properties.append(("device", session.environment.get("device", "")))
        reason = printable(result.reason)
        if result.is_bad(self.config.getoption("golden_strict")):
            reason += f"\nnot waived: {result.notes['not_waived']}" if "not_waived" in result.notes else ""
            rerun = f"\nrerun: {printable(result.rerun)}" if result.rerun else ""
            pytest.fail(f"{result.status}: {reason}{rerun}\n{result.traceback}", pytrace=False)
        if result.status == "skipped":
            pytest.skip(reason)
        if result.status == "inconclusive":
            self.user_properties.append((INCONCLUSIVE, reason))
            pytest.skip(f"inconclusive: {reason}")
        if result.status == "waived":
            pytest.xfail(reason)
        if "unchecked" in result.notes:
            self.warn(pytest.PytestWarning(printable(result.notes["unchecked"])))
        if "stale_waiver" in result.notes:
            self.warn(pytest.PytestWarning(f"{self.name} {reason}"))

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


def check_collection(config: pytest.Config, items: Sequence[pytest.Item]) -> None:
    """Reports waivers and words of `-k` that match nothing. `items` must be all of them, before `-k` is applied."""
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


def deselect_excluded(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Takes the cases that `--golden-exclude` matches out of `items`."""
    cases = [item for item in items if isinstance(item, CaseItem)]
    selects = matcher(with_exclusions((), config.getoption("golden_exclude") or ()), (x.ticket.id for x in cases))
    if excluded := {item for item in cases if not selects(item.ticket.id)}:
        config.hook.pytest_deselected(items=[item for item in cases if item in excluded])
        items[:] = [item for item in items if item not in excluded]


def _session(config: pytest.Config, items: Sequence[pytest.Item]) -> Session:
    """The replay session of this process, which the first case to run starts."""
    if _SESSION not in config.stash:
        options = ReplayOptions.from_user(given_options(config), all_references)
        require_called(options.kernels, config.stash[_OPS], "the collected bundles")
        require_any_called(options.kernels, (op for x in items if isinstance(x, CaseItem) for op in x.ticket.ops))
        if "PYTEST_XDIST_WORKER" in os.environ and hasattr(config, "workerinput"):
            # Deal the cards out among the processes of pytest-xdist, which are named gw0, gw1 and so on.
            cards = each_card(parse_devices(options.device))
            number = int(os.environ["PYTEST_XDIST_WORKER"].removeprefix("gw"))
            options = dataclasses.replace(options, device=str(cards[number % len(cards)]))
        session = config.stash[_SESSION] = Session(options).__enter__()
        config.add_cleanup(session.__exit__)
    return config.stash[_SESSION]
