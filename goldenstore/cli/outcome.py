"""How a command that made a report ends: the files, the summary and the exit status."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import click
import msgspec

from goldenstore.cli import INTERRUPTED_STATUS, Refusal
from goldenstore.errors import UsageError
from goldenstore.reports.files import write_report
from goldenstore.reports.json_report import encode_report
from goldenstore.reports.terminal import print_report
from goldenstore.result import Report, why_no_verdict

STDOUT = Path("-")


def prepare_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Fails before the work rather than after it, and never lets a report overwrite an input."""
    taken = {Path(name).resolve() for name in inputs}
    for path in outputs:
        if path and path != STDOUT:
            if path.resolve() in taken:
                raise UsageError(f"{path} is also another file of this command; give the report its own name")
            taken.add(path.resolve())
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists() and not os.access(path.parent, os.W_OK):
                raise UsageError(f"cannot write {path}: the folder is read-only; choose another")


def conclude(report: Report, files: Mapping[str, Path | None], strict: bool = False, last_word: str = "") -> None:
    """`files` has a path for each format of report that was asked for."""
    report = _encodable(report)
    to_stdout = files.get("json") == STDOUT
    unwritten = []
    for file_format, path in files.items():
        if path and not (to_stdout and file_format == "json"):
            try:
                write_report(report, file_format, path)
            except OSError as error:
                unwritten.append(f"cannot write {path}: {error.strerror}")
    if to_stdout:
        click.echo(encode_report(report))
    print_report(report, stderr=to_stdout, last_word=last_word)

    if unwritten:
        raise Refusal("; ".join(unwritten))
    if report.stopped_by == "interrupted":
        raise click.exceptions.Exit(INTERRUPTED_STATUS)
    if reason := why_no_verdict(report):
        raise Refusal(reason)
    if report.bad(strict):
        raise click.exceptions.Exit(1)


def _encodable(report: Report) -> Report:
    """A file name in another encoding reaches Python, and so an error's message, as text that UTF-8 cannot hold."""
    try:
        msgspec.json.encode(report)
    except UnicodeEncodeError:
        text = json.dumps(msgspec.to_builtins(report), ensure_ascii=False).encode(errors="replace")
        return msgspec.convert(json.loads(text), Report)
    return report
