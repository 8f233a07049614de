"""The script that `golden capture` starts. It runs the user's program as Python itself would have.

Arguments: the spool folder, then SCRIPT or `-m MODULE`, and the program's own. Child processes load this file too.
"""

import atexit
import builtins
import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import runpy
import subprocess
import sys
import threading
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

STARTUP = "startup"
"""The folder in the spool that holds the `sitecustomize` module for child processes."""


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


def observe_after_import(folder: Path, observers: contextlib.ExitStack, is_child: bool) -> None:
    """Arranges for this process to be observed once it imports torch, until `observers` is closed."""
    # golden may be here without being installed, and the program's own search path must not change.
    sys.path.insert(0, str(Path(__file__).parents[3]))
    importlib.import_module("goldenstore")
    del sys.path[0]

    def observe() -> None:
        from goldenstore.recorders.capture.collector import Collector
        from goldenstore.recorders.capture.observer import observing
        from goldenstore.recorders.capture.spool import Settings, Spool

        # A child that outlives the capture finds the folder gone.
        if threading.current_thread() is threading.main_thread() and (settings := Settings.load(folder)):
            spool = Spool(folder).for_this_child() if is_child else Spool(folder)
            spool.prepare()
            observers.enter_context(observing(Collector(spool, settings.name, settings.choice, follows_forks=True)))

    sys.meta_path.insert(0, AfterTorchImport(observe))


def follow_children(folder: Path) -> None:
    """Puts the spool's `sitecustomize` module on the search path of every Python that this process starts.

    `os.environ` is left as the user had it. A child that is given no environment inherits the C library's, which
    `putenv` changes, and one that is given a copy of `os.environ` goes through `subprocess.Popen`.
    """

    def search_path(environment: Mapping[str, str]) -> str:
        own = environment.get("PYTHONPATH")
        return str(folder / STARTUP) + ("" if own is None else os.pathsep + own)

    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_followed(self: Any, *args: Any, **kwargs: Any) -> None:
        if kwargs.get("env") is not None:
            kwargs["env"] = {**kwargs["env"], "PYTHONPATH": search_path(kwargs["env"])}
        start(self, *args, **kwargs)

    os.putenv("PYTHONPATH", search_path(os.environ))
    subprocess.Popen.__init__ = start_followed  # type: ignore[method-assign]


def start_in_child(folder: Path, prefix: str) -> None:
    """Is run by the spool's `sitecustomize` module. It hides that module, and observes this child process.

    A Python of another environment than `prefix` may lack golden's dependencies, so it is not observed.
    """
    startup = str(folder / STARTUP)
    sys.path.remove(startup)
    if own := [part for part in os.environ.pop("PYTHONPATH").split(os.pathsep) if part != startup]:
        os.environ["PYTHONPATH"] = os.pathsep.join(own)
    if sys.prefix == prefix:
        observers = contextlib.ExitStack()
        atexit.register(observers.close)
        observe_after_import(folder, observers, is_child=True)
        follow_children(folder)
    # Ours has taken the place of any module of that name that the user or the system has.
    if (spec := importlib.machinery.PathFinder.find_spec("sitecustomize")) and spec.loader:
        module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


def main() -> None:
    folder, *words = sys.argv[1:]
    with contextlib.ExitStack() as observers:
        observe_after_import(Path(folder), observers, is_child=False)
        follow_children(Path(folder))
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
