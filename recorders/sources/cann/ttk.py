"""Reads TTK's CSV case files, of all three kinds: kernels, aclnn functions and torch calls."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from goldenstore.errors import SourceError, Unsupported
from goldenstore.model.result import Result
from goldenstore.model.soc import FAMILIES, soc_family
from goldenstore.recorders.sources.cann.description import (
    Call,
    Description,
    Listed,
    Malformed,
    TensorSpec,
    Uniform,
    Values,
    dtype_named,
    families_of_file,
    flattened,
    opening_of,
    read_text,
    shape_of,
)
from goldenstore.recorders.sources.cann.literals import parse_literal

_OPERATOR_COLUMN = re.compile(r'(?:^|[,;\t])[" ]*(?:op|api)_name[" ]*(?:[,;\t]|$)', re.IGNORECASE)
_OLDER_COLUMNS = {
    "stc_inputs": "input_shapes",
    "stc_ori_inputs": "input_ori_shapes",
    "stc_input_dtypes": "input_dtypes",
    "stc_input_formats": "input_formats",
    "stc_outputs": "output_shapes",
    "stc_ori_outputs": "output_ori_shapes",
}
_PLAIN_FORMATS = ("ND", "NCHW", "NHWC", "NCDHW", "NDHWC", "NCL", "NC", "HWCN", "DHWCN")
_DEFAULT_RANGE = (-2, 2)


class _Row(dict[str, str]):
    """A row's cells by their column, without the empty ones."""

    def value(self, column: str, default: Any = None) -> Any:
        try:
            value = parse_literal(self[column]) if column in self else None
        except Malformed as error:
            raise Malformed(f"{column}: {error}") from None
        return default if value is None else value

    def items_of(self, column: str) -> list[Any]:
        """A cell that has an item for each tensor. A lone value, quoted or not, counts as a list of one."""
        if re.fullmatch(r"[A-Za-z]\w*", self.get(column, "")) and self[column] != "None":
            return [self[column]]
        value = self.value(column, [])
        return value if isinstance(value, list) else [value]


def is_ttk_file(path: Path) -> bool:
    header = _header_line(opening_of(path))
    return bool(_OPERATOR_COLUMN.search(header)) and "dtypes" in header


def _header_line(text: str) -> str:
    return next((line for line in text.splitlines() if line.strip(' ,;\t"')), "")


def read_ttk_file(path: Path, file_id: str) -> Iterator[Description | Result]:
    """Each row of a file, or a result that says why it is skipped or cannot be read."""
    text = read_text(path)
    separator = max(",;\t", key=_header_line(text).count)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        lines = [cells for cells in reader if any(map(str.strip, cells))]
    except csv.Error as error:
        raise SourceError(f"{path}, line {reader.line_num}: {error}; check the quotes") from error
    if not lines or not _OPERATOR_COLUMN.search(_header_line(text)):
        raise SourceError(f"{path} is not a TTK case file, whose header has op_name or api_name")
    header = [_OLDER_COLUMNS.get(cell.strip().lower(), cell.strip().lower()) for cell in lines[0]]
    seen, soc = Counter[str](), families_of_file(path)
    for number, cells in enumerate((cells for cells in lines[1:] if cells != lines[0]), 1):
        row = _Row({column: cell.strip() for column, cell in zip(header, cells, strict=False) if cell.strip()})
        name = "".join(filter(str.isprintable, row.get("testcase_name", str(number))))[:150]
        seen[name] += 1
        case_id = f"{file_id}/{name}" + f"~{seen[name]}" * (seen[name] > 1)
        operator = row.get("api_name") or row.get("op_name", "")
        try:
            if any(map(str.strip, cells[len(header) :])):
                raise Malformed("the row has more cells than the header; put quotes around a cell that has commas")
            yield _description(row, case_id, operator, soc)
        except Unsupported as reason:
            yield Result(case_id, operator, "skipped", str(reason))
        except Malformed as reason:
            yield Result(case_id, operator, "error", str(reason))


def _description(row: _Row, case_id: str, operator: str, soc: tuple[str, ...]) -> Description:
    if not row.value("is_enabled", True):
        raise Unsupported("the row is not enabled")
    if not operator:
        raise Malformed("the row names no operator")
    for column in row:
        if column.startswith("manual_") and column.endswith("_binaries") and row[column] not in ("()", "[]", "{}"):
            raise Unsupported(f"{column} names data files, which only a suite can read")
    attributes = row.value("attributes", {})
    if not isinstance(attributes, dict):
        raise Malformed("attributes: the cell is not a dictionary")
    case = Description(
        case_id, operator, "kernel", (), attributes, tolerances=_tolerances(row), soc=_families(row, soc)
    )
    if "api_name" not in row:
        return replace(case, inputs=tuple(_tensors(row, "input")), outputs=_declared_outputs(row))
    tensors = _tensors(row, "tensor")
    is_aclnn = operator.startswith("aclnn")
    indexes = row.items_of("output_tensor_indexes") or [-1] * (is_aclnn and "Inplace" not in operator)
    if not all(type(index) is int and -len(tensors) <= index < len(tensors) for index in indexes):
        raise Malformed(f"output_tensor_indexes: {indexes} does not fit {len(tensors)} tensors")
    written = [index % len(tensors) for index in indexes]
    inputs = tuple(x for index, x in enumerate(tensors) if index not in written or "Inplace" in operator)
    case = replace(case, inputs=inputs, outputs=tuple(flattened([tensors[index] for index in written])))
    if not is_aclnn:
        return replace(case, kind="e2e", own_call=Call(operator, inputs, attributes))
    if len(flattened(row.items_of("scalar_dtypes"))) > len(flattened(list(attributes.values()))):
        raise Unsupported("the row draws scalars without naming them; give their values in attributes")
    return replace(case, kind="aclnn")


def _at(items: Any, index: int) -> Any:
    """A tensor's item in a cell. The last item also serves all the tensors after it."""
    if not isinstance(items, list):
        return items
    return items[min(index, len(items) - 1)] if items else None


def _is_nested(items: Any) -> bool:
    return isinstance(items, list) and any(isinstance(item, list) for item in items)


def _tensors(row: _Row, side: str) -> list[Any]:
    """The tensors whose columns start with `side`. Each is a spec, a list of specs, or None if it is left out."""
    shapes = row.items_of("tensor_view_shapes" if side == "tensor" else f"{side}_shapes")
    # Without its comma, `((2, 3))` is one shape and not a list of shapes. In the same way `((5),)` holds a bare size.
    if shapes and all(type(size) is int for size in shapes):
        shapes = [shapes]
    shapes = [[shape] if type(shape) is int else shape for shape in shapes]
    dtypes, formats, originals, strides, offsets = (
        row.items_of(f"{side}_{column}")
        for column in ("dtypes", "formats", "ori_shapes", "view_strides", "view_offsets")
    )
    ranges = row.items_of("input_data_ranges") if side != "output" else []
    ranges = ranges if _is_nested(ranges) else [ranges]

    def tensor(index: int, member: int, shape: Any) -> TensorSpec | None:
        def own(items: list[Any]) -> Any:
            """This tensor's entry in a cell whose entries are lists themselves, such as shapes and ranges."""
            return _at(_at(items, index), member) if _is_nested(_at(items, index)) else _at(items, index)

        dtype = _at(_at(dtypes, index), member)
        if shape is None or dtype is None:
            return None
        layout = str(_at(_at(formats, index), member) or "ND").upper()
        # A blocked format's shape is that of its storage, while torch describes the tensor by its original shape.
        if layout not in _PLAIN_FORMATS and side != "tensor":
            if not originals:
                raise Unsupported(f"a tensor in the format {layout} has no original shape")
            shape = own(originals)
        spec = TensorSpec(f"{index}.{member}", dtype_named(dtype), shape_of(shape), _values(own(ranges)), layout)
        steps, offset = own(strides) if index < len(strides) else None, _at(_at(offsets, index), member) or 0
        if (steps and len(shape_of(steps)) != spec.ndim) or type(offset) is not int or offset < 0:
            raise Malformed(f"the strides or offset of tensor {index} do not fit its shape")
        return replace(spec, strides=tuple(steps) if steps else None, offset=offset) if steps or offset else spec

    return [
        [tensor(index, member, one) for member, one in enumerate(shape)]
        if _is_nested(shape)
        else tensor(index, 0, shape)
        for index, shape in enumerate(shapes)
    ]


def _declared_outputs(row: _Row) -> tuple[TensorSpec | None, ...]:
    if row.get("output_shapes", "").strip("'\"").isalpha():  # A word such as ELEWISE asks TTK to infer the shapes.
        return ()
    unknown = row.items_of("output_shape_unknown_indexes")
    return tuple(flattened([None if index in unknown else x for index, x in enumerate(_tensors(row, "output"))]))


def _values(written: Any) -> Values:
    given = written if isinstance(written, list) else [written]
    low, high = (default if _at(given, end) is None else _at(given, end) for end, default in enumerate(_DEFAULT_RANGE))
    try:
        numbers = [float(x) if isinstance(x, str) else +x for x in (low, high, *given[2:])]
    except (TypeError, ValueError):
        raise Malformed(f"input_data_ranges: {written!r:.60} is not a range") from None
    low, high = numbers[:2]
    if len(numbers) == 2 and (low == high or (math.isnan(low) and math.isnan(high))):
        return Listed((low,))
    return Uniform(low, high, tuple(numbers))


def _tolerances(row: _Row) -> tuple[dict[str, Any], ...]:
    """For each output, the relative and absolute tolerance of TTK's `close`, and the share that may miss them."""
    numbers, absolute = flattened(row.items_of("precision_tolerances")), flattened(row.items_of("absolute_precision"))
    if not all(x is None or (isinstance(x, int | float) and 0 <= x < math.inf) for x in (*numbers, *absolute)):
        raise Malformed("a tolerance is not a finite number that is zero or more")
    pairs = _pairs(row.items_of("precision_tolerances"))
    return tuple(
        {"rule": "close", "rtol": _at(_at(pairs, n), 0), "ptol": _at(_at(pairs, n), 1), "atol": _at(absolute, n)}
        for n in range(max(len(pairs), len(absolute), 1))
    )


def _pairs(items: Any) -> list[Any]:
    return [pair for item in items for pair in _pairs(item)] if _is_nested(items) else [items]


def _families(row: _Row, of_file: tuple[str, ...]) -> tuple[str, ...]:
    """The SoC families that a row is for. A name with a minus in front is left out."""
    names = [str(name) for name in row.items_of("soc_series")]
    if not names:
        return of_file
    wanted = [soc_family(name) for name in names if not name.startswith("-")] or of_file or FAMILIES
    unwanted = [soc_family(name[1:]) for name in names if name.startswith("-")]
    families = tuple(family for family in FAMILIES if family in wanted and family not in unwanted)
    if not families:
        raise Unsupported(f"soc_series leaves no SoC family that golden knows: {', '.join(names)}")
    return families
