"""The calls that the built-in suites of several ranks make."""

import torch

from goldenstore.execution.executor import run_ranks
from goldenstore.execution.operators import CallArguments, Operators
from goldenstore.execution.placement import place
from goldenstore.execution.trees import mapped
from goldenstore.recorders.references import all_references
from goldenstore.recorders.references.collectives import RanksInStep
from goldenstore.recorders.sources.suites.drafting import draft_case

COLLECTIVES = {op: function for op, function in all_references().items() if isinstance(function, RanksInStep)}


def calls_of(spec):
    """Each rank's arguments for the case's own operator, with the results of any call before it."""
    draft = draft_case(spec, seed=0)
    programs = draft.case.programs
    runs = run_ranks(programs, [place(one, draft.blobs).views for one in programs], Operators({}, all_references()))
    return [run.call(step) for run, program in zip(runs, programs, strict=True) for step in program.steps if step.name]


def converted(calls, convert):
    """The calls with `convert` applied to each tensor."""
    return [CallArguments(*mapped(list(call), lambda x: convert(x) if torch.is_tensor(x) else x)) for call in calls]
