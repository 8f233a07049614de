"""How bundles stand up to flipped bits, cuts and kills.

python -m benchmarks.damage flips --flips 10000 --cuts 1000
python -m benchmarks.damage kills --kills 100
"""

import faulthandler
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from goldenstore.recorders.pipeline.journal import Journal
from tests.goldenstore.bundle.damage import damaged_reads

SUITE = """
op: torch.add
cases:
  - name: add
    matrix: {dtype: [int8, float16, float32], size: %s}
    args: [{shape: [$size], dtype: $dtype, uniform: [1, 9]}, {shape: [$size], dtype: $dtype, uniform: [1, 9]}]
"""


def record_command(folder: Path, sizes: list[int]) -> list[str]:
    (folder / "s.yaml").write_text(SUITE % sizes)
    return [sys.executable, "-m", "goldenstore", "record", str(folder / "s.yaml"), "-o", str(folder / "b.h5")]


@click.group()
def main() -> None:
    pass


@main.command()
@click.option("--flips", default=10_000)
@click.option("--cuts", default=1000)
def flips(flips: int, cuts: int) -> None:
    """The bundle is small, so that many flips land in its structure. A crash or a hang ends the run."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(record_command(Path(folder), [1, 40, 300]), check=True, capture_output=True)
        whole = Path(folder, "b.h5").read_bytes()
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    outcomes: Counter[str] = Counter()
    faulthandler.dump_traceback_later(20, exit=True)
    for kind, outcome in damaged_reads(whole, flips, cuts):
        faulthandler.dump_traceback_later(20, exit=True)
        outcomes[f"{kind}: {outcome}"] += 1
    print(f"{len(whole):,} bytes", dict(sorted(outcomes.items())))
    sys.exit(any("WRONG" in outcome for outcome in outcomes))


@main.command()
@click.option("--kills", default=100)
def kills(kills: int) -> None:
    """Kills `record --resume` again and again. Whenever a run gets to its end, the next starts from nothing."""
    generator = random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command, target = [*record_command(folder, list(range(20_000, 20_040))), "--fresh", "--resume"], folder / "b.h5"
        subprocess.run(command, check=True, capture_output=True)
        expected, moments, finished = target.read_bytes(), Counter[str](), set[str]()
        killed = compared = 0
        while killed < kills or finished:
            inode = target.stat().st_ino
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
                if killed < kills:
                    _wait_for_a_moment(process, folder / "b.h5.partial", generator)
                    process.kill()
            time.sleep(0.3)  # The worker notices.
            assert target.read_bytes() == expected, "the bundle differs from an uninterrupted one"
            killed += process.returncode < 0
            if target.stat().st_ino != inode:
                compared, finished = compared + 1, set()
                shutil.rmtree(folder / "b.h5.partial", ignore_errors=True)
                continue
            assembling = any(folder.glob("b.h5.partial/.golden-*"))
            now = set(Journal(target, resume=True).finished_plans())
            assert finished <= now, "a finished case was lost"
            moments["writing the bundle" if assembling else "recording" if now > finished else "starting"] += 1
            finished = now
    print(f"{killed} kills {dict(moments)}; no finished case lost; {compared} resumed bundles equal byte for byte")


def _wait_for_a_moment(process: "subprocess.Popen[bytes]", journal: Path, generator: random.Random) -> None:
    """Start-up takes most of a run's time, so most kills wait for the work to begin."""
    before = set(journal.glob("*"))
    if generator.random() < 0.9:
        while process.poll() is None and not set(journal.glob("*")) - before:
            time.sleep(0.002)
    time.sleep(generator.random() * generator.choice([0.02, 0.5]))


if __name__ == "__main__":
    main()
