"""Finds the words of pytest's `-k` that were meant to select items, and select none."""

import re
from collections.abc import Iterator, Sequence

import pytest


def unmatched_words(expression: str, items: Sequence[pytest.Item]) -> list[str]:
    """As in pytest, a word matches any part of the name or keywords of an item or its parents, in either case."""
    words = list(dict.fromkeys(_selecting_words(expression)))
    names = {name.lower() for item in items for name in (*item.keywords, *item.listextrakeywords())} if words else ()
    return [word for word in words if not any(word.lower() in name for name in names)]


def _selecting_words(expression: str) -> Iterator[str]:
    """Leaves out the words under a `not`, since one of those that matches nothing loses no case."""
    groups_negated, negated = [False], False
    for token in re.findall(r"[()]|[^\s()]+", expression):
        if token == "not":
            negated = not negated
            continue
        if token == "(":
            groups_negated.append(negated)
        elif token == ")":
            groups_negated = groups_negated[:-1] or [False]
        elif token not in ("and", "or") and not negated:
            yield token
        negated = groups_negated[-1]
