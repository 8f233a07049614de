"""The table of error formulas by operator name, and the decorator that fills it."""

from collections.abc import Callable
from typing import Any

from goldenstore.recorders.calibration.call import TracedCall

Formula = Callable[[TracedCall], Any]
"""Gives an estimate, or one for each output, or None when the call is one that it does not cover."""

FORMULAS: dict[str, Formula] = {}
CHECKED: set[str] = set()
"""Operators whose formulas are long enough to be held against the operator itself each time."""


def formula(*operators: str, checked: bool = True) -> Callable[[Formula], Formula]:
    def register(function: Formula) -> Formula:
        FORMULAS.update(dict.fromkeys(operators, function))
        CHECKED.update(operators if checked else ())
        return function

    return register
