"""Measures what recording costs: its time and size for SmolLM2, and its memory for models of two depths.

python -m benchmarks.model_faults.cost time [--tokens N] [--keep DIR]
python -m benchmarks.model_faults.cost memory [--depths 2,8] [--training]

`time` needs transformers, and exits with 1 on a missed target.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

from goldenstore.modules.blocks import capture_modules, replay_modules

WIDTH, TOKENS = 128, 1024


def measure_time(tokens, folder):
    from benchmarks.model_faults.subjects import smollm

    _, program = smollm(tokens)
    bundle, processor = folder / f"smollm2-{tokens}.h5", time.process_time()
    with capture_modules(bundle) as report:
        program()
    size = bundle.stat().st_size / 2**20
    print(
        f"{tokens} tokens, {len(report.cases)} cases, {torch.get_num_threads()} threads: {report.seconds:.0f} s, "
        f"{time.process_time() - processor:.0f} s of CPU, {size:.0f} MiB"
    )
    return int(report.seconds >= 180 or size >= 300)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.act, self.down = nn.Linear(WIDTH, 8 * WIDTH), nn.ReLU(), nn.Linear(8 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(self.act(self.up(x)))


def peak_mib():
    """The most memory that this process has had, which counts the pages of mapped files."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def added_memory(block, bundle, depth, training):
    """By how many MiB a context manager raises the peak of the program that runs in it."""
    torch.manual_seed(0)
    model, x = nn.Sequential(*(Block() for _ in range(depth))).bfloat16(), torch.randn(TOKENS, WIDTH).bfloat16()

    def program():
        with torch.set_grad_enabled(training):
            output = model(x)
            if training:
                output.backward(x)

    program()
    plain = peak_mib()
    with capture_modules(bundle) if block == "recording" else replay_modules(bundle, device="cpu") as report:
        program()
    assert report.complete and not report.bad()
    return peak_mib() - plain


def measure_memory(depths, training, folder):
    for depth in depths:
        for block in ("recording", "replay"):
            with multiprocessing.get_context("fork").Pool(1) as fresh:
                added = fresh.apply(added_memory, (block, folder / f"depth-{depth}.h5", depth, training))
            print(f"{depth} layers: {block} adds {added:.0f} MiB to the program's peak", flush=True)
    return 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["time", "memory"])
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    parser.add_argument("--depths", type=lambda text: list(map(int, text.split(","))), default=[2, 16])
    parser.add_argument("--training", action="store_true", help="add a backward pass")
    parser.add_argument("--keep", type=Path, help="keep the bundles here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        if options.what == "time":
            return measure_time(options.tokens, folder)
        return measure_memory(options.depths, options.training, folder)


if __name__ == "__main__":
    sys.exit(main())
