"""Tells `golden check` how to check an ATB case file: each row against its operation's rules, with nothing run."""

import functools
from pathlib import Path

from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import RuleCheck, SourceOptions
from goldenstore.recorders.references.atb.checking import check_row
from goldenstore.recorders.references.atb.rules.row import Row
from goldenstore.recorders.sources.atb.casefile import case_id, read_case_file
from goldenstore.recorders.sources.atb.tensorfile import with_file_headers


def case_file_checks(path: str, options: SourceOptions) -> list[RuleCheck]:
    """One check for each row of the CSV file at `path`."""
    named = ((case_id(row, options.folder), row) for row in read_case_file(Path(path), options.folder))
    return [RuleCheck(name, functools.partial(_checked, name, row, options.soc)) for name, row in named]


def _checked(name: str, row: Row, soc: str | None) -> tuple[Result, Row]:
    verdict = check_row(with_file_headers(row), soc)
    notes = {"place": row.place, "soc": row.soc(soc)}
    return Result(name, f"atb.{row.op}", verdict.status, verdict.reason, notes=notes), verdict.row
