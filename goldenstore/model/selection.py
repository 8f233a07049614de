"""Matches case ids against `-k` patterns, which choose the cases that a command works on."""

from collections.abc import Callable, Iterable, Sequence

from goldenstore.errors import UsageError

_LIST_THE_IDS = "`golden ls` lists the ids"


def contains(pattern: str, text: str) -> bool:
    """Whether `text` contains `pattern`, in which `*` stands for any characters and nothing else is special."""
    position = 0
    for part in pattern.split("*"):
        position = text.find(part, position)
        if position < 0:
            return False
        position += len(part)
    return True


def matcher(patterns: Sequence[str], ids: Iterable[str]) -> Callable[[str], bool]:
    """Returns a function that says whether any of `patterns` selects a case id. With no pattern, all are selected.

    A pattern that equals one of `ids`, the ids of all the cases, selects that case alone. Any other selects each id
    that contains it.
    """
    if not patterns:
        return lambda _: True
    whole = set(patterns).intersection(ids)
    partial = [pattern for pattern in patterns if pattern not in whole]
    return lambda case_id: case_id in whole or any(contains(pattern, case_id) for pattern in partial)


def require_each_matches(patterns: Sequence[str], ids: Iterable[str], where: str, remedy: str = _LIST_THE_IDS) -> None:
    """Raises `UsageError` if any pattern selects nothing, since a mistyped one would silently leave cases out.

    Args:
        patterns: The `-k` patterns.
        ids: The ids of all the cases.
        where: What holds the cases, such as a bundle's name, for the message.
        remedy: The advice that ends the message.
    """
    unmatched = list(dict.fromkeys(patterns))
    for case_id in ids if unmatched else ():
        unmatched = [pattern for pattern in unmatched if not contains(pattern, case_id)]
        if not unmatched:
            break
    if unmatched:
        raise nothing_matches(unmatched, where, remedy)


def nothing_matches(patterns: Sequence[str], where: str, remedy: str = _LIST_THE_IDS) -> UsageError:
    """The error for `patterns` that select no case in `where`. Its message ends with `remedy`."""
    if not patterns:
        return UsageError(f"there is no case in {where}")
    return UsageError(f"no case in {where} matches -k {' or '.join(map(repr, patterns))}; {remedy}")
