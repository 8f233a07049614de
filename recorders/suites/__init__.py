"""YAML suites as a source of cases. Reading one needs no torch; building its cases, in a worker, does."""

import functools
from collections.abc import Iterator
from pathlib import Path

import xxhash

from goldenstore.recorders.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.suites.grammar import CaseSpec, read_suite
from goldenstore.result import Result


def suite_plans(source: str, options: SourceOptions) -> Iterator[Plan]:
    verified = set()
    reference_code = functools.cache(_reference_code)
    for spec in read_suite(Path(source), options.file_id(Path(source))):
        operator = (spec.op, spec.reference, spec.form == "inplace")
        code = reference_code(spec.reference) if spec.reference else "built-in"
        yield Plan(
            spec.id,
            spec.op,
            functools.partial(_build, spec, options.seed),
            recipe=f"{spec!r} {code}" if code else "",
            input_bytes=spec.input_bytes,
            expands=spec.edges,
            verify=None if operator in verified else functools.partial(_verify, spec),
            portable=True,
            code=(spec.reference or "").rpartition(":")[0],
        )
        verified.add(operator)


def _reference_code(reference: str) -> str:
    """A hash of the reference's file and of the neighbours that it could import. Nothing for an installed module."""
    file = Path(reference.rpartition(":")[0])
    if not file.is_file():
        return ""
    return xxhash.xxh3_128_hexdigest(b"".join(path.read_bytes() for path in sorted(file.parent.glob("*.py"))))


def _build(spec: CaseSpec, seed: int) -> list[Draft | Result]:
    from goldenstore.recorders.suites.drafting import Misfit, draft_case

    try:
        return [draft_case(spec, seed)]
    except Misfit as misfit:
        return [Result(spec.id, spec.op, "error", str(misfit))]


def _verify(spec: CaseSpec) -> None:
    from goldenstore.recorders.suites.drafting import verify_operator

    verify_operator(spec)
