"""Finds and calls the methods of a file's `TestCase` classes."""

import functools
import importlib.util
import inspect
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from goldenstore.recorders.sources.torch_npu_tests.runners import Test
from goldenstore.recorders.sources.torch_npu_tests.stand_in.decorators import marks_of


def tests_of(path: Path) -> Iterator[Test]:
    """Imports the file and yields its tests in unittest's order, since one's settings may reach the next."""
    ready: set[type] = set()
    for title, owner in list(vars(_import(path)).items()):
        if inspect.isclass(owner) and issubclass(owner, unittest.TestCase):
            for name in unittest.defaultTestLoader.getTestCaseNames(owner):
                call = functools.partial(_call, owner, name, ready)
                yield Test(f"{title}.{name}", name, marks_of(owner, getattr(owner, name)), call)


def _import(path: Path) -> ModuleType:
    loader = importlib.machinery.SourceFileLoader(path.stem, str(path))
    spec = importlib.util.spec_from_file_location(path.stem, path, loader=loader)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _call(owner: Any, name: str, ready: set[type], following: Test | None) -> None:
    """Runs one method. `ready` holds the classes that have been set up."""
    if owner not in ready:
        owner.setUpClass()
        ready.add(owner)
    case = owner(name)
    case.setUp()
    try:
        getattr(case, name)()
    finally:
        case.tearDown()
        case.doCleanups()
