"""The cases that a test file's process sends back, and how the test's own tolerance is added to the calibrated one."""

import functools
from dataclasses import dataclass

import torch
from msgspec.structs import replace

from goldenstore.execution.tensors import load
from goldenstore.model.arguments import Input, Output
from goldenstore.model.case import Blob, Case, Recording
from goldenstore.model.expectation import Stated, Value
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.verdict import is_deterministic
from goldenstore.verdict.calibrated.stated import judge_stated
from goldenstore.verdict.wording import describe

NO_REFERENCE = "no-reference"
NO_EXPECTATION = "no-test-expectation"
SHAPE_ONLY = "weak-shape-only"
DISCARDED = "comparison-discarded"
TEST_DISAGREES = "test-disagrees"


@dataclass
class Found:
    """A case found in a test. `target` is the tensor that it compared, and `stated` its expectation and tolerance."""

    case: Case
    blobs: list[Blob]
    target: Input | Output | None = None
    stated: Stated | None = None
    held: bool = True
    """The comparison passed on the values that the test saw."""

    def draft(self) -> Draft:
        amend = functools.partial(_with_stated, self.stated, self.held) if self.stated else None
        return Draft(self.case, self.blobs, only=self.target, amend=amend)


def _with_stated(stated: Stated, held: bool, recording: Recording, plain: list[torch.Tensor]) -> Recording:
    """Adds the test's own expectation to a calibrated case, unless the program alone cannot reproduce it."""
    case, blobs = recording
    (program,), (own,) = case.programs, plain
    (value,) = program.values()
    finding = judge_stated(own, stated, blobs)
    if not is_deterministic(value) or (held and finding.problem):
        why = "the test's expectation is left out, since it rests on random draws or on state outside the program"
        return Recording(
            replace(case, tags=(*case.tags, NO_EXPECTATION), notes={**case.notes, "expectation": why}), blobs
        )
    # The test may have computed in the case's own dtype or more precisely, and either is sound.
    if finding.problem and judge_stated(load(value.expected, blobs).to(own.dtype), stated, blobs).problem:
        note = f"held to the test's expectation, the CPU reference fails: {describe(finding).lstrip(': ')}"
        case = replace(case, tags=(*case.tags, TEST_DISAGREES), notes={**case.notes, "disagreement": note})
    checks = tuple(replace(check, stated=stated) if isinstance(check, Value) else check for check in program.checks)
    return Recording(replace(case, programs=(replace(program, checks=checks),)), blobs)
