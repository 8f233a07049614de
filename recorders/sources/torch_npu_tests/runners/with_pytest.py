"""Has pytest itself collect a file's tests and run them, with their parameters, fixtures, marks and `conftest.py`."""

import functools
import importlib
import os
import sys
import unittest
from collections.abc import Callable, Generator
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks

from goldenstore.errors import Unsupported
from goldenstore.recorders.sources.torch_npu_tests.runners import Test
from goldenstore.recorders.sources.torch_npu_tests.stand_in.assertions import raises
from goldenstore.recorders.sources.torch_npu_tests.stand_in.decorators import marks_of

# A project's own options may start processes, stop at the first failure or write reports, so they are left out.
_OPTIONS = (
    "--noconftest", "--assert=plain", "--capture=no", "--tb=native", "--runxfail",
    "-p", "no:cacheprovider", "-p", "no:faulthandler", "-p", "no:warnings",
    "-o", "addopts=", "-o", "required_plugins=", "-o", f"log_file={os.devnull}",
)  # fmt: skip


def run_session(path: Path, start: Path, run: Callable[[list[Test]], None]) -> None:
    """Collects the file as `pytest FILE` would in the folder `start`, and passes its tests to `run`.

    The tests can be called only until `run` returns. Afterwards this raises whatever kept the file, or a part of it,
    from being collected.
    """
    scratch = Path.cwd()
    session = _Session(path, scratch, run)
    os.environ.pop("PYTEST_ADDOPTS", None)
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    vars(pytest)["raises"] = raises
    os.chdir(start)
    status = pytest.main([str(path), f"--basetemp={scratch / 'pytest'}", *_OPTIONS], plugins=[session])
    if session.errors:
        raise session.explained(session.errors[0])
    if not session.ran:
        raise RuntimeError(f"pytest stopped with exit status {int(status)} before it had collected the file")


class _Session:
    """The pytest plugin that hands the collected tests over, and notes the exception that ends each."""

    def __init__(self, path: Path, scratch: Path, run: Callable[[list[Test]], None]) -> None:
        self.errors: list[BaseException] = []
        """What went wrong outside any test."""
        self.ran = False
        self._path = path
        self._scratch = scratch
        self._run = run
        self._items: dict[Test, pytest.Function] = {}
        self._raised: list[BaseException] = []
        self._left_out: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_load_initial_conftests(self, early_config: pytest.Config) -> None:
        """Loads each `conftest.py` from pytest's root down to the file, but for those that need a missing package.

        pytest would give up at the first of those. Yet a project's outer one often imports a whole serving stack, which
        a host without an NPU lacks and an operator's test does not use.
        """
        os.chdir(self._scratch)
        root = early_config.rootpath
        for folder in reversed(self._path.parents):
            conftest = folder / "conftest.py"
            if not (folder.is_relative_to(root) and conftest.is_file()):
                continue
            try:
                early_config.pluginmanager.register(_import_conftest(conftest), f"conftest of {folder}")
            except ModuleNotFoundError as error:
                self._left_out.append(f"{conftest.relative_to(root)} is left out, as {error.name} is not installed")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.skipped and isinstance(report.longrepr, tuple):
            self.errors.append(unittest.SkipTest(report.longrepr[2].removeprefix("Skipped: ")))

    def pytest_exception_interact(self, call: pytest.CallInfo[Any]) -> None:
        if call.when == "collect" and call.excinfo:
            self.errors.append(call.excinfo.value)

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> bool:
        self.errors.append(excinfo.value)
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, None, None]:
        yield  # For a `TestCase` method, pytest fills the exception in only now.
        if call.excinfo:
            self._raised.append(call.excinfo.value)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        self._items = {self._test(item): item for item in session.items if isinstance(item, pytest.Function)}
        # The recorder has read these marks, and decides for itself whether a skipped test runs.
        for node in {node for item in session.items for node in item.listchain()}:
            node.own_markers[:] = [mark for mark in node.own_markers if mark.name not in ("skip", "skipif")]
        self.ran = True
        if self._items or not self.errors:
            self._run(list(self._items))
        return True

    def _test(self, item: pytest.Function) -> Test:
        marks = marks_of(item.cls, item.function)
        if skip := evaluate_skip_marks(item):
            marks["skipped"] = skip.reason
        title = ".".join([*(node.name for node in item.listchain() if isinstance(node, pytest.Class)), item.name])
        notes = {"conftest": "; ".join(self._left_out)} if self._left_out else {}
        return Test(title, item.name, marks, functools.partial(self._call, item), notes)

    def _call(self, item: pytest.Function, following: Test | None) -> None:
        self._raised.clear()
        item.ihook.pytest_runtest_protocol(item=item, nextitem=self._items[following] if following else None)
        if self._raised:
            raise self.explained(self._raised[0])

    def explained(self, error: BaseException) -> BaseException:
        """Turns one of pytest's own exceptions into the ordinary one that means the same."""
        if isinstance(error, pytest.Collector.CollectError):
            return error.__cause__ or error
        if isinstance(error, pytest.FixtureLookupError):
            return Unsupported("; ".join([f"there is no fixture '{error.argname}'", *self._left_out]))
        if isinstance(error, pytest.skip.Exception):
            return unittest.SkipTest(error.msg or "").with_traceback(error.__traceback__)
        if isinstance(error, pytest.fail.Exception):
            return AssertionError(error.msg).with_traceback(error.__traceback__)
        return error


def _import_conftest(path: Path) -> ModuleType:
    """Imports the file under the name that pytest gives it, which includes the packages that it is in."""
    top = next(folder for folder in path.parents if not (folder / "__init__.py").is_file())
    name = ".".join(path.relative_to(top).with_suffix("").parts)
    sys.path.insert(0, str(top))
    sys.modules.pop(name, None)  # Outside packages, every one of these files has the same name.
    return importlib.import_module(name)
