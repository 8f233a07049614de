"""Takes one rank through a case, making the same calls as its peers for as long as it makes any."""

from collections.abc import Sequence

from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.model.case import Blob, Case, Program, Recording
from goldenstore.model.result import Result
from goldenstore.replay.devices import Device
from goldenstore.replay.guards import guarded_variants
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge


class RankRunner(CaseRunner):
    def __init__(self, device: Device, operators: Operators, judge: Judge, repeat: int, rank: int) -> None:
        super().__init__(device, operators, judge, repeat)
        self._rank = rank
        self.broke_off = False
        """The last case ended before its last call did."""

    def run(self, recording: Recording, rank: int | None = None) -> Result:
        self.broke_off = False
        return super().run(recording, self._rank if rank is None else rank)

    def _may_go_on(self) -> bool:
        # The peers may still be in the call that this rank left, and would take its next one for that.
        return self.trusted and not self.broke_off

    def _guarded(self, case: Case, program: Program, blobs: Sequence[Blob], plain: Result) -> Result:
        """Only the ranks that passed would make the extra calls."""
        if plain.status == "passed" and any(guarded_variants(program, blobs)):
            plain.notes["unchecked"] = "stray writes went unchecked: a case of several ranks gets no guard cells"
        return plain

    def _attempt(self, case: Case, program: Program, blobs: Sequence[Blob]) -> tuple[Result, Observation | None]:
        result, seen = super()._attempt(case, program, blobs)
        self.broke_off = seen is None or (seen.error is not None and result.status != "passed")
        return result, seen
