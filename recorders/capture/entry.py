"""The script that `golden capture` starts. It runs the user's program as Python itself would have.

Arguments: the spool folder, the cases' name, the two caps, then SCRIPT or `-m MODULE`, and the program's own.
"""

import builtins
import contextlib
import importlib.machinery
import importlib.util
import runpy
import sys
import threading
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any


class AfterTorchImport:
    """An import hook that calls `then` as soon as the program has imported torch.

    A program may set thread counts and visible devices before it imports torch, so we must not import it first.
    """

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then
        self._searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self._searching:
            return None
        self._searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_then_observe(module: types.ModuleType) -> None:
                execute(module)
                sys.meta_path.remove(self)
                self._then()

            spec.loader.exec_module = execute_then_observe  # type: ignore[method-assign]
        return spec


def run_program(words: list[str]) -> None:
    """Runs `SCRIPT ARGS...` or `-m MODULE ARGS...` in this process, as `__main__`."""
    if words[0] == "-m":
        sys.argv, sys.path[0] = words[1:], str(Path.cwd())
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
        return
    script = Path(words[0]).absolute()
    sys.argv, sys.path[0] = words, str(script.resolve().parent)
    # runpy would put the old `__main__` back when the script returns. This module stays in place, for the threads and
    # exit handlers that outlive the script.
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", str(script))
    vars(main).update(__file__=str(script), __builtins__=builtins, __loader__=loader, __cached__=None)
    exec(compile(script.read_bytes(), str(script), "exec", dont_inherit=True), vars(main))


def main() -> None:
    folder, name, max_calls, max_bytes, *words = sys.argv[1:]
    # golden may be here without being installed, and the program's own search path must not change.
    sys.path[0] = str(Path(sys.argv[0]).parents[3])
    importlib.import_module("goldenstore")

    def observe() -> None:
        from goldenstore.recorders.capture.collector import Collector
        from goldenstore.recorders.capture.observer import observing
        from goldenstore.recorders.capture.spool import Caps, Spool

        if threading.current_thread() is threading.main_thread():
            observers.enter_context(
                observing(Collector(Spool(Path(folder)), name, Caps(int(max_calls), int(max_bytes))))
            )

    with contextlib.ExitStack() as observers:
        sys.meta_path.insert(0, AfterTorchImport(observe))
        try:
            run_program(words)
        except Exception as error:  # Show the program's error as Python would, without our frames.
            trace = error.__traceback__
            while trace and trace.tb_frame.f_globals is globals():
                trace = trace.tb_next
            sys.excepthook(type(error), error.with_traceback(trace), trace)
            sys.exit(1)


if __name__ == "__main__":
    main()
