import tempfile
from pathlib import Path

import click

from benchmarks.speed import judging, recording, replaying, scaling, storage

GROUPS = {
    group.__name__: group
    for group in (
        *(replaying.seeds, replaying.host, replaying.many, replaying.start, replaying.busy),
        *(judging.calibrated, judging.bit_equal),
        *(recording.assertion, recording.recording, recording.few, recording.convolution),
        *(storage.size, storage.outputs, storage.large, storage.small, storage.opening),
        *(scaling.jobs, scaling.cases, scaling.reports, scaling.gigabytes, scaling.huge),
    )
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(GROUPS)))
def main(names: tuple[str, ...]) -> None:
    """Prints the rows of the named groups, or of all. Needs 12 GiB in the temporary folder, and a quiet machine."""
    print("| What | Measured | Target | Met |\n|---|---|---|---|")
    for name in names or GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            for what, figure, target, met in GROUPS[name](Path(folder)):
                print(f"| {what} | {figure} | {target} | {'' if met is None else 'yes' if met else 'no'} |", flush=True)


main()
