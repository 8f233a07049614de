"""Walks the nested lists, tuples and dicts that operators take and return.

A bundle refers to an operator's outputs by their position among the `leaves`, so the order is part of the file format
and must be the same on every host. That rules out torch's pytree. Which containers it opens depends on the release
(2.1 takes a `defaultdict` for a leaf) and on what other libraries have registered, and it never opens a subclass of
`list`. Sources also walk arguments while they list cases, in a process that does not import torch.
"""

from collections.abc import Callable
from typing import Any


def leaves(tree: Any) -> list[Any]:
    """Flattens lists, tuples and dicts, subclasses included, from left to right. Anything else is one leaf.

    >>> leaves((1, [2, None], {"b": 3, "a": 4}))
    [1, 2, None, 3, 4]
    """
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [tree]


def found_in(tree: Any, kind: Any) -> list[Any]:
    """The leaves that are instances of `kind`. The bounds of a slice count too, since an index may hold tensors there.

    >>> found_in(["x", slice(1, 5), {"alpha": 2}], int)
    [1, 5, 2]
    """
    found = []
    for leaf in leaves(tree):
        if isinstance(leaf, kind):
            found.append(leaf)
        elif isinstance(leaf, slice):
            found += found_in((leaf.start, leaf.stop, leaf.step), kind)
    return found


def mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of the tree, made of plain containers, with `change` applied to each leaf and each bound of a slice.

    >>> mapped([1, {"alpha": 2}], str)
    ['1', {'alpha': '2'}]
    """
    if isinstance(tree, list):
        return [mapped(item, change) for item in tree]
    if isinstance(tree, tuple):
        return tuple(mapped(item, change) for item in tree)
    if isinstance(tree, dict):
        return {key: mapped(item, change) for key, item in tree.items()}
    if isinstance(tree, slice):
        return slice(*mapped((tree.start, tree.stop, tree.step), change))
    return change(tree)
