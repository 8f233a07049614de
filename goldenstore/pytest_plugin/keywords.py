"""Finds the words of pytest's `-k` that were meant to select items, and select none."""

import re
from collections.abc import Iterator, Sequence

import pytest


def unmatched_words(expression: str, items: Sequence[pytest.Item]) -> list[str]:
    """The words of a `-k` expression that match none of the items.

    As in pytest, a word matches any part of the name or keywords of an item or its parents, whatever the letter case.
    """
    words = list(dict.fromkeys(_selecting_words(expression)))
    names = {name.lower() for item in items for name in (*item.keywords, *item.listextrakeywords())} if words else ()
    return [word for word in words if not any(word.lower() in name for name in names)]


def _selecting_words(expression: str) -> Iterator[str]:
    """The words that are not under a `not`. A mistyped word under one excludes nothing, so it cannot hide a case."""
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
