from pathlib import Path

import click

from goldenstore.bundle.listing import selected
from goldenstore.cli import options
from goldenstore.cli.outcome import conclude, prepare_outputs
from goldenstore.sharing.opening import open_anywhere


@click.command("judge")
@click.argument("path", metavar="BUNDLE")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@options.patterns
@options.standards
@options.rtol
@options.atol
@options.widen
@options.strict
@options.report_files
def command(
    path: str,
    folder: Path,
    patterns: tuple[str, ...],
    standards: tuple[str, ...],
    rtol: float | None,
    atol: float | None,
    widen: Path | None,
    strict: bool,
    files: dict[str, Path],
) -> None:
    """Judge the outputs that another program wrote into an exported folder, as actual.0, ..."""
    prepare_outputs(files.values(), [path, *filter(None, [widen])])
    judging = options.judging(standards, rtol, atol, widen)
    with open_anywhere(path) as bundle:
        cases = list(selected(bundle, patterns))
        from goldenstore.exchange.judging import judge_folder

        report = judge_folder(bundle, cases, folder, judging)
    conclude(report, files, strict)
