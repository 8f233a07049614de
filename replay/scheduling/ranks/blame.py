"""Combines the results of a case's ranks into one, which names the rank that is at fault."""

from collections.abc import Iterable

from goldenstore.model.result import BAD_STATUSES, Result
from goldenstore.replay.scheduling.ranks.group import Round
from goldenstore.replay.scheduling.tickets import Ticket


def conclude(ticket: Ticket, heard: Round, timeout: float) -> Result:
    """Chooses the case's result. A rank that died or left first is blamed, since its peers' errors follow from that.

    If every rank passed, the result is that of an inconclusive one, or else of the one that used most of its budget.
    """
    results = {rank: ending.result for rank, ending in sorted(heard.endings.items())}
    left = sorted((ending.at, rank) for rank, ending in heard.endings.items() if ending.broke_off)
    first_to_leave = [rank for _, rank in left[:1]]
    if heard.deaths:
        rank, (reason, traceback) = next(iter(heard.deaths.items()))
        return Result(ticket.id, ticket.op, "crashed", f"rank {rank}: {reason}", traceback=traceback)
    wrong = [rank for rank in results if results[rank].status in BAD_STATUSES and not heard.endings[rank].broke_off]
    unheard = (heard.silent | heard.late) - set(results)
    if unheard and not left:
        reason = f"{_named(unheard - heard.late or unheard)}: timed out after {timeout:g} s"
        if results:
            reason += f"; {_named(results)} had finished"
        return Result(ticket.id, ticket.op, "crashed", reason)

    for result in results.values():
        result.standards = {
            name: all(other.standards.get(name, True) for other in results.values()) for name in result.standards
        }
    suspects = [rank for rank in first_to_leave if results[rank].status in BAD_STATUSES] + wrong
    if not heard.retired:  # A rank that skips stays in the group, so a peer's error is then the peer's own.
        suspects += [rank for _, rank in left if results[rank].status in BAD_STATUSES]
    suspects += first_to_leave
    if not suspects:
        return max(results.values(), key=_weakness)
    alike = [rank for rank in results if _gist(results[rank]) == _gist(results[suspects[0]])]
    chosen = results[alike[0]]
    if chosen.status != "skipped" or len(alike) < ticket.ranks:
        chosen.add_to_reason(f"{_named(alike)}: ")
    if others := set(wrong) - set(alike):
        chosen.add_to_reason(after=f"; also wrong on {_named(others)}")
    return chosen


def _weakness(result: Result) -> tuple[bool, float]:
    return result.status == "inconclusive", max((finding.used or 0 for finding in result.outputs), default=0)


def _gist(result: Result) -> str:
    """The reason, without the original text of a skip, which names each rank's own process and card."""
    return result.headline if result.raised else result.reason


def _named(ranks: Iterable[int]) -> str:
    *most, last = sorted(ranks)
    return f"ranks {', '.join(map(str, most))} and {last}" if most else f"rank {last}"
