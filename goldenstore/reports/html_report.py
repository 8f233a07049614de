"""Writes a report as one HTML page that works offline.

The page carries the results as JSON, and page/report.js draws only those that are in view.
"""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from string import Template

import msgspec

from goldenstore.model.result import BAD_STATUSES, PASSING_STATUSES, Report, Result
from goldenstore.reports.grouping import group_failures
from goldenstore.reports.run_summary import coverage_warning, firsts, non_finite_failure, place_words
from goldenstore.reports.traits import dtype_of


def write_html(report: Report, path: Path) -> None:
    # Results are looked up by `id()` below, so they must all stay in memory.
    report = msgspec.structs.replace(report, cases=list(report.cases))
    positions = {id(result): position for position, result in enumerate(report.cases)}
    groups = [
        {**group.fields(), "cases": [positions[id(result)] for result in group.cases]}
        for group in group_failures(report)
    ]
    data = {
        **msgspec.structs.asdict(report),
        "cases": [_case(result) for result in report.cases],
        "coverage": coverage_warning(report),  # The report's own `coverage` may list millions of ids.
        "firsts": [
            {"title": title, "place": place_words(result), "words": words, "id": result.id, "module": result.module}
            for title, result, words in firsts(report)
        ],
        "not_finite": bool(non_finite_failure(report)),
        "groups": groups,
        "skips": list(report.skips.items()),
        "bad": sorted(BAD_STATUSES),
    }
    page, style, *scripts = (
        (files(__package__) / "page" / name).read_text(encoding="utf-8")
        for name in ("report.html", "report.css", "run.js", "report.js")
    )
    script = "".join(scripts)
    text = Template(page).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Escaping every "<" stops text in the data from closing its script element.
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),
    )
    path.write_bytes(text.encode())


def _case(result: Result) -> dict[str, object]:
    """The fields of one result that the page uses."""
    fields: dict[str, object] = msgspec.to_builtins(result)
    for unshown in ("digest", "input_tensors", "raised", "waiver"):
        fields.pop(unshown, None)
    shares = [finding.used for finding in result.outputs if finding.used is not None]
    if detects := [(finding.name, finding.detects) for finding in result.outputs if finding.detects is not None]:
        fields |= {"detects": detects, "weakest": result.weakest_detects()}
    # Most cases pass, and the page shows only how much of the budget they used, and what they could have detected.
    if result.status in PASSING_STATUSES:
        fields.pop("outputs", None)
        fields.pop("bundle", None)
    return fields | {"dtype": dtype_of(result), "used": float(f"{max(shares):.3g}") if shares else None}
