"""Chooses the cases to replay, from the bundles' listings."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from goldenstore.bundle import Bundle
from goldenstore.compact_list import CompactList
from goldenstore.errors import UsageError
from goldenstore.plugins import did_you_mean
from goldenstore.replay.options import ReplayOptions
from goldenstore.selection import matcher, nothing_matches


class Ticket(NamedTuple):
    """Names a case to replay."""

    position: int
    """In the report."""
    bundle: str
    number: int
    id: str
    op: str
    bytes: int
    ranks: int
    other_ops: tuple[str, ...] = ()

    @property
    def ops(self) -> tuple[str, ...]:
        """Those whose kernels the case would call."""
        return (self.op, *self.other_ops)


def list_cases(bundles: Sequence[str]) -> tuple[Sequence[Ticket], set[str]]:
    """Every case, and every operator that they call."""
    listed = CompactList(Ticket)
    ops: set[str] = set()
    for path in dict.fromkeys(bundles):
        with Bundle(path) as bundle:
            for number, entry in enumerate(bundle.entries()):
                ticket = Ticket(
                    len(listed), path, number, entry.id, entry.op, entry.bytes, entry.ranks, entry.other_ops
                )
                listed.put(ticket.position, ticket)
                ops.update(ticket.ops)
    return listed, ops


def require_called(replaced: Iterable[str], ops: set[str], where: str) -> None:
    """With a mistyped name, the stock operator would pass in a kernel's place."""
    for op in replaced:
        if op not in ops:
            raise UsageError(f"--kernel {op}: no case in {where} calls that operator{did_you_mean(op, ops)}")


def require_any_called(replaced: Collection[str], selected_ops: Iterable[str]) -> None:
    """A selection may leave some kernels out, but with all of them left out only stock operators would be tested."""
    if replaced and not any(op in replaced for op in selected_ops):
        raise UsageError(f"--kernel {', '.join(replaced)}: none of the selected cases calls that; select one that does")


def select_cases(listed: Sequence[Ticket], options: ReplayOptions, where: str) -> Sequence[Ticket]:
    selects = matcher(options.patterns, (ticket.id for ticket in listed))
    selected = _numbered(ticket for ticket in listed if selects(ticket.id)) if options.patterns else listed
    if not selected:
        raise nothing_matches(options.patterns, where)
    require_any_called(options.kernels, (op for ticket in selected for op in ticket.ops))
    if options.only is not None:
        selected = _numbered(ticket for ticket in selected if ticket.id in options.only)
        if options.only and not selected:
            raise UsageError(f"none of that report's failures is among the selected cases of {where}")
    shard, shards = options.shard
    if shards == 1:
        return selected
    # Dealing by size evens out the shards' work as well as their counts.
    return _numbered(sorted(sorted(selected, key=lambda ticket: (-ticket.bytes, ticket.id))[shard - 1 :: shards]))


def _numbered(tickets: Iterable[Ticket]) -> Sequence[Ticket]:
    return CompactList(Ticket, (Ticket(position, *ticket[1:]) for position, ticket in enumerate(tickets)))
