"""Imports a test file against the stand-in for torch_npu, and runs its tests.

This patches torch and unittest for good, so it must be done in a process that is thrown away afterwards.
"""

import ast
import contextlib
import functools
import gc
import itertools
import os
import sys
import traceback
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.executor import describe_error
from goldenstore.execution.message_patterns import SlowPattern
from goldenstore.model.case import Requirements
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.seeding import seed_global_streams
from goldenstore.recorders.sources.torch_npu_tests import reading
from goldenstore.recorders.sources.torch_npu_tests.collector import Collector, Enough, Method
from goldenstore.recorders.sources.torch_npu_tests.findings import Found
from goldenstore.recorders.sources.torch_npu_tests.runners import Test, with_unittest
from goldenstore.recorders.sources.torch_npu_tests.stand_in import modules
from goldenstore.recorders.sources.torch_npu_tests.stand_in.assertions import TestCase
from goldenstore.recorders.sources.torch_npu_tests.tracer import BrokenReference, Tracer
from goldenstore.recorders.sources.torch_npu_tests.values import is_out_of_memory

SKIPPED_UPSTREAM = "the test is marked as skipped; --include-skipped takes it in"
SEVERAL_DEVICES = "the test needs several devices"


class Listed(NamedTuple):
    """The ids of the tests that are about to run."""

    tests: list[str]


class Finished(NamedTuple):
    """The test with this id has ended, and all its cases have been sent."""

    test: str


class Ended(NamedTuple):
    """Nothing more will be sent for this file."""


Message = Listed | Finished | Ended | Found | Result


class FileRun:
    """Runs the tests of one file, and reports what they give through `send`."""

    def __init__(self, path: Path, file_id: str, options: SourceOptions, send: Callable[[Message], None]) -> None:
        self._path = path
        self._id = file_id
        self._options = options
        self._send = send
        self._tracer = Tracer()
        self._start = Path.cwd()
        self._discarded: list[reading.Discarded] = []

    def run(self, done: set[str], scratch: str) -> None:
        """Runs the tests in the folder `scratch`, but for those in `done`, which an earlier process has dealt with."""
        os.chdir(scratch)
        sys.path.insert(0, str(self._path.parent))
        sys.argv[:] = [str(self._path)]
        torch.set_num_threads(1)
        modules.install(self._tracer, self._family)
        self._begin(Method(self._id, self._path.stem, ""), lambda _: None)
        with self._tracer:
            try:
                self._collect(functools.partial(self._run_tests, done))
            except (Exception, SystemExit, BrokenReference) as error:  # The user's file may raise anything.
                self._send(self._failure(self._id, error, "importing the file"))
        self._send(Ended())

    def _collect(self, run: Callable[[list[Test]], None]) -> None:
        """Finds the file's tests with the runner that they are written for, and passes them to `run`."""
        tree = ast.parse(self._path.read_bytes(), str(self._path))
        if framework := reading.other_framework(tree):
            raise Unsupported(
                f"the file tests {framework}, and golden runs only tests of torch and torch_npu; "
                "a suite can state the same cases"
            )
        self._discarded = reading.discarded_comparisons(tree)
        if not reading.needs_pytest(tree):
            return run(list(with_unittest.tests_of(self._path)))
        from goldenstore.recorders.sources.torch_npu_tests.runners import with_pytest

        # Where a project has no configuration file, pytest looks for `conftest.py` up to the folder it is started in.
        starts = [folder for folder in (self._start, self._options.folder) if folder]
        inside = (path for folder in starts if self._path.is_relative_to(path := (self._start / folder).resolve()))
        return with_pytest.run_session(self._path, next(inside, self._path.parent), run)

    def _run_tests(self, done: set[str], found: list[Test]) -> None:
        if not found:
            self._send(Result(self._id, "", "skipped", "the file has no test that unittest or pytest would run"))
        tests = {test_id: test for test in found if (test_id := f"{self._id}/{test.title}") not in done}
        self._send(Listed(list(tests)))
        refusals = {test_id: self._refusal(test_id, test) for test_id, test in tests.items()}
        following = dict(itertools.pairwise(test for test_id, test in tests.items() if not refusals[test_id]))
        for test_id, test in tests.items():
            if refusal := refusals[test_id]:
                self._send(refusal)
            else:
                self._run_test(test_id, test, following.get(test))
            self._send(Finished(test_id))
            gc.collect()

    def _refusal(self, test_id: str, test: Test) -> Result | None:
        """The result for a test whose marks keep it from running."""
        if test.marks.get("devices", 1) > 1:
            return Result(test_id, "", "skipped", SEVERAL_DEVICES)
        if "skipped" in test.marks and not self._options.include_skipped:
            return Result(test_id, "", "skipped", SKIPPED_UPSTREAM, notes={"skip": str(test.marks["skipped"])})
        return None

    def _begin(self, method: Method, emit: Callable[[Found | Result], None]) -> Collector:
        collector = TestCase.collector = self._tracer.listener = Collector(self._tracer, method, str(self._path), emit)
        # These tests draw from NumPy without seeding it.
        seed_global_streams(self._options.seed, self._path.stem, method.name)
        return collector

    def _family(self) -> str:
        """The chip that a test is told it has. Its cases then hold for that chip alone."""
        method = TestCase.collector.method
        asked, supported = self._options.soc or "Ascend910B", method.requires.soc
        family = asked if not supported or asked in supported else supported[0]
        method.requires = replace(method.requires, soc=(family,))
        return family

    def _run_test(self, test_id: str, test: Test, following: Test | None) -> None:
        marks = test.marks
        requires = Requirements(marks.get("soc", ()), {key: marks[key] for key in ("cann", "driver") if key in marks})
        tags = ("skipped-upstream",) * ("skipped" in marks)
        method = Method(test_id, self._path.stem, test.name, requires, tags, test.notes, self._discarded)
        collector = self._begin(method, self._send)
        collector.most = self._options.max_comparisons
        failure = None
        with contextlib.suppress(Enough):
            try:
                test.call(following)
            except (Exception, SystemExit, BrokenReference) as error:  # The user's test may raise anything.
                failure = self._failure(test_id, error, "the test")
            try:
                with torch._C.DisableTorchFunction():
                    collector.finish(completed=failure is None)
            except SlowPattern as error:
                failure = self._failure(test_id, error, "the test")
        if failure:
            self._send(failure)
        elif not collector.reported:
            self._send(Result(test_id, "", "skipped", collector.reason or "the test runs no operator on the device"))

    def _failure(self, test: str, error: BaseException, doing: str) -> Result:
        """The result for an exception that stopped a test or the import. `doing` says which of the two it was."""
        status: Any = "skipped"
        if isinstance(error, Unsupported):
            reason = str(error)
        elif isinstance(error, BrokenReference | SlowPattern):
            status, reason = "error", str(error)
        elif isinstance(error, unittest.SkipTest):
            reason = f"the test skipped itself: {error}"
        elif isinstance(error, ImportError) and str(error.name).startswith("torch_npu"):
            reason = f"the stand-in for torch_npu lacks something: {str(error).removesuffix(' (unknown location)')}"
        elif isinstance(error, ImportError) and modules.is_imitated(str(error.name).partition(".")[0]):
            reason = "the file needs more of vllm_ascend than its operators, and vllm is not installed"
        elif isinstance(error, ModuleNotFoundError):
            reason = f"{error.name} is not installed"
        elif is_out_of_memory(error):
            reason = "not enough memory"
        else:
            reason = f"{doing} raised {describe_error(error)[:200]}"
            # A test may stop because the CPU is not the device. An undefined name has no such excuse.
            status = "error" if test == self._id or isinstance(error, NameError) else status
        lines = [
            line
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == str(self._path)
        ]
        notes = {"test": f"{self._path.name}:{lines[-1]}"} if lines else {}
        return Result(test, "", status, reason, notes=notes, traceback="".join(traceback.format_exception(error)))
