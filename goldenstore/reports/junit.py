"""Writes a report as JUnit XML that both Jenkins and GitLab read, with one test suite for each operator."""

import html
import itertools
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from goldenstore.model.result import Report, Result
from goldenstore.reports.run_summary import non_finite_failure
from goldenstore.reports.text import printable

_ELEMENTS = {
    "failed": "failure", "flaky": "failure", "invalid": "failure",
    "error": "error", "crashed": "error",
    "skipped": "skipped", "inconclusive": "skipped", "waived": "skipped", "unsupported": "skipped",
}  # fmt: skip


@dataclass
class _Suite:
    """The totals of some cases, and where their XML lies in the spool."""

    kinds: Counter[str | None] = field(default_factory=Counter)
    seconds: float = 0.0
    starts: "array[int]" = field(default_factory=lambda: array("Q"))
    lengths: "array[int]" = field(default_factory=lambda: array("I"))


def write_junit(report: Report, path: Path) -> None:
    """There may be millions of cases, and a suite's totals come before them, so they wait in a temporary file."""
    # An extra failing test stops an interrupted run from showing as a success.
    whole_run = [] if report.complete else [Result("the run is complete", "golden", "error", report.stopped_by)]
    if failure := non_finite_failure(report):
        whole_run.append(Result("the run stays finite", "golden", "failed", failure))
    suites: dict[str, _Suite] = defaultdict(_Suite)
    properties = ElementTree.Element("properties")
    for name, value in report.environment.items():
        ElementTree.SubElement(properties, "property", name=printable(name), value=printable(value))
    with tempfile.TemporaryFile() as spool, path.open("wb") as file:
        for result in itertools.chain(report.cases, whole_run):
            suite = suites[result.op]
            suite.kinds[_ELEMENTS.get(result.status)] += 1
            suite.seconds += result.seconds
            suite.starts.append(spool.tell())
            suite.lengths.append(spool.write(_indented(_case(result))))
        file.write(b"<?xml version='1.0' encoding='utf-8'?>\n")
        if report.written_by:
            file.write(f"<!-- written by golden {report.written_by} -->\n".encode())
        totals = _counts(suites.values())
        del totals["skipped"]  # Jenkins's schema has no such attribute on the root.
        file.write(_start_tag("testsuites", f"golden {report.command}", totals))
        for op, suite in suites.items():
            file.write(b"  " + _start_tag("testsuite", op, _counts([suite])) + _indented(properties))
            for start, length in zip(suite.starts, suite.lengths, strict=True):
                spool.seek(start)
                file.write(spool.read(length))
            file.write(b"  </testsuite>\n")
        file.write(b"</testsuites>\n")


def _start_tag(tag: str, name: str, counts: dict[str, str]) -> bytes:
    attributes = "".join(f' {key}="{html.escape(text)}"' for key, text in {"name": printable(name), **counts}.items())
    return f"<{tag}{attributes}>\n".encode()


def _indented(element: ElementTree.Element) -> bytes:
    """The lines of an element that belongs in a suite."""
    ElementTree.indent(element, level=2)
    return f"    {ElementTree.tostring(element, 'unicode')}\n".encode()


def _counts(suites: Collection[_Suite]) -> dict[str, str]:
    kinds = sum((suite.kinds for suite in suites), Counter[str | None]())
    return {
        "tests": str(kinds.total()),
        "failures": str(kinds["failure"]),
        "errors": str(kinds["error"]),
        "skipped": str(kinds["skipped"]),
        "time": f"{sum(suite.seconds for suite in suites):.3f}",
    }


def _case(result: Result) -> ElementTree.Element:
    names = {"classname": printable(result.op), "name": printable(result.id), "time": f"{result.seconds:.3f}"}
    case = ElementTree.Element("testcase", names)
    if result.status in _ELEMENTS:
        # JUnit has no element for an inconclusive case, so its message tells it from a skip.
        message = "inconclusive: " * (result.status == "inconclusive") + printable(result.reason)
        outcome = ElementTree.SubElement(case, _ELEMENTS[result.status], message=message)
        if outcome.tag != "skipped":
            outcome.set("type", result.status)
        lines = [result.reason, *([f"rerun: {result.rerun}"] if result.rerun else []), *result.traceback.splitlines()]
        outcome.text = "\n".join(map(printable, lines))
    return case
