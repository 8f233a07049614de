"""Records and replays in the test's own process, which spares the seconds that a worker takes to start."""

import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from click.testing import CliRunner

from goldenstore.bundle import BundleWriter, Manifest
from goldenstore.cli import golden as golden_group
from goldenstore.execution.operators import Operators
from goldenstore.model.case import Case
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, SourceOptions
from goldenstore.recorders.drafting.program_builder import ProgramBuilder
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.listing import list_plans
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.replay.watching.watch import watched
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging

ROOT = Path(__file__).parents[1]


def write(path, text):
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def record_source(source, seed=0, soc=None, **options):
    """A `Recording` for each case of a source, or the `Result` that says why there is none."""
    asked = RecordOptions(SourceOptions(seed, soc), **options)
    return [outcome for plan in list_plans([str(source)], asked.source) for outcome in record_plan(plan, asked)]


def record_suite(text, seed=0, **options):
    """The recordings of a suite named `suite`, every case of which must record."""
    with tempfile.TemporaryDirectory() as folder:
        outcomes = record_source(write(Path(folder, "suite.yaml"), text), seed, **options)
    for outcome in outcomes:
        assert not isinstance(outcome, Result), f"{outcome.id}: {outcome.reason}\n{outcome.traceback}"
    return outcomes


def record_call(op, *args, reference=None, case_id="call", **kwargs):
    """The recording of one call on live tensors."""
    builder, blobs = ProgramBuilder(), []
    builder.step(op, args, kwargs)
    case = Case(case_id, op, (builder.finish(blobs),))
    return record_draft(Draft(case, blobs, {op: reference} if reference else {}))


def replay_case(recording, kernel=None, repeat=1, standards=(), **judging):
    """The CPU self-check's `Result`, with `kernel` in the place of the case's operator if one is given."""
    kernels = {recording.case.op: watched(kernel)} if kernel else {}
    with CpuDevice(DeviceSpec("cpu")) as device:
        operators = Operators(kernels, all_references(), device.operator)
        return CaseRunner(device, operators, Judge(Judging(tuple(standards), **judging)), repeat).run(recording)


def write_bundle(path, recordings):
    with BundleWriter.create(path, Manifest()) as writer:
        for recording in recordings:
            writer.add(recording)
    return path


def golden(*words):
    """Runs a command in this process. An exception that a user would see as a traceback fails the test."""
    return CliRunner().invoke(golden_group, [str(word) for word in words], catch_exceptions=False)


def golden_process(*words, **popen_options):
    """Starts a command as a user would, for tests of signals, limits and imports."""
    return subprocess.Popen(
        [sys.executable, "-m", "goldenstore", *map(str, words)],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **popen_options,
    )
