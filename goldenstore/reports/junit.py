"""Writes a report as JUnit XML that both Jenkins and GitLab read, with one test suite for each operator."""

from collections import defaultdict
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


def write_junit(report: Report, path: Path) -> None:
    by_op: dict[str, list[Result]] = defaultdict(list)
    for result in report.cases:
        by_op[result.op].append(result)
    if not report.complete:  # An extra failing test stops an interrupted run from showing as a success.
        by_op["golden"].append(Result("the run is complete", "golden", "error", report.stopped_by))
    if failure := non_finite_failure(report):
        by_op["golden"].append(Result("the run stays finite", "golden", "failed", failure))
    everything = [result for results in by_op.values() for result in results]
    totals = _counts(everything)
    del totals["skipped"]  # Jenkins's schema has no such attribute on the root.
    root = ElementTree.Element("testsuites", {"name": f"golden {report.command}", **totals})
    for op, results in by_op.items():
        suite = ElementTree.SubElement(root, "testsuite", {"name": printable(op), **_counts(results)})
        properties = ElementTree.SubElement(suite, "properties")
        for name, value in report.environment.items():
            ElementTree.SubElement(properties, "property", name=printable(name), value=printable(value))
        for result in results:
            _add_case(suite, result)
    ElementTree.indent(root)
    with path.open("wb") as file:
        file.write(b"<?xml version='1.0' encoding='utf-8'?>\n")
        if report.written_by:
            file.write(f"<!-- written by golden {report.written_by} -->\n".encode())
        ElementTree.ElementTree(root).write(file, encoding="utf-8")


def _counts(results: list[Result]) -> dict[str, str]:
    kinds = [_ELEMENTS.get(result.status) for result in results]
    return {
        "tests": str(len(results)),
        "failures": str(kinds.count("failure")),
        "errors": str(kinds.count("error")),
        "skipped": str(kinds.count("skipped")),
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _add_case(suite: ElementTree.Element, result: Result) -> None:
    names = {"classname": printable(result.op), "name": printable(result.id), "time": f"{result.seconds:.3f}"}
    case = ElementTree.SubElement(suite, "testcase", names)
    if result.status in _ELEMENTS:
        # JUnit has no element for an inconclusive case, so its message tells it from a skip.
        message = "inconclusive: " * (result.status == "inconclusive") + printable(result.reason)
        outcome = ElementTree.SubElement(case, _ELEMENTS[result.status], message=message)
        if outcome.tag != "skipped":
            outcome.set("type", result.status)
        lines = [result.reason, *([f"rerun: {result.rerun}"] if result.rerun else []), *result.traceback.splitlines()]
        outcome.text = "\n".join(map(printable, lines))
