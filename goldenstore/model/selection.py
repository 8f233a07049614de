"""Matches case ids against the patterns of `-k` and `--exclude`, which choose the cases that a command works on."""

from collections.abc import Callable, Iterable, Sequence

from goldenstore.errors import UsageError

_LIST_THE_IDS = "`golden ls` lists the ids"


class Exclusion(str):
    """A pattern of `--exclude`. It travels among those of `-k`, so that whatever applies them applies it too."""

    def __repr__(self) -> str:
        return f"Exclusion({str(self)!r})"


def with_exclusions(patterns: Iterable[str], excludes: Iterable[str]) -> tuple[str, ...]:
    """Joins the texts of `-k` and those of `--exclude` into the patterns that the functions here take."""
    return (*patterns, *map(Exclusion, excludes))


def inclusions(patterns: Iterable[str]) -> tuple[str, ...]:
    """The texts of `-k` among the patterns."""
    return tuple(pattern for pattern in patterns if not isinstance(pattern, Exclusion))


def exclusions(patterns: Iterable[str]) -> tuple[str, ...]:
    """The texts of `--exclude` among the patterns."""
    return tuple(str(pattern) for pattern in patterns if isinstance(pattern, Exclusion))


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
    """Returns a function that says whether a case id matches a `-k`, if there is one, and no `--exclude`.

    A pattern that equals one of `ids`, the ids of all the cases, matches that case alone. Any other matches each id
    that contains it.
    """
    if not patterns:
        return lambda _: True
    whole = set(patterns).intersection(ids)
    wanted = inclusions(patterns)
    is_wanted, is_excluded = _any_of(wanted, whole), _any_of(exclusions(patterns), whole)
    return lambda case_id: (not wanted or is_wanted(case_id)) and not is_excluded(case_id)


def _any_of(patterns: Sequence[str], whole_ids: set[str]) -> Callable[[str], bool]:
    whole = whole_ids.intersection(patterns)
    partial = [pattern for pattern in patterns if pattern not in whole]
    return lambda case_id: case_id in whole or any(contains(pattern, case_id) for pattern in partial)


def is_surely_excluded(patterns: Sequence[str], case_id: str) -> bool:
    """Whether a case is excluded, as far as can be told before the other cases' ids are known.

    A text with a slash may prove to be the whole id of another case, and would then exclude only that one.
    """
    return any(contains(text, case_id) for text in exclusions(patterns) if "/" not in text or "*" in text)


def require_each_matches(patterns: Sequence[str], ids: Iterable[str], where: str, remedy: str = _LIST_THE_IDS) -> None:
    """Raises `UsageError` if a `-k` matches nothing, or if `--exclude` leaves no case.

    A mistyped `-k` would silently leave cases out. A mistyped `--exclude` cannot hide a case, so it need not match.

    Args:
        patterns: The patterns of `-k` and `--exclude`.
        ids: The ids of all the cases.
        where: What holds the cases, such as a bundle's name, for the message.
        remedy: The advice that ends the message.
    """
    if exclusions(patterns):
        ids = list(ids)
        if not any(map(matcher(patterns, ids), ids)):
            require_each_matches(inclusions(patterns), ids, where, remedy)
            raise nothing_matches(patterns, where, remedy)
    unmatched = list(dict.fromkeys(inclusions(patterns)))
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
    if excluded := exclusions(patterns):
        among = " among those that -k selects" if inclusions(patterns) else ""
        return UsageError(f"--exclude {' and '.join(map(repr, excluded))} leaves no case in {where}{among}; {remedy}")
    return UsageError(f"no case in {where} matches -k {' or '.join(map(repr, patterns))}; {remedy}")
