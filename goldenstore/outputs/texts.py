"""Works out which command wrote an existing report, and so which commands may replace it.

Each `*_origin` function takes the file's path and returns those commands, with the likeliest writer first. It returns
none for a file of another kind. Reports name their writer in `written_by`. Those of golden 1.0.0 do not, so their
writer is inferred from their other content.
"""

import contextlib
import mmap
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from goldenstore.outputs.case_files import case_file_origin

_HEAD_BYTES = 1 << 20
_CSV_REPORT_COLUMNS = ["id", "op", "status", "reason", "inputs", "tags", "output", "mismatches", "elements", "used"]


class _Case(msgspec.Struct, gc=False):
    status: str


class _Report(msgspec.Struct):
    command: str
    cases: list[_Case]
    environment: dict[str, str]
    complete: bool
    stopped_by: str = ""
    device_busy: float | None = None
    written_by: str = ""


def _shape(**fields: Any) -> type[msgspec.Struct]:
    """A type that matches any JSON object that has at least these fields."""
    return msgspec.defstruct("Shape", list(fields.items()))


def _list_of(**fields: Any) -> Any:
    return list[_shape(**fields)]  # type: ignore[misc]


_OTHER_JSON = {
    "ls": _shape(cases=_list_of(id=str, digest=str), manifest=_shape(format_version=int)),
    "diff": _shape(changes=_list_of(kind=str, id=str), summary=dict[str, int], environment=dict),
    "ops": _shape(operators=_list_of(op=str, refuses=list, suites=dict)),
    "doctor": _shape(checks=_list_of(part=str, status=str, detail=str)),
}


def json_origin(path: Path) -> list[str]:
    """The commands that may replace the JSON file at `path`: a report, or the `--json` of another command."""
    with _mapped(path) as content:
        report = _decoded(content, _Report)
        if report is None:
            return [command for command, shape in _OTHER_JSON.items() if _decoded(content, shape) is not None]
    if report.written_by:
        return [report.written_by]
    if report.stopped_by.startswith("part of it was cut short"):
        return ["report"]
    # A replay that ran any case measured how busy the device was, and `golden report` left that figure out.
    seems_joined = report.command == "replay" and report.device_busy is None and report.complete and report.cases
    return ["report", "replay"] if seems_joined else [report.command]


def html_origin(path: Path) -> list[str]:
    """The commands that may replace the HTML report at `path`."""
    with _mapped(path) as content:
        if content.find(b"<title>golden report</title>", 0, 4096) < 0:
            return []
        # Within the page's data, a quotation mark of the user's text has a backslash before it.
        if named := re.search(rb'[,{]"written_by":"(\w+)"', content):
            return [named[1].decode()]
        command = re.search(rb'[,{]"command":"(\w+)"', content)
        return [command[1].decode(), "report"] if command else []


def junit_origin(path: Path) -> list[str]:
    """The commands that may replace the JUnit XML report at `path`."""
    head = _head(path)
    root = re.match(r'<\?xml [^>]*>\s*(?:<!-- written by golden (\w+) -->\s*)?<testsuites name="golden (\w+)"', head)
    if root is None:
        return []
    return [root[1]] if root[1] else [root[2], "report"]


def csv_origin(path: Path) -> list[str]:
    """The commands that may replace the CSV report or ATB case file at `path`."""
    head = _head(path)
    if not head.startswith(",".join(f'"{column}"' for column in _CSV_REPORT_COLUMNS)):
        return case_file_origin(path)
    header = head.partition("\n")[0]
    named = re.search(r',"(\w+)"\r\n', head[len(header) :]) if header.endswith(',"written_by"\r') else None
    return [named[1]] if named else ["replay", "judge", "report"]


def _head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES).decode("utf-8-sig", errors="replace")


@contextlib.contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    """Maps the file instead of reading it, since it may be anything, even a model's weights."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        yield content


def _decoded(content: Any, shape: type[msgspec.Struct]) -> Any:
    try:
        return msgspec.json.decode(content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
