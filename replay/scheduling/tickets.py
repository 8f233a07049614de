"""Chooses the cases to replay from the bundles' listings, without reading any tensor."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash

from goldenstore.bundle import Bundle
from goldenstore.errors import UsageError
from goldenstore.model.compact_list import CompactList
from goldenstore.model.result import Coverage, digest_of_cases
from goldenstore.model.selection import exclusions, inclusions, matcher, nothing_matches, require_each_matches
from goldenstore.plugins import did_you_mean
from goldenstore.replay.known_failures.rerun import Rerun
from goldenstore.replay.options import ReplayOptions


class Ticket(NamedTuple):
    """A small reference to one case, which is sent to a worker in place of the case itself."""

    position: int
    """The place of the case's result in the report."""
    bundle: str
    number: int
    """The place of the case in its bundle."""
    id: str
    op: str
    bytes: int
    ranks: int
    other_ops: tuple[str, ...] = ()
    digest: str = ""

    @property
    def ops(self) -> tuple[str, ...]:
        """Every operator that the case calls."""
        return (self.op, *self.other_ops)


def list_cases(bundles: Sequence[str]) -> tuple[Sequence[Ticket], set[str]]:
    """Returns a ticket for every case of the bundles, and the set of operators that those cases call."""
    listed = CompactList(Ticket)
    ops: set[str] = set()
    for path in dict.fromkeys(bundles):
        with Bundle(path) as bundle:
            for number, entry in enumerate(bundle.entries()):
                facts = (entry.id, entry.op, entry.bytes, entry.ranks, entry.other_ops, entry.digest)
                ticket = Ticket(len(listed), path, number, *facts)
                listed.put(ticket.position, ticket)
                ops.update(ticket.ops)
    return listed, ops


def with_suite_kernels(options: ReplayOptions, ops: set[str], where: str) -> ReplayOptions:
    """Adds to the options' kernels those of `--kernels-from` for these operators. A `--kernel` comes first.

    A bundle may hold only part of a suite, so some of the suite's kernels may go unused, but not all.
    """
    called = {op: target for op, target in options.suite_kernels.items() if op in ops}
    if options.suite_kernels and not called:
        raise UsageError(f"--kernels-from: no case in {where} calls {' or '.join(options.suite_kernels)}")
    return replace(options, kernels={**called, **options.kernels}, suite_kernels={})


def require_called(replaced: Iterable[str], ops: set[str], where: str) -> None:
    """Refuses a `--kernel` for an operator that no case calls.

    With a mistyped name, the device's own operator would run instead, and its pass would be taken for the kernel's.
    """
    for op in replaced:
        if op not in ops:
            raise UsageError(f"--kernel {op}: no case in {where} calls that operator{did_you_mean(op, ops)}")


def require_any_called(replaced: Collection[str], selected_ops: Iterable[str]) -> None:
    """Refuses a selection that calls none of the user's kernels, and so would test only the device's own operators."""
    if replaced and not any(op in replaced for op in selected_ops):
        raise UsageError(f"--kernel {', '.join(replaced)}: none of the selected cases calls that; select one that does")


def select_cases(listed: Sequence[Ticket], options: ReplayOptions, where: str) -> Sequence[Ticket]:
    """Applies `-k`, `--exclude`, `--shard` and `--failed-from`, and renumbers the tickets.

    `where` names the bundles in errors.
    """
    if not listed:
        raise nothing_matches(options.patterns, where)
    require_each_matches(options.patterns, (ticket.id for ticket in listed), where)
    selected = _matching(listed, options.patterns)
    require_any_called(options.kernels, (op for ticket in selected for op in ticket.ops))
    if options.rerun:
        _require_rerun_cases(options.rerun, selected, options.patterns, where)
    shard, shards = options.shard
    if shards > 1:
        selected = _shard_of(selected, shard, shards)
    # This comes after sharding, so that a shard which is given its own report reruns all its failures.
    if rerun := options.rerun:
        return _numbered(one for one in selected if rerun.wants(options.name_of(one.bundle), one.id, one.digest))
    return selected


def _shard_of(tickets: Sequence[Ticket], shard: int, shards: int) -> Sequence[Ticket]:
    """Deals cases to the shards in turn, largest first, which evens out their work as well as their counts.

    Cases of one size go by a hash, so that the order in which bundles are given does not matter.
    """
    keys = ((-one.bytes, xxhash.xxh3_64_intdigest(f"{one.id} {one.digest}".encode())) for one in tickets)
    order = np.fromiter(keys, np.dtype("f8, u8"), len(tickets)).argsort(kind="stable")
    is_dealt = np.zeros(len(tickets), bool)
    is_dealt[order[shard - 1 :: shards]] = True
    return _numbered(itertools.compress(tickets, is_dealt))


def coverage_of(bundles: Sequence[str], listed: Sequence[Ticket], options: ReplayOptions) -> Coverage:
    """Records what this replay sets out to run, so that `golden report` can check that shards belong together."""
    names = tuple(dict.fromkeys(map(options.name_of, bundles)))
    digest = digest_of_cases((ticket.id, ticket.digest) for ticket in _matching(listed, options.patterns))
    wanted, excluded = inclusions(options.patterns), exclusions(options.patterns)
    return Coverage(names, wanted, digest, *options.shard, rerun=options.rerun is not None, excludes=excluded)


def _matching(listed: Sequence[Ticket], patterns: Sequence[str]) -> Sequence[Ticket]:
    if not patterns:
        return listed
    selects = matcher(patterns, (ticket.id for ticket in listed))
    selected = _numbered(ticket for ticket in listed if selects(ticket.id))
    # Cases that are all named by their whole ids run in the order given. A rerun needs that when a case fails only
    # after another.
    places = {pattern: place for place, pattern in enumerate(dict.fromkeys(inclusions(patterns)))}
    if len(places) > 1 and all(ticket.id in places for ticket in selected):
        return _numbered(sorted(selected, key=lambda ticket: places[ticket.id]))
    return selected


def _require_rerun_cases(rerun: Rerun, selected: Sequence[Ticket], patterns: Sequence[str], where: str) -> None:
    """Refuses a rerun whose bundles lack an earlier failure, which would look fixed. Only `-k` may leave some out."""
    present = {ticket.id for ticket in selected}
    asked_for = set(filter(matcher(patterns, present | rerun.ids), rerun.ids))
    if lacking := sorted(asked_for - present):
        more = f" and {len(lacking) - 1:,} more" * (len(lacking) > 1)
        raise UsageError(
            f"--failed-from: {where} lacks that report's case '{lacking[0]}'{more}; "
            "give every bundle of that run, or choose among its cases with -k"
        )
    if rerun.ids and not asked_for and rerun.finished is None:
        raise UsageError(f"none of that report's failures is among the selected cases of {where}")


def _numbered(tickets: Iterable[Ticket]) -> Sequence[Ticket]:
    return CompactList(Ticket, (Ticket(position, *ticket[1:]) for position, ticket in enumerate(tickets)))
