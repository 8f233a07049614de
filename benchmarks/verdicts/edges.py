"""Runs the honest trial kernels on the edge cases derived from attention, norm, softmax and matmul cases.

python -m benchmarks.verdicts.edges [SUBJECT ...] [--dtype DTYPE]

A derived case on which an honest kernel fails should not have been kept. Exits with 1 if there is one. Subnormal cases
are counted apart: they are there to fail a kernel that loses digits to underflow, and some of these kernels do.
"""

import argparse
import sys

import torch

from goldenstore.model.case import Case
from goldenstore.model.contract import Contract
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.edges import derive
from tests.support import replay_case
from tests.trial_kernels.catalogue import entries
from tests.trial_kernels.subjects import FLOATS, SUBJECTS, Data

SHAPES = {
    "attention": [(1, 2, 16, 64), (1, 2, 48, 64), (1, 2, 48, 64)],
    "layer_norm": [(8, 64), (64,), (64,)],
    "rms_norm": [(8, 64), (64,)],
    "softmax": [(8, 64)],
    "log_softmax": [(8, 64)],
    "matmul": [(16, 48), (48, 24)],
}
# The trial kernels were not written for empty or one-element axes, other layouts, mixed dtypes, NaN or infinity.
SKIPPED = ("empty", "sizes", "layouts", "broadcast", "dtypes", "non-finite")


def edge_cases(subject, dtype):
    """The recordings of a subject's edge cases."""
    data, builder, blobs = Data(dtype, 0), ProgramBuilder(), []
    builder.step(subject, [data.normal(*shape) for shape in SHAPES[subject]], {})
    case = Case(subject, subject, (builder.finish(blobs),), contract=Contract(skip=SKIPPED))
    parent = Draft(case, blobs, {subject: SUBJECTS[subject].reference})
    for draft in derive(parent, seed=0):
        yield record_draft(draft)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("subjects", nargs="*", default=list(SHAPES))
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], help="Run this dtype alone.")
    options = parser.parse_args()
    cases = runs = alarms = underflows = 0
    torch.set_num_threads(1)
    for subject in options.subjects:
        for dtype in [getattr(torch, options.dtype)] if options.dtype else FLOATS:
            kernels = [x for x in entries() if x.subject == subject and x.kind is None and dtype in x.dtypes]
            for recording in edge_cases(subject, dtype):
                cases += 1
                for entry in kernels:
                    result = replay_case(recording, entry.kernel)
                    runs += 1
                    if result.status not in ("passed", "inconclusive"):
                        underflowed = "=subnormal]" in recording.case.id
                        alarms, underflows = alarms + (not underflowed), underflows + underflowed
                        print(f"{recording.case.id}, {dtype}, {entry.name}: {result.reason[:150]}", flush=True)
    print(f"\n{alarms} false alarms in {runs} runs of {cases} edge cases; {underflows} failures on subnormals.")
    return 1 if alarms else 0


if __name__ == "__main__":
    sys.exit(main())
