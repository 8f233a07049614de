"""The calls that the built-in fused suites make."""

import dataclasses
import functools

from goldenstore.execution.executor import Run
from goldenstore.execution.operators import Collective
from goldenstore.execution.placement import HOST, place
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.listing import builtin_files
from goldenstore.recorders.sources.suites.drafting import draft_case
from goldenstore.recorders.sources.suites.grammar import read_suite

_TESTED_ELSEWHERE = ("formats", "mla_prolog", "rotary_mul")
FUSED = {
    op: function
    for op, function in sorted(all_references().items())
    if op.startswith("torch_npu.")
    and not isinstance(function, Collective)
    and not function.__module__.endswith(_TESTED_ELSEWHERE)
}


@functools.cache
def suite_cases(op):
    return read_suite(builtin_files()[op.removeprefix("torch_npu.")])


def small_cases(op):
    return [spec for spec in suite_cases(op) if not spec.name.startswith("models") and not spec.raises]


def call_maker(spec):
    """A function that gives fresh arguments for a case, and the list of the tensors among them."""
    draft = draft_case(dataclasses.replace(spec, grad=None), seed=0)
    (program,) = draft.case.programs

    def fresh(device=HOST, cast=None, convert=lambda tensor: tensor):
        tensors = [convert(view) for view in place(program, draft.blobs, device, cast).views]
        return *Run(tensors, device).call(program.steps[0]), tensors

    return fresh
