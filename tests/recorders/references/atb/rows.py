"""Recordings of ATB rows, for the tests of replay."""

import functools

from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.references.atb.rules.drawing import Drawing
from goldenstore.recorders.references.atb.rules.row import Declared, Row
from goldenstore.recorders.sources.atb.generating import generate_rows
from goldenstore.recorders.sources.atb.source import draft_row

MANY_MODES = {"SelfAttention": 30, "PagedAttention": 20, "Elewise": 20, "Linear": 12, "RmsNorm": 12, "LayerNorm": 8}
MANY_MODES |= {"Activation": 12, "Rope": 8, "Transdata": 8}


def drawn_rows(operation, count, invalid=False):
    return generate_rows(f"{operation}Operation", None, count, Drawing(f"replay/{operation}"), invalid)


def record_row(row, name=None):
    return record_draft(draft_row(row, name or row.name, SourceOptions()))


def written_row(operation, params, *inputs, **cells):
    """Each input is a dtype and a shape."""
    declared = tuple(Declared(dtype, tuple(shape)) for dtype, shape in inputs)
    return Row(f"{operation}Operation", params, declared, **{"outputs": None, "name": operation, **cells})


@functools.cache
def recordings(operation):
    """A few cases in each of an operation's modes."""
    rows = drawn_rows(operation, MANY_MODES.get(operation, 3))
    if operation == "PagedAttention":  # With no option set, which is seldom drawn.
        cache = ("float16", [6, 16, 2, 32])
        inputs = [("float16", [3, 4, 32]), cache, cache, ("int32", [3, 2]), ("int32", [3])]
        rows.append(written_row(operation, {"headNum": 4, "kvHeadNum": 2, "qkScale": 0.2}, *inputs))
    return [record_row(row) for row in rows]
