"""How a command ends: it writes its report files, prints a summary and chooses the exit status."""

import itertools
import json
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import click
import msgspec
from msgspec.structs import replace

from goldenstore.cli import INTERRUPTED_STATUS, Refusal
from goldenstore.errors import UsageError
from goldenstore.files.atomic import is_stream, real_path, replacing
from goldenstore.files.sizes import format_size
from goldenstore.model.result import Report, why_no_verdict
from goldenstore.reports.files import write_report
from goldenstore.reports.json_report import dump_json
from goldenstore.reports.run_summary import non_finite_failure
from goldenstore.reports.terminal import print_report

STDOUT = Path("-")


def prepare_outputs(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Makes the outputs' folders, and refuses an output that is also an input or another output, even with --force."""
    taken = {real_path(Path(name)) for name in inputs if name}
    for path in outputs:
        if path and path != STDOUT and not is_stream(path):
            if real_path(path) in taken:
                raise UsageError(f"{path} is also another file of this command; give it its own name")
            taken.add(real_path(path))
            real_path(path).parent.mkdir(parents=True, exist_ok=True)


def save_json(content: object, path: Path) -> None:
    """Writes JSON other than a report, such as the listing of `ls`, to a file or to standard output."""
    text = msgspec.json.format(msgspec.json.encode(content), indent=1) + b"\n"
    if path == STDOUT:
        click.echo(text, nl=False)
        return
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(text)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from error


def wrote(bundle: Path) -> str:
    """The start of the sentence that announces a new bundle, with its size."""
    return f"Wrote {bundle} ({format_size(bundle.stat().st_size)})"


def recording_outcome(report: Report, bundle: Path) -> str:
    """The last line of a recording's summary, which says whether the bundle was written."""
    return f"{wrote(bundle)}." if "recorded" in report.summary else f"{bundle} was not written."


def tell(report: Report, files: Mapping[str, Path | None], last_word: str = "", stderr: bool = False) -> None:
    """Writes the report files and prints the summary.

    Args:
        report: What became of each case.
        files: A path, or None, for each format of report, such as `json`.
        last_word: A line to end the summary with.
        stderr: Prints the summary to standard error. That also happens when the JSON goes to standard output.
    """
    report = _encodable(replace(report, written_by=report.written_by or report.command))
    to_stdout = files.get("json") == STDOUT
    unwritten = []
    for file_format, path in files.items():
        if path and path != STDOUT:
            try:
                write_report(report, file_format, path)
            except OSError as error:
                unwritten.append(f"cannot write {path}: {error.strerror}")
    if to_stdout:
        dump_json(report, sys.stdout.buffer)
        sys.stdout.flush()
    print_report(report, stderr=stderr or to_stdout, last_word=last_word)
    if unwritten:
        raise Refusal("; ".join(unwritten))


def conclude(report: Report, files: Mapping[str, Path | None], strict: bool = False, last_word: str = "") -> None:
    """Does what `tell` does, and then exits with status 1 for a failure, 2 for no verdict or 130 if interrupted."""
    tell(report, files, last_word)
    if report.stopped_by == "interrupted":
        raise click.exceptions.Exit(INTERRUPTED_STATUS)
    if reason := why_no_verdict(report):
        raise Refusal(reason)
    if report.bad(strict) or non_finite_failure(report):
        raise click.exceptions.Exit(1)


def _encodable(report: Report) -> Report:
    """Replaces the characters that UTF-8 cannot hold, so that the report can be written.

    Python reads a file name that is in another encoding as lone surrogates, and an error's message may repeat it.
    """
    try:
        for part in itertools.chain([replace(report, cases=[])], report.cases):
            msgspec.json.encode(part)
    except UnicodeEncodeError:
        whole = msgspec.to_builtins(replace(report, cases=list(report.cases)))
        text = json.dumps(whole, ensure_ascii=False).encode(errors="replace")
        return msgspec.convert(json.loads(text), Report)
    return report
