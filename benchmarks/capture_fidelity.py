"""Checks that being captured changes no bit of any OpInfo operator's results or gradients, with and without autocast.

python -m benchmarks.capture_fidelity [--max-samples 2]

Run it for each new torch: what it lists belongs among the sensitive nodes and calls of recorders/capture/observer.py.
"""

import argparse
import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

import torch

from goldenstore.errors import Unsupported
from goldenstore.execution.tensors import same_bits
from goldenstore.recorders.capture.choice import Choice
from goldenstore.recorders.capture.collector import Collector, tensors_in
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.spool import Spool
from goldenstore.recorders.sources.opinfo.entries import cpu_dtypes, entries

# These differ from run to run by themselves.
UNSTEADY = ("empty", "lstsq")


def results_of(entry, sample, autocast, context):
    torch.manual_seed(0)
    sample = sample.transform(lambda x: x.detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x)
    inputs = [x for x in tensors_in([sample.input, sample.args, sample.kwargs]) if x.requires_grad]
    with context:
        with torch.autocast("cpu", enabled=autocast):
            results = tensors_in(entry.op(sample.input, *sample.args, **sample.kwargs))
        if roots := [x for x in results if x.requires_grad]:
            upstream = [torch.randn(x.shape, dtype=x.dtype) for x in roots]
            results += tensors_in(torch.autograd.grad(roots, inputs, upstream, allow_unused=True))
    return results


def comparisons(entry, max_samples, spool):
    """For each run that torch accepts, whether it gave the same bits when captured."""
    for gradients in {False, entry.supports_autograd}:
        samples = list(entry.sample_inputs("cpu", torch.float32, gradients))
        for sample in samples[::-1][:: -(-len(samples) // max_samples) or 1]:
            for autocast in (False, True):
                try:
                    expected = results_of(entry, sample, autocast, contextlib.nullcontext())
                except (AssertionError, RuntimeError):
                    continue
                actual = results_of(entry, sample, autocast, observing(Collector(spool, "", Choice())))
                spool.clear()
                with contextlib.suppress(Unsupported):  # Sparse results.
                    yield all(same_bits(x, y) for x, y in zip(actual, expected, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--max-samples", type=int, default=2)
    max_samples = parser.parse_args().max_samples
    warnings.simplefilter("ignore")
    runs, changed = {}, []
    with tempfile.TemporaryDirectory() as folder:
        for name, entry in entries().items():
            if "float32" in cpu_dtypes(entry) and not any(word in name for word in UNSTEADY):
                same = list(comparisons(entry, max_samples, Spool(Path(folder))))
                runs[name] = len(same)
                changed += [name] * (not all(same))
    print(f"{sum(runs.values()):,} runs of {sum(map(bool, runs.values()))} operators; changed: {changed or 'none'}")
    sys.exit(bool(changed))


if __name__ == "__main__":
    main()
