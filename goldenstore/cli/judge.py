"""`golden judge` judges outputs that were made elsewhere: kept in a bundle or a dump, or written into a folder."""

import tempfile
from pathlib import Path

import click
from msgspec.structs import replace

from goldenstore.bundle import Bundle
from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.cli.replay_options import judging_options
from goldenstore.errors import UsageError
from goldenstore.model.result import Report
from goldenstore.remote.opening import open_anywhere
from goldenstore.reports.live import live_progress
from goldenstore.verdict.judging import Judging


@click.command("judge")
@click.argument("path", metavar="BUNDLE")
@click.argument("folder", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@options.patterns
@judging_options
@options.strict
@options.report_files
def command(
    path: str, folder: Path | None, patterns: tuple[str, ...], judging: Judging, strict: bool, files: dict[str, Path]
) -> None:
    """Judge the outputs that a run or another program gave.

    Without FOLDER, they are those that BUNDLE keeps, as after `golden capture --outputs`. An msprobe dump may stand
    in its place. FOLDER comes from `golden export`, with actual.0, ... written beside each expected.0, ...
    """
    prepare_outputs(files.values(), [path, judging.widen])
    if folder is None and (Path(path).is_dir() or Path(path).name == "dump.json"):
        report = _judge_dump(path, patterns, judging)
    else:
        with open_anywhere(path) as bundle:
            report = _judge(bundle, folder, patterns, judging)
    conclude(report, files, strict)


def _judge(bundle: Bundle, folder: Path | None, patterns: tuple[str, ...], judging: Judging) -> Report:
    cases = list(selected(bundle, patterns))
    from goldenstore.export.judging import judge_folder
    from goldenstore.export.kept_judging import judge_bundle

    if folder:
        return judge_folder(bundle, cases, folder, judging, chosen=bool(patterns))
    with live_progress("judging") as progress:
        return judge_bundle(bundle, cases, judging, progress)


def _judge_dump(dump: str, patterns: tuple[str, ...], judging: Judging) -> Report:
    """Records an msprobe dump into a temporary bundle and judges that. Calls that cannot be recorded are listed too."""
    from goldenstore.recorders.pipeline.options import RecordOptions
    from goldenstore.recorders.pipeline.recording import record_plans
    from goldenstore.recorders.sources.msprobe import dump_plans

    asked = RecordOptions(patterns=patterns)
    with tempfile.TemporaryDirectory(prefix="golden-") as scratch:
        target = Path(scratch, "dump.h5")
        with live_progress("recording") as progress:
            recorded = record_plans(list(dump_plans(dump, asked.source)), [dump], target, asked, progress)
        if not target.exists():
            raise UsageError(f"no call in {dump} can be judged; for the first, {recorded.cases[0].reason}")
        with Bundle(dump, target.open("rb")) as bundle:
            report = _judge(bundle, None, (), judging)
    judged = {result.id: result for result in report.cases}
    cases = [judged.get(result.id, result) for result in recorded.cases]
    return replace(report, cases=cases, seconds=round(recorded.seconds + report.seconds, 3))
