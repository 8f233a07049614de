"""Recordings of ATB rows, for the tests of replay."""

from goldenstore.recorders.atb.drawing import Drawing
from goldenstore.recorders.atb.generating import generate_rows
from goldenstore.recorders.atb.row import Declared, Row
from goldenstore.recorders.atb.source import draft_row
from goldenstore.recorders.draft import SourceOptions
from goldenstore.recorders.expectations import record_draft


def drawn_rows(operation, count, invalid=False):
    return generate_rows(f"{operation}Operation", None, count, Drawing(f"replay/{operation}"), invalid)


def record_row(row, name=None):
    return record_draft(draft_row(row, name or row.name, SourceOptions()))


def written_row(operation, params, *inputs, **cells):
    """Each input is a dtype and a shape."""
    declared = tuple(Declared(dtype, tuple(shape)) for dtype, shape in inputs)
    return Row(f"{operation}Operation", params, declared, **{"outputs": None, "name": operation, **cells})
