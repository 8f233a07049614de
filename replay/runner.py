"""Runs one case on a device and turns what happened into a result."""

import contextlib
import time
from collections.abc import Callable, Sequence

import torch
import xxhash

from goldenstore.errors import BundleError, Unsupported
from goldenstore.execution.allow_list import Forbidden
from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.execution.executor import is_expected_error
from goldenstore.execution.memory import memory_skip
from goldenstore.execution.message_patterns import SlowPattern
from goldenstore.execution.observation import Observation
from goldenstore.execution.operators import Operators
from goldenstore.execution.tensors import to_blob
from goldenstore.files.private_paths import without_folders
from goldenstore.model.case import Blob, Case, FreshBlobs, Program, Recording
from goldenstore.model.result import PASSING_STATUSES, Diagnosis, Finding, Result, Status
from goldenstore.model.testable import can_fail
from goldenstore.replay.devices import Device, NotOnDevice
from goldenstore.replay.devices.base import program_bytes
from goldenstore.replay.guards import GUARDED, guarded_variants
from goldenstore.replay.watching.rehearsed_cases import may_rehearse
from goldenstore.replay.watching.replacements import ReplacedOperators
from goldenstore.replay.watching.source_lines import describe_line, raised_at
from goldenstore.replay.watching.watch import Watch
from goldenstore.verdict import is_deterministic
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.output_facts import add_output_facts

_NOT_RESIZABLE = "not resizable"
_NOT_REACHED = "it reached none of the kernels that --import put in the place of torch's, so only torch's own ran"
_CACHED = "other data in the same memory gave the same bits, as when a kernel caches by shape or pointer"


class CaseRunner:
    """Executes cases on one device, judges them, and tracks whether the device can still be trusted.

    Each case runs `repeat` times, to find flaky kernels. A passing case with `out=` tensors runs again with guard cells
    around them. With `timed`, passing cases are also timed. The user's kernels run under a `Watch`.
    """

    def __init__(
        self, device: Device, operators: Operators, judge: Judge, repeat: int = 1, timed: bool = False
    ) -> None:
        self._timed = timed
        self._device = device
        self._operators = operators
        self._judge = judge
        self._repeat = repeat
        self.trusted = True
        """False once the device has faulted. Later results from this process would mean nothing."""
        self._is_spoiled = False
        self.wrong_outputs: Observation | None = None
        """The outputs of the last case's first failing run, for `--save-failures`."""
        self.keeps_outputs = False
        self.first_outputs: Observation | None = None
        """With `keeps_outputs`, the outputs of the last case's first run, for `--save-outputs`."""
        self.operator_seconds = 0.0
        """How long the device has spent in the cases' operators."""

    @property
    def takes_more_cases(self) -> bool:
        return self.trusted and not self._is_spoiled

    def begin(self, recording: Recording) -> Callable[[], Result]:
        """Executes a case, and returns a function that judges it.

        That function may be called on another thread, so that the device can go on to the next case meanwhile.
        """
        case, blobs = recording
        program = case.programs[0]
        runs_once = self._repeat == 1 and program.checks and not (self._timed or program.out_views())
        if not runs_once or self._device.unmet(case.requires):
            result = self.run(recording)
            return lambda: result
        started = time.perf_counter()
        seen = self._execute(case, program, blobs, is_first_run=True)
        seconds = time.perf_counter() - started

        def finish() -> Result:
            resumed = time.perf_counter()
            result = seen if isinstance(seen, Result) else self._conclude(case, program, blobs, seen)
            self.wrong_outputs = None
            return _stamped(result, program, resumed - seconds)

        return finish

    def run(self, recording: Recording, rank: int = 0) -> Result:
        """Executes and judges one rank's program. Raises `BundleError` if the case's bytes are damaged."""
        case, blobs = recording
        program = case.programs[rank]
        started = time.perf_counter()
        self.wrong_outputs = self.first_outputs = None
        unmet = self._device.unmet(case.requires)
        if unmet:
            result = _result(case, "skipped", unmet)
            result.requires_unmet = True
        elif not can_fail(case):
            result = _result(case, "error", "the case expects nothing, so no kernel could fail it")
        else:
            result = self._guarded(case, program, blobs, self._repeated(case, program, blobs))
        if self._timed and result.status in PASSING_STATUSES and not program.raises:
            self._time(case, program, blobs, result)
        return _stamped(result, program, started)

    def _time(self, case: Case, program: Program, blobs: Sequence[Blob], result: Result) -> None:
        try:
            result.device_seconds = self._device.measure(case, program, blobs, self._operators)
        except Exception as error:  # Calls that reuse their inputs may fail where the first did not.
            self.trusted = self._device.healthy()
            result.notes["time"] = f"not timed: {describe_error(error)}"

    def _repeated(self, case: Case, program: Program, blobs: Sequence[Blob]) -> Result:
        """Runs a case `repeat` times. It is flaky if only some runs fail, or if they fail with different outputs."""
        results: list[Result] = []
        outputs = set()
        while len(results) < self._repeat and self._may_go_on() and not (results and results[-1].status == "skipped"):
            result, seen = self._attempt(case, program, blobs, is_first_run=not results)
            results.append(result)
            if self._repeat > 1 and seen and not seen.error:
                with contextlib.suppress(MemoryError):
                    # A MemoryError would skip the case, and so hide a failure that is already known.
                    outputs.add(_digest(program, seen))
        bad = [result for result in results if result.status not in PASSING_STATUSES]
        result = bad[0] if bad else results[0]
        runs = f"{len(results)} runs"
        if result.status == "skipped":
            return result
        if 0 < len(bad) < len(results):
            result.status = "flaky"
            result.add_to_reason(f"wrong in {len(bad)} of {runs}: ")
        elif len(outputs) > 1 and bad:
            result.status = "flaky"
            result.add_to_reason(f"wrong in {len(outputs)} different ways in {runs}: ")
        elif len(outputs) > 1:
            # Atomic additions may happen in any order, so outputs may vary unless the case asks for determinism.
            result.notes["repeat"] = f"{len(outputs)} different outputs in {runs}, all within budget"
            if case.settings.get("deterministic"):
                result.status, result.reason = "flaky", f"{result.notes['repeat']}, but the case is set deterministic"
        return result

    def _may_go_on(self) -> bool:
        return self.trusted

    def _guarded(self, case: Case, program: Program, blobs: Sequence[Blob], plain: Result) -> Result:
        """Reruns a passing case with guard cells around its `out=` tensors, to catch writes outside them."""
        if plain.status not in PASSING_STATUSES:
            return plain
        refused = False
        for variant, variant_blobs in guarded_variants(program, blobs):
            result, _ = self._attempt(case, variant, variant_blobs)
            if result.status in PASSING_STATUSES:
                return plain
            if result.status == "failed" or not self.trusted:
                result.add_to_reason(f"{GUARDED}: ")
                return result
            plain.notes["guards"] = f"the operator refused a view as out=: {result.reason}"
            refused = True
        if refused:
            plain.notes["unchecked"] = "stray writes went unchecked: the kernel refused every guard layout"
        return plain

    def _attempt(
        self, case: Case, program: Program, blobs: Sequence[Blob], is_first_run: bool = False
    ) -> tuple[Result, Observation | None]:
        seen = self._execute(case, program, blobs, is_first_run)
        return (seen, None) if isinstance(seen, Result) else (self._conclude(case, program, blobs, seen), seen)

    def _execute(self, case: Case, program: Program, blobs: Sequence[Blob], is_first_run: bool) -> Observation | Result:
        """Returns what the device did or, if there is nothing to judge, the case's final result."""
        operators = self._operators
        if isinstance(operators, ReplacedOperators):
            operators.replacements.reached.clear()
        if operators.kernels and any(map(operators.has_kernel_for, program.steps)):
            rehearses = is_first_run and may_rehearse(case, program, operators.has_kernel_for)
            seen = self._watched(case, program, blobs, rehearses)
        else:
            seen = self._observe(case, program, blobs)
        if isinstance(operators, ReplacedOperators) and isinstance(seen, Observation):
            seen.reached = tuple(operators.replacements.reached)
            if not (seen.reached or seen.faulted or operators.calls_users_own(program)):
                return _result(case, "skipped", _NOT_REACHED)
        return seen

    def _watched(
        self, case: Case, program: Program, blobs: Sequence[Blob], rehearses: bool, guards: bool = True
    ) -> Observation | Result:
        """Runs a case that calls a user's kernel, and fails it if the kernel wrote outside its own allocations."""
        watch = Watch(guards, rehearses)
        with watch.kept():
            seen = self._observe(case, program, blobs)
        if isinstance(seen, Result) or not self.trusted:
            return seen
        if overrun := watch.allocations.overrun():
            result = _result(case, "failed", overrun)
            result.outputs = (Finding("allocation", "stray-write"),)
            return result
        if guards and seen.error and _NOT_RESIZABLE in str(seen.error) and len(case.programs) == 1:
            # The kernel enlarges a tensor of its own, which guard cells prevent.
            return self._watched(case, program, blobs, rehearses, guards=False)
        seen.repeated_rehearsal, seen.first_call_fault = watch.repeated_rehearsal, watch.first_call_fault
        return seen

    def _observe(self, case: Case, program: Program, blobs: Sequence[Blob]) -> Observation | Result:
        try:
            seen = self._device.execute(case, program, blobs, self._operators)
        except BundleError:
            raise
        except Exception as error:  # Moving tensors to and from a device can fail in any way.
            self.trusted = self._device.healthy()
            if isinstance(error, Unsupported):
                return _skipped(case, error)
            if isinstance(error, Forbidden | NotOnDevice | SlowPattern):
                return _result(case, "error", str(error))
            return _raised(case, describe_error(error), error)
        if seen.error:
            self.trusted = not seen.faulted and self._device.healthy()
        self._is_spoiled |= seen.spoils_later_cases
        self.operator_seconds += seen.seconds
        return seen

    def _conclude(self, case: Case, program: Program, blobs: Sequence[Blob], seen: Observation) -> Result:
        """Judges a run, and adds what was seen of the user's code."""
        result = self._judged(case, program, blobs, seen)
        if seen.reached:
            result.notes["reached"] = ", ".join(seen.reached)
        if seen.first_call_fault and result.status in PASSING_STATUSES:
            result = _result(case, "failed", seen.first_call_fault)
            result.outputs = (Finding("first call", "unstable"),)
        elif seen.repeated_rehearsal and result.status == "failed":
            result.notes["cached"] = result.diagnosis = _CACHED
            result.headline = result.short_reason()
            result.reason = f"{result.headline}. Diagnosis: {_CACHED}"
            for finding in (finding for finding in result.outputs if finding.problem):
                finding.diagnosis = Diagnosis("cached", _CACHED)
        return result

    def _judged(self, case: Case, program: Program, blobs: Sequence[Blob], seen: Observation) -> Result:
        """Checks that an error was raised exactly if one was expected, and then judges the outputs."""
        raises = program.raises
        wanted = raises and raises.type + (f" matching '{raises.match}'" if raises.match else "")
        if raises and not seen.error:
            return _result(case, "failed", f"expected {wanted}, but nothing was raised")
        if seen.error and not raises:
            return _raised(case, describe_error(seen.error), seen.error)
        try:
            if seen.error and raises and not is_expected_error(seen.error, raises):
                return _raised(case, f"expected {wanted}, but got {describe_error(seen.error)}", seen.error, "failed")
        except SlowPattern as error:
            return _result(case, "error", str(error))
        try:
            verdict = self._judge.verdict(case, program, blobs, seen)
        except BundleError:
            raise
        except Exception as error:  # A fault in golden or in a plug-in's standard costs this case, and is shown.
            if skip := memory_skip(error, program_bytes(program)):
                return _skipped(case, skip)
            return _raised(case, f"its outputs could not be judged: {describe_error(error)}", error)
        if isinstance(blobs, FreshBlobs):  # Judging may not read every byte, but a damaged case must never pass.
            blobs.check_unread()
        if verdict.status == "failed" and not seen.error:
            self.wrong_outputs = self.wrong_outputs or seen
        result = _result(case, verdict.status, verdict.reason or verdict.doubt)
        result.outputs = tuple(verdict.findings)
        if not seen.error:
            self.first_outputs = self.first_outputs or (seen if self.keeps_outputs else None)
            with contextlib.suppress(MemoryError):  # The case keeps its verdict without them.
                add_output_facts(result, program, blobs, seen)
        verdict.add_details(result)
        if seen.mode:
            result.notes["mode"] = f"judged with {seen.mode} operands in matrix products"
        return result


def _stamped(result: Result, program: Program, started: float) -> Result:
    """Adds the inputs and the elapsed time to a result."""
    result.set_inputs(program)
    result.seconds = round(time.perf_counter() - started, 6)
    return result


def _result(case: Case, status: Status, reason: str) -> Result:
    return Result(case.id, case.op, status, reason, case.tags, dict(case.notes))


def _skipped(case: Case, skip: Unsupported) -> Result:
    result = _result(case, "skipped", "")
    result.set_skipped(skip, without_folders)
    result.reason = result.reason or "the kernel raised Unsupported without a reason"
    if skip.raised and skip.__cause__:
        # The reason holds only the start of a long message, and the traceback all of it.
        result.traceback = format_traceback(skip.__cause__)
    return result


def _raised(case: Case, reason: str, error: BaseException, status: Status = "error") -> Result:
    result = _result(case, status, reason)
    result.traceback = format_traceback(error)
    if place := raised_at(error):
        result.notes["raised_at"] = describe_line(place)
    return result


def _digest(program: Program, seen: Observation) -> bytes:
    """A hash of the outputs that a correct kernel gives alike in every run, so not of random ones."""
    digest = xxhash.xxh3_128()
    for value in filter(is_deterministic, program.values()):
        actual = seen.tensor(value.of)
        if actual is not None and actual.layout == torch.strided:
            digest.update(to_blob(actual).data)
    return digest.digest()
