"""Gives a suite's case the results that its `expected` states, beside a CPU reference or in the place of one."""

from collections.abc import Sequence

import torch
from msgspec.structs import replace

from goldenstore.errors import SourceError
from goldenstore.execution.tensors import load, store
from goldenstore.model.arguments import Output
from goldenstore.model.case import Blob, Case, Recording
from goldenstore.model.contract_use import overwritten_views
from goldenstore.model.expectation import AsStated, Stated, Value
from goldenstore.recorders.sources.suites.drawing import draw
from goldenstore.recorders.sources.suites.expected import Expected
from goldenstore.recorders.sources.suites.grammar import CaseSpec
from goldenstore.recorders.sources.torch_npu_tests.findings import NO_REFERENCE, TEST_DISAGREES
from goldenstore.verdict.calibrated.stated import judge_stated
from goldenstore.verdict.wording import describe


def judged_as_stated(case: Case, blobs: list[Blob], expected: Sequence[Expected]) -> Case:
    """Returns a case of an operator with no CPU reference, whose results are compared with the stated ones alone."""
    (program,) = case.programs
    values = []
    for leaf, one in enumerate(expected):
        stated, name = _stated(one, blobs), f"output.{leaf}" if len(expected) > 1 else "output"
        values.append(Value(name, Output(0, leaf), one.tensor.dtype, stated.expected, AsStated(), stated))
    writes = {*program.out_views(), *overwritten_views(case.contract, case.op, program)}
    writes.update([0] if program.steps[0].inplace else [])
    program = replace(program, checks=(*values, *program.checks), writes=tuple(sorted(writes)))
    return replace(case, programs=(program,), tags=(*case.tags, NO_REFERENCE))


def with_stated(spec: CaseSpec, recording: Recording, plain: list[torch.Tensor]) -> Recording:
    """Adds the stated results to a calibrated case, and tags it if the CPU reference does not meet them.

    `plain` holds the compared tensors as an ordinary CPU run gave them.
    """
    case, blobs = recording.case, list(recording.blobs)
    (program,) = case.programs
    checks = list(program.checks)
    results = [value for value in program.values() if not value.name.startswith("grad")]
    if len(spec.expected) > len(results):
        raise SourceError(f"{spec.place}: {len(spec.expected)} results are expected, and there are {len(results)}")
    for one, value in zip(spec.expected, results, strict=False):
        position = next(number for number, check in enumerate(checks) if check is value)
        own, stated = plain[position], _stated(one, blobs)
        finding = judge_stated(own, stated, blobs, value.name)
        # The author may have computed in the case's own dtype or more precisely, and either is sound.
        if finding.problem and judge_stated(load(value.expected, blobs).to(own.dtype), stated, blobs).problem:
            note = f"held to the suite's expectation, the CPU reference fails: {describe(finding)}"
            tags = tuple(dict.fromkeys((*case.tags, TEST_DISAGREES)))
            case = replace(case, tags=tags, notes={**case.notes, "disagreement": note})
        checks[position] = replace(value, stated=stated)
    return Recording(replace(case, programs=(replace(program, checks=tuple(checks)),)), blobs)


def _stated(expected: Expected, blobs: list[Blob]) -> Stated:
    stored = store(draw(expected.tensor, 0, ""), blobs)
    if expected.rtol is None and expected.atol is None:
        return Stated(stored)
    return Stated(stored, atol=expected.atol or 0.0, rtol=expected.rtol or 0.0)
