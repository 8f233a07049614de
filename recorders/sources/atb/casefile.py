"""Reads and writes ATB's CSV case files.

ATB separates cells with `|`. The reader also accepts what editors and spreadsheets make of such a file: other
separators, padded cells, added quotes, and several files joined together.
"""

import contextlib
import csv
import itertools
import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from goldenstore.errors import SourceError
from goldenstore.files.atomic import replacing
from goldenstore.model.dtypes import canonical_dtype
from goldenstore.model.soc import soc_family
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.references.atb.names import full_name, misnaming
from goldenstore.recorders.references.atb.rules.row import Declared, Row

COLUMNS = (
    "CaseNum", "CaseName", "OpName", "OpParam", "InNum", "InDType", "InFormat", "InShape", "OutNum", "OutDType",
    "OutFormat", "OutShape", "DataGenType", "DataGenRange", "InTensorFile", "OutTensorFile", "TestType", "TestLevel",
    "FromModel", "SocVersion", "ExpectedError",
)  # fmt: skip
FILLS = ("random", "zero", "one", "customize")

_REQUIRED = ("OpName", "OpParam", "InNum", "InDType", "InFormat", "InShape")
_MOST_LINES_IN_A_ROW = 50
_BY_LOWER_CASE = {column.lower(): column for column in COLUMNS}
_CELL_EDGE = re.compile(r'([|,;\t"])')
_HEADER = re.compile(r'(?:^|[|,;\t])"?opname"?([|,;\t])', re.IGNORECASE)
_JOINED_HEADER = re.compile(r"(?<=[\w ])casenum(?=[|,;\t]casename[|,;\t])", re.IGNORECASE)


class NotACaseFile(SourceError):
    """A CSV file of another kind, such as one of ATB's timing tables."""


class _Damage(Exception):
    """A cell cannot be read. The message becomes its row's `damage`, and the other rows are still read."""


def read_rows(path: Path) -> list[Row]:
    """Every row of the file. One that cannot be read comes back with its `damage` set."""
    text = _text(path)
    header: list[str] = []
    separator = outer = ""
    rows: list[Row] = []
    lines = deque(_lines(text))
    while lines:
        number, line = lines.popleft()
        if found := _HEADER.search(line.replace(" ", "")):
            line, separator = found.string, found[1]
            # A spreadsheet that never split the file at `|` wraps each line in its own separator and quotes.
            outer = line[-1] if separator == "|" and line[-1] in ',;"' and '"|"' not in line else ""
            header = [_BY_LOWER_CASE.get(cell.lower(), cell) for cell in _cells(line, separator, outer)]
            if missing := [column for column in _REQUIRED if column not in header]:
                raise SourceError(f"{path}:{number}: the header lacks {', '.join(missing)}; add these columns")
        elif header and line.strip('|,;\t"'):
            if not outer:
                line = _with_continuation(line, lines, separator, len(header))
            blank = Row("", path=path, line=number, position=len(rows) + 1)
            try:
                rows.append(_parse(blank, header, _cells(line, separator, outer)))
            except csv.Error as error:
                rows.append(replace(blank, text=line, damage=f"the line cannot be split into cells: {error}"))
    if not header:
        raise _refusal(text, f"{path}: no header with an OpName column; give an ATB case file, saved as UTF-8")
    return rows


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SourceError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line, byte = error.object.count(b"\n", 0, error.start) + 1, error.object[error.start]
        message = f"{path} is not UTF-8 text (byte 0x{byte:02x} on line {line}); save it as UTF-8"
        raise _refusal(error.object.decode("latin-1"), message) from error


def _refusal(text: str, message: str) -> SourceError:
    """Returns the error for an unreadable file.

    `NotACaseFile` is skipped silently in a folder, so it is used only if the text lacks most of the column names that a
    case file needs.
    """
    letters = text.replace("\0", "").lower()  # UTF-16 has a zero byte beside each Latin letter.
    meant_as_cases = sum(column.lower() in letters for column in _REQUIRED) > len(_REQUIRED) / 2
    return SourceError(message) if meant_as_cases else NotACaseFile(message)


def read_case_file(path: Path, folder: Path | None) -> list[Row]:
    """Reads a file that the user named or, with `folder`, one that was found in that folder.

    A file that was only found is skipped if it is another kind of CSV, or holds the results of ATB's tester.
    """
    if folder is None:
        return read_rows(path)
    try:
        return [] if "_csvopstest_" in path.name else read_rows(path)
    except NotACaseFile:
        return []


def case_id(row: Row, folder: Path | None) -> str:
    """Returns an id such as `Smoke/linear/7-with_bias`: the file within `folder`, the row's position, and its name."""
    name = "".join(filter(str.isprintable, row.name))[:100]
    return f"{SourceOptions(folder=folder).file_id(row.path)}/{row.position}" + f"-{name}" * bool(name)


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    """Writes rows as a case file. Relative paths of tensor files are adjusted to the new file's folder."""
    lines = ["|".join(COLUMNS)]
    for row in rows:
        cells = row.cells
        if row.path.parent != path.parent and any(tensor.file for tensor in row.inputs):
            files = (_from_folder(path.parent, row.path.parent, tensor.file) for tensor in row.inputs)
            cells = {**cells, "InTensorFile": ";".join(files)}
        lines.append("|".join(_quoted(cells.get(column, "")) for column in COLUMNS) if cells else row.text)
    with replacing(path) as temporary:
        temporary.write_text("\n".join(lines) + "\n", encoding="utf-8")


def torch_dtype_name(spelling: str) -> str:
    """Returns torch's name for a dtype. An unknown name is kept, because rows that test errors use them on purpose."""
    return canonical_dtype(spelling) or spelling.lower()


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields each line with its number, without the spaces around its cells.

    A header that follows a row on the same line, as it can where two files were joined, is yielded separately.
    """
    # Splitting by line keeps a stray quote from swallowing the rows after it.
    for number, line in enumerate(text.split("\n"), 1):
        if " " in line:
            line = "".join(part.strip(" ") for part in _CELL_EDGE.split(line))
        if joined := _JOINED_HEADER.search(line):
            yield number, line[: joined.start()]
            yield number, line[joined.start() :]
        else:
            yield number, line


def _with_continuation(line: str, following: deque[tuple[int, str]], separator: str, width: int) -> str:
    """Joins the lines of a row that has a line break inside a quoted cell, if that makes it whole."""
    if line.count('"') % 2 == 0:
        return line
    joined = line
    for count, (_, more) in enumerate(itertools.islice(following, _MOST_LINES_IN_A_ROW), 1):
        joined += more
        with contextlib.suppress(csv.Error):
            if len(next(csv.reader([joined], delimiter=separator, strict=True))) == width:
                for _ in range(count):
                    following.popleft()
                return joined
    return line


def _cells(line: str, separator: str, outer: str) -> list[str]:
    """Splits a line into cells. `outer` is the separator that a spreadsheet wrapped around the whole line, if any."""
    if outer:
        outer = outer.replace('"', ",")
        line = outer.join(next(csv.reader([line], delimiter=outer))).rstrip(outer)
    cells = next(csv.reader([line], delimiter=separator))
    return ["" if cell.strip() == "nan" else cell.strip() for cell in cells]


def _parse(row: Row, header: list[str], values: list[str]) -> Row:
    # ATB deletes every space. Those within a path are kept here.
    cells = dict.fromkeys(COLUMNS, "") | {
        column: value if column.endswith("File") else value.replace(" ", "")
        for column, value in zip(header, values, strict=False)
    }
    fields: dict[str, Any] = {
        "op": cells["OpName"] and full_name(cells["OpName"]),
        "name": cells["CaseName"],
        "expected": cells["ExpectedError"].upper(),
        "cells": cells,
    }
    stage = "C"
    try:
        if any(values[len(header) :]):
            # No column can hold the surplus, so the row is kept whole.
            fields |= {"cells": {}, "text": "|".join(map(_quoted, values))}
            raise _Damage(f"it has {len(values)} cells and the header {len(header)}")
        if not fields["op"]:
            raise _Damage("OpName is empty")
        if mistake := misnaming(cells["OpName"]):
            raise _Damage(mistake)
        fields["socs"] = _socs(cells["SocVersion"])
        fields["params"] = _params(cells["OpParam"])
        stage = "I"
        fields["inputs"] = _with_data(_tensors("In", cells), cells)
        stage = "S"
        if cells["OutNum"].lower() not in ("", "reserved") and cells["TestType"].lower() != "generalization":
            fields["outputs"] = _tensors("Out", cells)
    except _Damage as damage:
        fields |= {"damage": str(damage), "damaged_stage": stage}
    return replace(row, **fields)


def _socs(cell: str) -> tuple[str, ...]:
    families = []
    for name in filter(None, cell.split(",")):
        if (family := soc_family(name)) is None:
            raise _Damage(f"SocVersion names '{name}', which is no SoC")
        families.append(family)
    return tuple(dict.fromkeys(families))


def _params(cell: str) -> dict[str, Any]:
    try:
        params = json.loads(cell or "{}")
    except (ValueError, RecursionError) as error:
        raise _Damage(f"OpParam is not JSON: {error}") from error
    if not isinstance(params, dict):
        raise _Damage("OpParam is not a JSON object")
    return params


def _integer(text: str, column: str) -> int:
    # A spreadsheet or data-frame library may write 3 as 3.0 in a column that has empty cells.
    if not re.fullmatch(r"\d{1,19}(\.0)?", text.strip()):
        raise _Damage(f"{column} holds '{text[:40]}' in the place of a whole number")
    return int(text.strip().partition(".")[0])


def _tensors(side: str, cells: dict[str, str]) -> tuple[Declared, ...]:
    count = _integer(cells[f"{side}Num"], f"{side}Num")
    columns = []
    for column in (f"{side}DType", f"{side}Shape", f"{side}Format"):
        entries = [entry.strip().lower() for entry in cells[column].split(";")][:count]
        if len(entries) < count or not all(entries):
            raise _Damage(f"{side}Num is {count}, but {column} has {sum(map(bool, entries))} entries")
        columns.append(entries)
    return tuple(
        Declared(torch_dtype_name(dtype), tuple(_integer(size, f"{side}Shape") for size in shape.split(",")), layout)
        for dtype, shape, layout in zip(*columns, strict=True)
    )


def _with_data(tensors: tuple[Declared, ...], cells: dict[str, str]) -> tuple[Declared, ...]:
    """Adds to each input the kind of data, range and file that the row gives for it."""
    fills, ranges, files = (
        [entry.strip() for entry in cells[column].split(";")] + [""] * len(tensors)
        for column in ("DataGenType", "DataGenRange", "InTensorFile")
    )
    filled = []
    for tensor, fill, bounds, file in zip(tensors, fills, ranges, files, strict=False):
        fill = fill.lower() or tensor.fill
        if fill not in FILLS:
            raise _Damage(f"DataGenType holds '{fill}' in the place of one of {', '.join(FILLS)}")
        try:
            low, high = map(float, bounds.split(",")) if bounds else tensor.bounds
        except ValueError as error:
            raise _Damage(f"DataGenRange holds '{bounds}' in the place of low,high") from error
        filled.append(Declared(tensor.dtype, tensor.shape, tensor.format, fill, (low, high), file))
    return tuple(filled)


def _from_folder(new: Path, old: Path, file: str) -> str:
    return file if not file or Path(file).is_absolute() else os.path.relpath(old / file, new)


def _quoted(cell: str) -> str:
    # ATB's files leave the quotes of OpParam bare, which CSV allows inside a cell.
    return '"' + cell.replace('"', '""') + '"' if "|" in cell or cell.startswith('"') else cell
