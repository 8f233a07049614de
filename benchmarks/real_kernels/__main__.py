"""The command line of the benchmark: `python -m benchmarks.real_kernels --help`."""

import csv
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from benchmarks.real_kernels.running import Workspace
from benchmarks.real_kernels.scoring import Score, score_fix
from goldenstore.errors import GoldenError
from goldenstore.model.result import BAD_STATUSES, Result

HERE = Path(__file__).parent
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _print_results(title: str, results: Sequence[Result], most: int) -> None:
    counts = ", ".join(f"{count} {status}" for status, count in Counter(r.status for r in results).most_common())
    print(f"{title}: {counts}, in {sum(result.seconds for result in results):.0f} s of CPU", flush=True)
    for result in [result for result in results if result.status in BAD_STATUSES][:most]:
        print(f"  {_describe(result)}", flush=True)


def _describe(result: Result) -> str:
    where = f" at {result.notes['raised_at']}" if "raised_at" in result.notes else ""
    return f"{result.status} {result.id} {', '.join(result.inputs)}: {result.short_reason()[:200]}{where}"


def _print_score(title: str, score: Score, most: int) -> None:
    print(f"{title}: " + (f"caught, {_describe(score.witness)}" if score.witness else "missed"))
    if score.errors_before:
        _print_results("  raised only before the fix", score.errors_before, 1)
    _print_results("  after the fix", score.after, most)


@click.group()
@click.option(
    "--work", type=click.Path(path_type=Path), default="build/real_kernels", help="Keeps bundles and results."
)
@click.option("--case-seconds", default=1.0, help="Skips a case that needs more CPU time than this.")
@click.option("--small-only", is_flag=True, help="Records only the cases of up to 32 KiB.")
@click.pass_context
def main(context: click.Context, work: Path, case_seconds: float, small_only: bool) -> None:
    """Runs suites against real Triton kernels. A TREE is a checkout of a library, or a release unpacked in a folder."""
    context.obj = Workspace(work, case_seconds, small_only)


@main.command()
@click.argument("tree", type=FOLDER)
@click.argument("suites", type=FILE, nargs=-1, required=True)
@click.option("-k", "text", default="", help="Runs only the cases whose id contains this text.")
@click.option("--record-again", is_flag=True, help="Use it after a change to a reference or to golden.")
@click.option("--run-again", is_flag=True, help="Forgets earlier results. Use it after a change to an adapter.")
@click.option("--show", default=12, help="How many bad cases to list for each suite.")
@click.pass_obj
def check(
    workspace: Workspace, tree: Path, suites: Sequence[Path], text: str, record_again: bool, run_again: bool, show: int
) -> None:
    """Runs SUITES against the library in TREE, and exits with 1 if a case is bad."""
    all_well = True
    for suite in suites:
        if run_again:
            workspace.journal_of(suite, tree).unlink(missing_ok=True)
        try:
            workspace.bundle_of(suite, record_again)
            results = list(workspace.replay(suite, tree, lambda entry: text in entry.id))
        except GoldenError as error:
            print(f"{suite.stem}: {error}", flush=True)
            results = []
        else:
            _print_results(suite.stem, results, show)
        all_well &= bool(results) and not any(result.status in BAD_STATUSES for result in results)
    sys.exit(0 if all_well else 1)


@main.command()
@click.argument("trees", type=FOLDER)
@click.argument("commits", nargs=-1)
@click.option("--table", type=FILE, default=HERE / "fixes.csv", help="The list of fixes.")
@click.option("--suites", type=FOLDER, default=HERE / "suites", help="The folder of the suites that it names.")
@click.option("--record-again", is_flag=True, help="Use it after a change to a reference or to golden.")
@click.option("--show", default=4, help="How many of the cases that are bad after each fix to list.")
@click.pass_obj
def fixes(
    workspace: Workspace, trees: Path, commits: Sequence[str], table: Path, suites: Path, record_again: bool, show: int
) -> None:
    """Scores every fix, or those with these COMMITS. TREES has a TREE at LIBRARY/COMMIT for each fix and its parent."""
    with table.open(newline="") as lines:
        rows = [row for row in csv.DictReader(lines) if not commits or row["commit"] in commits]
    if unknown := set(commits) - {row["commit"] for row in rows}:
        raise click.UsageError(f"{table} has no fix {', '.join(sorted(unknown))}")
    caught, recorded = 0, set()
    for row in rows:
        suite, library = suites / f"{row['suite']}.yaml", trees / row["library"]
        title = f"{row['library']} {row['commit']} {row['suite']}"
        try:
            workspace.bundle_of(suite, record_again and suite not in recorded)
            recorded.add(suite)
            score = score_fix(workspace, suite, library / row["parent"], library / row["commit"])
        except GoldenError as error:
            print(f"{title}: not run: {error}", flush=True)
            continue
        caught += score.witness is not None
        _print_score(title, score, show)
    print(f"caught {caught} of {len(rows)}")


if __name__ == "__main__":
    main()
