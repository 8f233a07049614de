"""Reads the Python literals in TTK's cells. Nothing in a cell is ever run."""

import ast
import functools
import math
from typing import Any

from goldenstore.recorders.sources.cann.description import Malformed

_NAMED = {"inf": math.inf, "nan": math.nan, "true": True, "false": False, "none": None}


@functools.lru_cache(maxsize=4096)
def parse_literal(text: str) -> Any:
    """The value of a literal, in which `inf`, `nan` and `float('inf')` may stand too. Callers must not change it."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise Malformed(f"{text!r:.80} is not a literal") from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=int(number)) if abs(number) > 1 << 64:
            return float(str(number))
        case ast.Constant(value=int() | float() | str() | None):
            return node.value
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return [_value(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return {str(_value(key)): _value(value) for key, value in zip(keys, values, strict=True)}
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return +_value(operand)
        case ast.Name(id=name) if name.lower() in _NAMED:
            return _NAMED[name.lower()]
        case ast.Call(func=ast.Name(id="float"), args=[ast.Constant(value=str(word))], keywords=[]):
            return float(word)
    raise ValueError
