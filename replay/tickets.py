"""Chooses the cases to replay, from the bundles' listings."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from goldenstore.bundle import Bundle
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


def list_cases(bundles: Sequence[str]) -> tuple[list[Ticket], set[str]]:
    """Every case, and every operator that they call."""
    listed: list[Ticket] = []
    ops: set[str] = set()
    for path in dict.fromkeys(bundles):
        with Bundle(path) as bundle:
            for number, entry in enumerate(bundle.entries()):
                listed.append(Ticket(len(listed), path, number, entry.id, entry.op, entry.bytes, entry.ranks))
                ops.update((entry.op, *entry.other_ops))
    return listed, ops


def require_called(replaced: Iterable[str], ops: set[str], where: str) -> None:
    """With a mistyped name, the stock operator would pass in a kernel's place."""
    for op in replaced:
        plain = re.sub(r"_(\.\w+)?$", r"\1", op)  # What it is the in-place form of.
        if op not in ops and (plain == op or not {plain, plain.replace("torch.Tensor.", "torch.")} & ops):
            raise UsageError(f"--kernel {op}: no case in {where} calls that operator{did_you_mean(op, ops)}")


def select_cases(listed: list[Ticket], options: ReplayOptions, where: str) -> list[Ticket]:
    selects = matcher(options.patterns, (ticket.id for ticket in listed))
    selected = [ticket for ticket in listed if selects(ticket.id)]
    if not selected:
        raise nothing_matches(options.patterns, where)
    if options.only is not None:
        selected = [ticket for ticket in selected if ticket.id in options.only]
        if options.only and not selected:
            raise UsageError(f"none of that report's failures is among the selected cases of {where}")
    # Dealing by size evens out the shards' work as well as their counts.
    shard, shards = options.shard
    by_size = sorted(selected, key=lambda ticket: (-ticket.bytes, ticket.id)) if shards > 1 else selected
    return sorted(by_size[shard - 1 :: shards])
