"""Evaluates the formulas in which a contract writes sizes, such as `$b+1`, `$heads*$d` and `$d/2`.

A formula is a sum of products of names and whole numbers, without brackets. It may come from an untrusted suite or
bundle, so it is taken apart here and never given to Python.
"""

import re
from collections.abc import Mapping
from fractions import Fraction

_NAME = r"\$(\w+(?:\.\w+)*)"
_FACTOR = rf"\s*(?:{_NAME}|([0-9]{{1,18}}))\s*"
_FORMULA = re.compile(rf"{_FACTOR}(?:[-+*/]{_FACTOR}){{0,15}}")
_STEP = re.compile(rf"([-+*/]?){_FACTOR}")


def is_formula(text: str) -> bool:
    return _FORMULA.fullmatch(text) is not None


def names_in(formula: str) -> list[str]:
    return re.findall(_NAME, formula)


def evaluate(formula: str, sizes: Mapping[str, int]) -> int | None:
    """Returns the formula's value, or None if that is not a whole number from 0 up. `sizes` must hold all its names."""
    terms: list[Fraction] = []
    for operator, name, digits in _STEP.findall(formula):
        factor = sizes[name] if name else int(digits)
        if operator == "*":
            terms[-1] *= factor
        elif operator == "/":
            if factor == 0:
                return None
            terms[-1] /= factor
        else:
            terms.append(Fraction(-factor if operator == "-" else factor))
    total = sum(terms)
    return int(total) if total >= 0 and total.denominator == 1 else None
