"""Imports a test file against the stand-in for torch_npu, and runs its tests.

This patches torch and unittest for good, so it must be done in a process that is thrown away afterwards.
"""

import contextlib
import gc
import importlib.util
import inspect
import sys
import traceback
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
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
from goldenstore.recorders.sources.torch_npu_tests.collector import Collector, Enough, Method
from goldenstore.recorders.sources.torch_npu_tests.findings import Found
from goldenstore.recorders.sources.torch_npu_tests.stand_in import modules
from goldenstore.recorders.sources.torch_npu_tests.stand_in.assertions import TestCase
from goldenstore.recorders.sources.torch_npu_tests.stand_in.decorators import marks_of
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


Message = Listed | Finished | Found | Result


class FileRun:
    """Runs the tests of one file, and reports what they give through `send`."""

    def __init__(self, path: Path, file_id: str, options: SourceOptions, send: Callable[[Message], None]) -> None:
        self._path = path
        self._id = file_id
        self._options = options
        self._send = send
        self._tracer = Tracer()
        self._ready: set[type] = set()

    def run(self, done: set[str]) -> None:
        """Runs every test but those whose ids are in `done`, which an earlier process has dealt with."""
        torch.set_num_threads(1)
        modules.install(self._tracer, self._family)
        self._begin(Method(self._id, self._path.stem, ""), lambda _: None)
        with self._tracer:
            try:
                tests = {test: found for test, found in self._tests(self._import()) if test not in done}
            except (Exception, SystemExit, BrokenReference) as error:  # The user's file may raise anything.
                self._send(self._failure(self._id, error, "importing the file"))
                tests = {}
            else:
                if not tests and not done:
                    self._send(Result(self._id, "", "skipped", "the file has no unittest.TestCase with a test method"))
            self._send(Listed(list(tests)))
            for test, (owner, name) in tests.items():
                self._run_test(test, owner, name)
                self._send(Finished(test))
                gc.collect()

    def _import(self) -> ModuleType:
        sys.path.insert(0, str(self._path.parent))
        sys.argv[:] = [str(self._path)]
        loader = importlib.machinery.SourceFileLoader(self._path.stem, str(self._path))
        spec = importlib.util.spec_from_file_location(self._path.stem, self._path, loader=loader)
        assert spec is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def _tests(self, module: ModuleType) -> Iterator[tuple[str, tuple[Any, str]]]:
        for title, owner in list(vars(module).items()):
            if inspect.isclass(owner) and issubclass(owner, unittest.TestCase):
                # In unittest's order, since a setting that one test leaves on applies to the next.
                for name in unittest.defaultTestLoader.getTestCaseNames(owner):
                    yield f"{self._id}/{title}.{name}", (owner, name)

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

    def _run_test(self, test: str, owner: Any, name: str) -> None:
        marks = marks_of(owner, getattr(owner, name))
        if marks.get("devices", 1) > 1:
            return self._send(Result(test, "", "skipped", SEVERAL_DEVICES))
        if "skipped" in marks and not self._options.include_skipped:
            return self._send(Result(test, "", "skipped", SKIPPED_UPSTREAM, notes={"skip": str(marks["skipped"])}))
        requires = Requirements(marks.get("soc", ()), {key: marks[key] for key in ("cann", "driver") if key in marks})
        method = Method(test, self._path.stem, name, requires, ("skipped-upstream",) * ("skipped" in marks))
        collector = self._begin(method, self._send)
        collector.most = self._options.max_comparisons
        failure = None
        with contextlib.suppress(Enough):
            try:
                self._call(owner, name)
            except (Exception, SystemExit, BrokenReference) as error:  # The user's test may raise anything.
                failure = self._failure(test, error, "the test")
            try:
                with torch._C.DisableTorchFunction():
                    collector.finish(completed=failure is None)
            except SlowPattern as error:
                failure = self._failure(test, error, "the test")
        if failure:
            self._send(failure)
        elif not collector.reported:
            self._send(Result(test, "", "skipped", collector.reason or "the test runs no operator on the device"))
        return None

    def _call(self, owner: Any, name: str) -> None:
        if owner not in self._ready:
            owner.setUpClass()
            self._ready.add(owner)
        case = owner(name)
        case.setUp()
        try:
            getattr(case, name)()
        finally:
            case.tearDown()
            case.doCleanups()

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
