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
    groups = [{**group.fields(), "cases": group.positions} for group in group_failures(report)]
    data = {
        **msgspec.structs.asdict(report),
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
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    before, after = (
        Template(part).substitute(style=style, script=script, script_hash=script_hash) for part in page.split("$data")
    )
    del data["cases"]  # They are written one at a time, because there may be millions.
    with path.open("wb") as file:
        file.write(before.encode() + _json(data).removesuffix(b"}") + b',"cases":[')
        for number, result in enumerate(report.cases):
            file.write(b"," * (number > 0) + _json(_case(result)))
        file.write(b"]}" + after.encode())


def _json(data: object) -> bytes:
    # Escaping every "<" stops text in the data from closing its script element.
    return msgspec.json.encode(data).replace(b"<", b"\\u003c")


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
