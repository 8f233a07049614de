"""Parses and compares versions of torch, torch_npu, CANN and the driver, in the order in which Ascend releases them.

Python's packaging rules do not fit: CANN ships 8.2 as `8.2.RC1`, and has versions such as `8.1.T6`.
"""

import operator
import re
from collections.abc import Callable
from typing import NamedTuple

PARTS = ("torch", "torch_npu", "cann", "driver")
"""The software whose version a case can require, or a waiver can be restricted to."""

_STAGES = ("t", "rc", "")
_ENDINGS = {"dev": -4, "a": -3, "alpha": -3, "b": -2, "beta": -2, "rc": -1, "post": 1, "": 1}
_VERSION = re.compile(
    rf"(\d+)(?:\.(\d+))?(?:\.({'|'.join(_STAGES)})(\d+))?(?:\.?({'|'.join(_ENDINGS)})\.?(\d+))?", re.IGNORECASE
)
_RELATIONS: dict[str, Callable[..., bool]] = {
    "==": operator.eq, "!=": operator.ne, ">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt,
}  # fmt: skip

_Places = list[tuple[int, int] | None]


class Bound(NamedTuple):
    """A condition on a version, such as `>=2.6`.

    Only the components that it gives are compared: `==8.2` holds for 8.2.RC1, and `>=2.1.0` for 2.1.0a0.
    """

    relation: str
    version: str

    def admits(self, version: str) -> bool:
        """Whether `version` meets the condition. False for a version that cannot be parsed."""
        given, own = _places(version), _places(self.version)
        while own and own[-1] is None:
            own.pop()
        if not given or not own:
            return False
        left, right = ([place or (0, 0) for place in places[: len(own)]] for places in (given, own))
        return _RELATIONS[self.relation](left, right)


def read_bounds(text: str, relation: str = "==") -> tuple[Bound, ...]:
    """Parses a `text` such as `>=2.6,<2.8`. A bare version gets `relation`. Raises `ValueError`."""
    bounds = []
    for part in text.split(","):
        found = re.fullmatch(rf"({'|'.join(_RELATIONS)})? *({_VERSION.pattern})(?:\.\*|\+[\w.]+)?", part.strip(), re.I)
        if found is None:
            raise ValueError(f"'{part.strip()}' is not a version")
        bounds.append(Bound(found[1] or relation, found[2]))
    return tuple(bounds)


def at_least(version: str, minimum: str) -> bool:
    """Whether `version` is `minimum` or later."""
    return Bound(">=", minimum).admits(version)


def is_known(version: str) -> bool:
    """Whether `version` can be parsed."""
    return bool(_places(version))


def _places(version: str) -> _Places:
    """A sort key for each of a version's four components, with None for one that is not given.

    The order is 8.1 < 8.1.T6 < 8.1.RC1.alpha002 < 8.1.RC1 < 8.1.0 < 8.1.0.post2.
    """
    found = _VERSION.match(version.strip())
    if found is None:
        return []
    major, minor, stage, number, ending, last = found.groups()
    return [
        (0, int(major)),
        (0, int(minor)) if minor else None,
        (1 + _STAGES.index(stage.lower()), int(number)) if number else None,
        (_ENDINGS[ending.lower()], int(last)) if last else None,
    ]
