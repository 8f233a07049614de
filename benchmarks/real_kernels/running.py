"""Records a suite once, and replays its cases against one copy of a library in Triton's interpreter.

Cases go through golden's own recorder, runner and judge. They do so in forked processes, since new workers for each of
some hundred copies would spend much of their time importing torch.
"""

import functools
import importlib
import signal
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import torch
import xxhash

from benchmarks.real_kernels.libraries import load_library
from goldenstore.bundle import Bundle
from goldenstore.bundle.layout import Entry, Manifest
from goldenstore.bundle.writer import BundleWriter
from goldenstore.errors import GoldenError
from goldenstore.execution.error_text import describe_error, format_traceback
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Plan, SourceOptions
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.sources.listing import list_plans
from goldenstore.recorders.sources.suites.kernels import suite_kernels
from goldenstore.replay.devices import DEVICES, DeviceSpec
from goldenstore.replay.kernels import operators_for
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.workers.forked import ForkedProcess, Send

SMALL_BYTES = 32 << 10
TOO_SLOW = "too slow for the interpreter"
_SECONDS_TIMED = 0.05
_LOADED_ONCE = (
    "tests.stacks.triton_cpu.interpreter",
    "torch._dynamo",
    "torch.fx.experimental.symbolic_shapes",
    "goldenstore.recorders.drafting.record_case",
    "goldenstore.recorders.edges",
)


class _TooSlow(BaseException):
    """Ends a case. It is no `Exception`, so that the runner does not take it for the kernel's own error."""


@dataclass(frozen=True)
class Workspace:
    """The folder that keeps bundles and results between runs, and the CPU time that one case may take."""

    folder: Path
    case_seconds: float
    small_only: bool = False
    """Records only the small cases, where the whole suite is not recorded yet. That is several times quicker."""

    def bundle_of(self, suite: Path, again: bool = False) -> Path:
        """Records a suite, unless a bundle of the same text is there already."""
        bundle = self.folder / "bundles" / f"{suite.stem}-{xxhash.xxh3_64_hexdigest(suite.read_bytes())}.h5"
        options = RecordOptions(SourceOptions())
        if again:
            bundle.unlink(missing_ok=True)
        if self.small_only and not bundle.exists():
            bundle, options = bundle.with_suffix(".small.h5"), replace(options, max_case_bytes=SMALL_BYTES)
        if again or not bundle.exists():
            bundle.parent.mkdir(parents=True, exist_ok=True)
            plans = list_plans([str(suite)], SourceOptions())
            with _fork(functools.partial(_record, plans, options, bundle)) as process:
                kind, how = process.receive()
            if kind == "died":
                raise GoldenError(f"{suite} cannot be recorded: {how}")
        return bundle

    def journal_of(self, suite: Path, tree: Path) -> Path:
        """The file with one line for each result of this suite on this copy of a library."""
        return self.folder / "results" / f"{suite.stem}-{xxhash.xxh3_64_hexdigest(str(tree.resolve()).encode())}.jsonl"

    def replay(self, suite: Path, tree: Path, wanted: Callable[[Entry], bool]) -> Iterator[Result]:
        """Yields the result of each wanted case, smallest first. Only errors, which are quick, are ever run twice."""
        bundle, journal = self.bundle_of(suite), self.journal_of(suite, tree)
        journal.parent.mkdir(parents=True, exist_ok=True)
        journal.touch()
        earlier = msgspec.json.Decoder(Result).decode_lines(journal.read_bytes())
        known = {(result.id, result.digest): result for result in earlier if result.status != "error"}
        with Bundle(bundle) as opened:
            entries = sorted(enumerate(opened.entries()), key=lambda numbered: numbered[1].bytes)
        entries = [(number, entry) for number, entry in entries if wanted(entry)]
        waiting = [number for number, entry in entries if (entry.id, entry.digest) not in known]
        fresh = _run_in_forks(functools.partial(_serve, suite, bundle, tree, self.case_seconds), waiting)
        try:
            for _, entry in entries:
                result = known.get((entry.id, entry.digest))
                if result is None:
                    outcome = next(fresh)
                    result = Result(entry.id, entry.op, "crashed", outcome) if isinstance(outcome, str) else outcome
                    result.digest = entry.digest
                    with journal.open("ab") as lines:
                        lines.write(msgspec.json.encode(result) + b"\n")
                yield result
        finally:
            fresh.close()


def _fork(run: Callable[[Send], None]) -> ForkedProcess:
    for module in _LOADED_ONCE:
        importlib.import_module(module)
    return ForkedProcess(run)


def _record(plans: Sequence[Plan], options: RecordOptions, bundle: Path, send: Send) -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with BundleWriter.create(bundle, Manifest()) as writer:
        for plan in plans:
            for outcome in record_plan(plan, options):
                if not isinstance(outcome, Result):
                    writer.add(outcome)
                elif outcome.status == "error":
                    print(f"{outcome.id} cannot be recorded: {outcome.reason}", flush=True)
    send(None)


def _run_in_forks(
    serve: Callable[[Sequence[int], Send], None], numbers: list[int]
) -> Generator[Result | str, None, None]:
    """Yields each case's result, or how it killed its process. The cases after such a one get a new process."""
    while numbers:
        with _fork(functools.partial(serve, numbers)) as process:
            _, problem = process.receive()
            if problem:
                raise GoldenError(f"the library cannot be loaded: {problem}")
            kind = "reply"
            while numbers and kind == "reply":
                kind, outcome = process.receive()
                numbers = numbers[1:]
                yield outcome


def _serve(suite: Path, bundle: Path, tree: Path, seconds: float, numbers: Sequence[int], send: Send) -> None:
    spec, options = DeviceSpec("cpu"), ReplayOptions(device="cpu", kernels=suite_kernels(suite))
    with DEVICES.load("cpu")(spec) as device, Bundle(bundle) as cases:
        try:
            load_library(tree, for_ascend="ascend" in suite.stem)
            runner = CaseRunner(device, operators_for(spec, device, options), Judge(options.judging))
        except Exception as error:  # The library's own code may raise anything.
            send(f"{describe_error(error)}\n{format_traceback(error)}")
            return
        send(None)
        _watch_the_time()
        for number in numbers:
            recording, started = cases.read(number), time.process_time()
            # A kernel that has corrupted memory may never heed an exception. This timer's signal kills the process.
            signal.setitimer(signal.ITIMER_VIRTUAL, seconds + 6)
            try:
                # The first case also pays for importing the kernel. The timer repeats, in case its exception is lost.
                signal.setitimer(signal.ITIMER_PROF, seconds + (4 if number == numbers[0] else 0), _SECONDS_TIMED)
                result = runner.run(recording)
                signal.setitimer(signal.ITIMER_PROF, 0)
            except _TooSlow:
                signal.setitimer(signal.ITIMER_PROF, 0)
                result = Result(recording.case.id, recording.case.op, "skipped", TOO_SLOW)
            result.seconds = time.process_time() - started
            send(result)


def _watch_the_time() -> None:
    """Ends a case when its time is up, or as soon as the first programs of a launch show that it will be."""
    builder = importlib.import_module("triton.runtime.interpreter").interpreter_builder
    select_program, started = builder.set_grid_idx, 0.0

    def give_up(*signal_details: object) -> None:
        raise _TooSlow

    def select_in_time(x: int, y: int, z: int) -> None:
        nonlocal started
        width, height, depth = builder.grid_dim
        done = (x * height + y) * depth + z
        if done == 1:  # The first program is left out, since it also prepares the functions that it calls.
            started = time.process_time()
        elif done > 1 and (spent := time.process_time() - started) > _SECONDS_TIMED:
            needed = spent / (done - 1) * (width * height * depth - done)
            if needed > signal.getitimer(signal.ITIMER_PROF)[0]:
                give_up()
        select_program(x, y, z)

    signal.signal(signal.SIGPROF, give_up)
    builder.set_grid_idx = select_in_time
