"""Keeps what a device returned inside a case, and reads it back to be judged on another machine."""

import contextlib

from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.observation import Observation
from goldenstore.execution.tensors import load, store
from goldenstore.model.arguments import Input
from goldenstore.model.case import Program, Recording
from goldenstore.model.expectation import Value

OVERWRITTEN_NOTE = "overwritten_inputs"
"""Names the inputs that the device changed although the operator should only read them."""

_OPERANDS_NOTE, _CHIP_NOTE, _OVERFLOW_NOTE = _ARITHMETIC_NOTES = ("device_operands", "device_chip", "device_overflow")


def with_outputs(recording: Recording, seen: Observation) -> Recording:
    """A copy of a case of one rank that also holds the outputs in `seen`, and notes on how that device rounds."""
    case, blobs = recording.case, list(recording.blobs)
    (program,) = case.programs
    checks = []
    for check in program.checks:
        if isinstance(check, Value):
            is_seen = check.of.view in seen.written if isinstance(check.of, Input) else check.of.step in seen.results
            actual, stored = seen.tensor(check.of) if is_seen else None, None
            with contextlib.suppress(Unsupported):  # The kernel returned a kind of tensor that cannot be stored.
                stored = None if actual is None else store(actual, blobs)
            check = replace(check, actual=stored)
        checks.append(check)
    arithmetic = {_OPERANDS_NOTE: seen.mode, _CHIP_NOTE: seen.soc, _OVERFLOW_NOTE: "saturates" * seen.saturates}
    notes = {key: text for key, text in case.notes.items() if key not in (*_ARITHMETIC_NOTES, OVERWRITTEN_NOTE)}
    notes |= {key: text for key, text in arithmetic.items() if text}
    return Recording(replace(case, programs=(replace(program, checks=tuple(checks)),), notes=notes), blobs)


def kept_outputs(recording: Recording) -> tuple[Program, Observation]:
    """The outputs that a case of one rank holds, with a program that expects those alone.

    Stored outputs show only values, so that program has no check of side effects. It finds each output under
    `Observation.written`, by the output's position among the case's values.
    """
    case, blobs = recording
    notes, program = case.notes, case.programs[0]
    seen = Observation(mode=notes.get(_OPERANDS_NOTE), saturates=_OVERFLOW_NOTE in notes, soc=notes.get(_CHIP_NOTE))
    values = []
    for number, value in enumerate(program.values()):
        if value.actual:
            seen.written[number] = load(value.actual, blobs)
            values.append(replace(value, of=Input(number)))
    if len(values) < len(program.values()):
        values = list(map(on_its_own, values))
    steps = tuple(replace(step, leaves=None) for step in program.steps)
    return Program(program.buffers, program.views, steps, tuple(values)), seen


def on_its_own(value: Value) -> Value:
    """Drops a rule's links to other outputs. They go by position, which is lost once an output has been left out."""
    alternatives = value.rule.alternatives and replace(value.rule.alternatives, partners=())
    return replace(value, rule=replace(value.rule, alternatives=alternatives, pairing=None))
