"""Runs a library's own pytest tests in Triton's interpreter, to compare what they catch with what a suite does.

    python -m benchmarks.real_kernels.own_tests TREE [PYTEST_ARGUMENT...]

A test is skipped if it makes a large tensor or needs much CPU time, so a pass speaks only for the small ones.
"""

import importlib
import math
import random
import re
import signal
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.real_kernels.libraries import find_package, load_library

MOST_ELEMENTS = 300_000
MOST_SECONDS = 1.0
MOST_SECONDS_IN_ALL = 8.0
_UNUSED_IMPORTS = (  # Liger's test helpers import these for its tests of whole models.
    *("tokenizers", "tokenizers.models", "tokenizers.pre_tokenizers", "tokenizers.trainers"),
    *("transformers", "transformers.tokenization_utils_base"),
)
_FACTORIES = (torch.randn, torch.rand, torch.empty, torch.zeros, torch.ones, torch.randint, torch.full)


class _SmallAndOnTheHost(TorchFunctionMode):
    """Puts on the CPU what a test asks for on a card, and skips the test before it fills a large tensor."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def on_host(value: Any) -> Any:
            is_card = isinstance(value, str | torch.device) and re.fullmatch(r"(cuda|npu)(:\d+)?", str(value))
            return "cpu" if is_card else value

        args, kwargs = [*map(on_host, args)], {name: on_host(value) for name, value in (kwargs or {}).items()}
        if function in _FACTORIES:
            shape = next((value for value in (*args, kwargs.get("size")) if isinstance(value, list | tuple)), args)
            if math.prod(shape) > MOST_ELEMENTS:
                pytest.skip("too large for the interpreter")
        return function(*args, **kwargs)


class _UseGems(TorchDispatchMode):
    """Stands in for `flag_gems.use_gems`, which would also replace the CPU operators that the kernels' hosts call."""

    def __init__(self, package: Path) -> None:
        super().__init__()
        self._names = dict(re.findall(r'\(\s*"([\w.]+)",\s*(\w+)', (package / "__init__.py").read_text()))

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = self._names.get(operator.__name__.removesuffix(".default"))
        function = getattr(importlib.import_module("flag_gems.ops"), name) if name else operator
        return function(*args, **(kwargs or {}))


class _Limits:
    """A pytest plug-in that applies the limits, and counts the tests that launched a kernel."""

    def __init__(self) -> None:
        self.launching: set[str] = set()
        self._deadline = math.inf

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        random.Random(0).shuffle(items)  # If the time runs out, the tests that ran are a fair sample.
        self._deadline = time.process_time() + MOST_SECONDS_IN_ALL

    def pytest_runtest_setup(self) -> None:
        if time.process_time() > self._deadline:
            pytest.skip("out of time")

    @pytest.fixture(autouse=True)
    def _within_limits(self, request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
        builder = importlib.import_module("triton.runtime.interpreter").interpreter_builder
        set_grid: Callable[..., None] = builder.set_grid_dim
        monkeypatch.setattr(
            builder, "set_grid_dim", lambda *grid: (self.launching.add(request.node.nodeid), set_grid(*grid))
        )
        signal.signal(signal.SIGPROF, lambda *details: pytest.skip("too slow for the interpreter"))
        signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
        with _SmallAndOnTheHost():
            yield
        signal.setitimer(signal.ITIMER_PROF, 0)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        passed = {report.nodeid for report in terminalreporter.stats.get("passed", [])}
        terminalreporter.write_line(f"{len(passed & self.launching)} of the passing tests launched a kernel")


def main(tree: Path, pytest_arguments: list[str]) -> int:
    importlib.import_module("torch.fx.experimental.symbolic_shapes")  # torch would import it in the first test's time.
    load_library(tree)
    package = find_package(tree)
    if package.name == "flag_gems":
        vars(importlib.import_module("flag_gems")).update(device="cpu", use_gems=lambda: _UseGems(package))
    sys.modules.update({name: mock.MagicMock(__version__="5.0.0", __spec__=None) for name in _UNUSED_IMPORTS})
    # The library has a package called `tests` too, which must take the place of ours.
    for name in [name for name in sys.modules if name.partition(".")[0] == "tests"]:
        del sys.modules[name]
    sys.path.insert(0, str(tree))
    return pytest.main(
        ["-p", "no:cacheprovider", "-c", "/dev/null", "--rootdir", str(tree), *pytest_arguments], [_Limits()]
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
