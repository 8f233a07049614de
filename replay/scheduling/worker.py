"""The code that runs in a replay worker process.

A worker owns one device. It reads cases from the bundles itself, so no tensor has to cross a pipe.
"""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from goldenstore.bundle import Bundle
from goldenstore.errors import BundleError, UnfitDevice
from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.execution.memory import memory_skip
from goldenstore.model.case import Recording
from goldenstore.model.result import Result
from goldenstore.replay.devices import DEVICES, DeviceSpec
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.saved_failures import keep_outputs
from goldenstore.replay.scheduling.tickets import Ticket
from goldenstore.workers import Retire

if TYPE_CHECKING:
    from goldenstore.execution.operators import Operators
    from goldenstore.replay.runner import CaseRunner


def read_ticket(bundle: Bundle, ticket: Ticket, ahead: bool = False) -> Recording:
    """Reads the case that a ticket names. Raises `BundleError` if the bundle no longer has it in that place."""
    recording = bundle.read(ticket.number, ahead) if ticket.number < len(bundle) else None
    if recording is None or recording.case.id != ticket.id:
        raise BundleError(f"{ticket.bundle} was replaced during the replay")
    return recording


def unread(ticket: Ticket, error: BundleError | MemoryError) -> Result:
    """The result of a case whose bytes are damaged, or do not fit into the host's memory."""
    if skip := memory_skip(error, ticket.bytes):
        result = Result(ticket.id, ticket.op, "skipped", "")
        result.set_skipped(skip)
        return result
    if isinstance(error, MemoryError):
        return Result(ticket.id, ticket.op, "error", describe_error(error), traceback=format_traceback(error))
    return Result(ticket.id, ticket.op, "error", str(error), damaged=True)


class ReplayWorker:
    """Acquires a device and replays one ticket at a time. It retires once the device has faulted.

    If `failures` names a folder, the outputs of failed cases are left there for `--save-failures`, and those of all
    cases for `--save-outputs`.
    """

    def __init__(self, spec: DeviceSpec, options: ReplayOptions, failures: Path | None = None) -> None:
        self._failures = failures
        self._spec = spec
        self._options = options
        self._bundle: Bundle | None = None
        self._opening = threading.Lock()
        self._held = contextlib.ExitStack()

    def __enter__(self) -> "ReplayWorker":
        self._device = self._held.enter_context(DEVICES.load(self._spec.kind)(self._spec))
        self._runner = self._make_runner()
        self._runner.keeps_outputs = self._options.save_outputs is not None
        if not self._device.healthy():
            cause = getattr(self._device, "ailment", "")  # A plug-in's device need not give one.
            why = f" ({cause}). `golden doctor` may say more." if cause else ". `golden doctor` may say why."
            raise UnfitDevice(f"{self._spec} cannot add two small tensors{why}")
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bundle is not None:
            self._bundle.close()
        self._held.close()

    def greeting(self) -> dict[str, str]:
        return self._device.environment()

    def handle(self, ticket: Ticket) -> Iterator[Result]:
        yield self._run(ticket)
        if not self._runner.takes_more_cases:
            raise Retire

    def _run(self, ticket: Ticket) -> Result:
        try:
            recording = self._read(ticket)
            result = self._runner.run(recording)
            if self._failures and (seen := self._runner.wrong_outputs or self._runner.first_outputs):
                with contextlib.suppress(MemoryError):  # The case keeps its verdict, and is saved without outputs.
                    keep_outputs(self._failures, ticket.position, recording, seen)
        except (BundleError, MemoryError) as error:
            return unread(ticket, error)
        return result

    def _read(self, ticket: Ticket, ahead: bool = False) -> Recording:
        with self._opening:  # One bundle is open at a time, since shrinking sends hundreds.
            if self._bundle is not None and self._bundle.name != ticket.bundle:
                self._bundle.close()
                self._bundle = None
            if self._bundle is None:
                self._bundle = Bundle(ticket.bundle)
            bundle = self._bundle
        return read_ticket(bundle, ticket, ahead)

    def _make_runner(self) -> "CaseRunner":
        """The imports are late because a device may need to set up the environment before torch is loaded."""
        from goldenstore.replay.runner import CaseRunner
        from goldenstore.verdict.judge import Judge

        return CaseRunner(
            self._device, self._operators(), Judge(self._options.judging), self._options.repeat, self._options.timed
        )

    def _operators(self) -> "Operators":
        from goldenstore.replay.kernels import operators_for

        return operators_for(self._spec, self._device, self._options)
