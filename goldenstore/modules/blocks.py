"""The context managers `goldenstore.capture_modules` and `goldenstore.replay_modules`."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from goldenstore.bundle import Bundle, BundleWriter, Manifest
from goldenstore.errors import UsageError
from goldenstore.model.result import Report, Result
from goldenstore.modules.recording.recorder import Recorder
from goldenstore.modules.replaying.judging import result_of
from goldenstore.modules.replaying.module_map import ModuleMap
from goldenstore.modules.replaying.replayer import Replayer
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.recorders.pipeline.reuse import recording_environment
from goldenstore.replay.devices import parse_devices
from goldenstore.verdict.judging import Judging


class _NothingRecorded(Exception):
    """Leaves a bundle's writer without finishing the file."""


@contextlib.contextmanager
def capture_modules(
    output: str | os.PathLike[str], *, name: str = "model", max_bytes: int = 2 << 30, force: bool = False
) -> Iterator[Report]:
    """Writes a bundle of the module calls that a model on the CPU makes in the block, forward and backward.

    The steps that were finished are kept even if the block raises. A block that calls no module writes no bundle.

    Args:
        output: The bundle to write. If it exists, it must be a bundle that a capture made, unless `force` is set.
        name: The first part of every case's id.
        max_bytes: Once the inputs and outputs pass this size, later steps are reported as skipped.
        force: Whether to replace an `output` that no capture made.

    Yields:
        The report, which stays empty until the block is left.

    Example:
        with goldenstore.capture_modules("model.h5"):
            model.generate(tokens, max_new_tokens=4)
    """
    target, started = Path(output).absolute(), time.perf_counter()
    require_replaceable(target, BUNDLE, "capture", force)
    target.parent.mkdir(parents=True, exist_ok=True)
    report, raised = Report("capture", [], recording_environment()), None
    manifest = Manifest(sources=(name,), environment=report.environment, command="capture")
    with contextlib.suppress(_NothingRecorded), BundleWriter.create(target, manifest) as writer:
        recorder = Recorder(writer, name, max_bytes, target.parent)
        try:
            with recorder.watching():
                yield report
        except BaseException as error:  # It is raised again below, once the bundle is whole.
            raised = error
        report.cases, report.seconds = recorder.results, round(time.perf_counter() - started, 3)
        if not recorder.has_whole_steps:
            report.cases = []
            raise _NothingRecorded
    if raised is not None:
        raise raised


@contextlib.contextmanager
def replay_modules(
    bundle: str | os.PathLike[str],
    *,
    device: str = "npu:0",
    module_map: str | os.PathLike[str] | None = None,
    substitute: bool = True,
    device_defaults: bool = False,
    judging: Judging | None = None,
) -> Iterator[Report]:
    """Judges each module that the block calls against a bundle from `capture_modules`.

    Args:
        bundle: The recording. The block should make the same outermost calls as the recorded one did.
        device: Where the model must run. A model that is on the CPU is moved there, and stays there.
        module_map: A YAML file of the modules that the port has renamed, merged or quantised.
        substitute: Whether each module gets the recorded inputs, so that a fault blames one module. Without that,
            errors build up as they do in use, and each result has `drift` and `honest_drift`.
        device_defaults: Leave HF32 and other precision settings as the host has them.
        judging: For the command line, which passes its judging options on.

    Yields:
        The report, which stays empty until the block is left. It is incomplete if a recorded step was never run.

    Example:
        with goldenstore.replay_modules("model.h5") as report:
            port.generate(tokens, max_new_tokens=4)
        assert report.complete and not report.first_bad and not report.first_non_finite
    """
    judging, started = judging or Judging(), time.perf_counter()
    specs = parse_devices(device, device_defaults, soc=judging.soc)
    if len(specs) > 1 or specs[0].place == "all":
        raise UsageError(f"--device {device}: a program is replayed on one device, such as npu:0")
    with Bundle(bundle) as opened:
        replayer = Replayer(opened, ModuleMap(Path(module_map) if module_map else None), specs[0], judging, substitute)
        report = Report("replay", [], {**replayer.device.environment, "standard": ", ".join(judging.names)})
        try:
            with replayer.watching():
                yield report
        finally:
            results = [_result_at(replayer, position, report, substitute) for position in range(len(opened))]
            report.cases = [result for result in results if result is not None]
            for result in report.cases:
                result.bundle, result.run_with = opened.name, judging.conditions()
            report.seconds = round(time.perf_counter() - started, 3)


def _result_at(replayer: Replayer, position: int, report: Report, substitute: bool) -> Result | None:
    """A case that the program never reached is skipped, and makes the report incomplete."""
    if position in replayer.results:
        return replayer.results[position]
    call = replayer.recorded.read(position)
    if call.stored.is_backward and not substitute:
        return None
    if report.complete:
        report.complete = False
        report.stopped_by = (
            f"the program did not finish step {call.stored.step} of the recording. "
            "Give it the same model, shapes and number of steps"
        )
    return result_of(call, "skipped", "the program did not make this call")
