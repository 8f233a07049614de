"""Runs one rank of a collective case.

Every rank must make the same calls in the same order, so a rank makes no call that its peers might not make.
"""

from collections.abc import Sequence

from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.model.case import Blob, Case, Program, Recording
from goldenstore.model.result import PASSING_STATUSES, Result
from goldenstore.replay.devices import Device
from goldenstore.replay.guards import guarded_variants
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge


class RankRunner(CaseRunner):
    """A `CaseRunner` that stops repeating a case once it has left a call early, and uses no guard cells."""

    def __init__(self, device: Device, operators: Operators, judge: Judge, repeat: int, rank: int) -> None:
        super().__init__(device, operators, judge, repeat)
        self._rank = rank
        self.broke_off = False
        """Whether this rank left the last case before completing all its calls."""

    def run(self, recording: Recording, rank: int | None = None) -> Result:
        self.broke_off = False
        return super().run(recording, self._rank if rank is None else rank)

    def _may_go_on(self) -> bool:
        # The peers may still be in the call that this rank left, and would pair it with this rank's next call.
        return self.trusted and not self.broke_off

    def _guarded(self, case: Case, program: Program, blobs: Sequence[Blob], plain: Result) -> Result:
        """Omits the run with guard cells. Only the ranks that passed would make it, and they would hang."""
        if plain.status in PASSING_STATUSES and any(guarded_variants(program, blobs)):
            plain.notes["unchecked"] = "stray writes went unchecked: a case of several ranks gets no guard cells"
        return plain

    def _attempt(
        self, case: Case, program: Program, blobs: Sequence[Blob], is_first_run: bool = False
    ) -> tuple[Result, Observation | None]:
        result, seen = super()._attempt(case, program, blobs, is_first_run)
        self.broke_off = seen is None or (seen.error is not None and result.status not in PASSING_STATUSES)
        return result, seen
