"""Runs single operator calls on a device for the probes, by the same path as a replay runs its cases."""

from typing import Any

import torch

from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.model.case import Blob, Case, Recording
from goldenstore.model.chip_arithmetic import Arithmetic, arithmetic_in_force
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.replay.devices import Device
from goldenstore.verdict.judge import Judge, Verdict
from goldenstore.verdict.judging import Judging


def draft_call(op: str, *args: Any) -> Draft:
    """A case that makes one call."""
    builder, blobs = ProgramBuilder(), list[Blob]()
    builder.step(op, args, {})
    return Draft(Case(op, op, (builder.finish(blobs),)), blobs)


class Bench:
    """A device with pinned settings, on which a fallback to the CPU raises.

    Args:
        device: The device, already acquired.
        operators: Chooses the function for each operator.
        soc: The family whose arithmetic a device that is no NPU is held to. With none, it is held to IEEE 754.
    """

    def __init__(self, device: Device, operators: Operators, soc: str | None = None) -> None:
        self._device, self._operators, self._soc = device, operators, soc
        self._last = Observation()

    @property
    def arithmetic(self) -> Arithmetic:
        """The row of the chip table by which a replay would judge the last call."""
        return arithmetic_in_force(self._soc, self._last.soc, self._last.saturates)

    @property
    def rounds_operands_to(self) -> str | None:
        """The format to which the device says that it rounded the last call's float32 matrix operands, if any."""
        return self._last.mode

    def call(self, op: str, *args: Any) -> torch.Tensor:
        """The result of one call, in float64 on the host. Raises whatever the device raised."""
        draft = draft_call(op, *args)
        draft.case.programs[0].steps[0].leaves = 1  # A device fetches the results of steps whose leaves are counted.
        return self._run(draft.case, draft.blobs)

    def replay(self, recording: Recording) -> tuple[torch.Tensor, Verdict]:
        """The result of a recorded call, in float64 on the host, and the verdict that a replay would give it."""
        case, blobs = recording
        result = self._run(case, blobs)
        return result, Judge(Judging(soc=self._soc)).verdict(case, case.programs[0], blobs, self._last)

    def _run(self, case: Case, blobs: Any) -> torch.Tensor:
        self._last = self._device.execute(case, case.programs[0], blobs, self._operators)
        if self._last.error:
            raise self._last.error
        (result,) = self._last.results[0]
        if result is None:
            raise TypeError(f"{case.op} returned no tensor")
        return result.double()
