"""`golden judge` judges the outputs that another program wrote beside exported cases."""

from pathlib import Path

import click

from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.cli.replay_options import judging_options
from goldenstore.remote.opening import open_anywhere
from goldenstore.verdict.judging import Judging


@click.command("judge")
@click.argument("path", metavar="BUNDLE")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@options.patterns
@judging_options
@options.strict
@options.report_files
def command(
    path: str, folder: Path, patterns: tuple[str, ...], judging: Judging, strict: bool, files: dict[str, Path]
) -> None:
    """Judge the outputs that another program wrote.

    FOLDER comes from `golden export`, with actual.0, ... written beside each expected.0, ...
    """
    prepare_outputs(files.values(), [path, judging.widen])
    with open_anywhere(path) as bundle:
        cases = list(selected(bundle, patterns))
        from goldenstore.export.judging import judge_folder

        report = judge_folder(bundle, cases, folder, judging, chosen=bool(patterns))
    conclude(report, files, strict)
