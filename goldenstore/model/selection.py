"""`-k`: which cases a command works on."""

from collections.abc import Callable, Iterable, Sequence

from goldenstore.errors import UsageError

_LIST_THE_IDS = "`golden ls` lists the ids"


def contains(pattern: str, text: str) -> bool:
    """Whether the text contains the pattern, in which only `*` is special."""
    position = 0
    for part in pattern.split("*"):
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def matcher(patterns: Sequence[str], ids: Iterable[str]) -> Callable[[str], bool]:
    """A test for ids. A pattern that equals one of `ids` selects that case alone, and no pattern selects all."""
    if not patterns:
        return lambda _: True
    whole = set(patterns).intersection(ids)
    partial = [pattern for pattern in patterns if pattern not in whole]
    return lambda case_id: case_id in whole or any(contains(pattern, case_id) for pattern in partial)


def require_each_matches(patterns: Sequence[str], ids: Iterable[str], where: str, remedy: str = _LIST_THE_IDS) -> None:
    """Refuses every pattern that selects nothing. Beside a good pattern, a mistyped one would silently lose cases."""
    unmatched = list(dict.fromkeys(patterns))
    for case_id in ids if unmatched else ():
        unmatched = [pattern for pattern in unmatched if not contains(pattern, case_id)]
        if not unmatched:
            break
    if unmatched:
        raise nothing_matches(unmatched, where, remedy)


def nothing_matches(patterns: Sequence[str], where: str, remedy: str = _LIST_THE_IDS) -> UsageError:
    if not patterns:
        return UsageError(f"there is no case in {where}")
    return UsageError(f"no case in {where} matches -k {' or '.join(map(repr, patterns))}; {remedy}")
