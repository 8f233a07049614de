"""Runs a test file in a process of its own, in a scratch folder and against the clock."""

import functools
import gc
import importlib
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import NoReturn

import torch

from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, SourceOptions
from goldenstore.recorders.drafting.operator_names import public_name
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.torch_npu_tests.findings import Found
from goldenstore.recorders.sources.torch_npu_tests.running import FileRun, Finished, Listed, Message


def drafts_of(path: Path, file_id: str, options: SourceOptions) -> Iterator[Draft | Result]:
    """A test that kills its process costs only itself: the rest run in a new one."""
    _load_ahead(path)
    remaining = options.file_timeout
    done: set[str] = set()
    while True:
        waiting = [file_id]
        with tempfile.TemporaryDirectory(prefix="golden-test-", ignore_cleanup_errors=True) as scratch:
            reader, writer = Pipe(duplex=False)
            # Starting an interpreter and importing torch would take longer than most files do.
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)
                child = os.fork()
            if not child:
                reader.close()
                _run_child(FileRun(path, file_id, options, functools.partial(_send, writer)), done, scratch)
            writer.close()
            try:
                while waiting:
                    # The clock stands while a case is calibrated.
                    started = time.monotonic()
                    message = _receive(reader, remaining)
                    remaining -= time.monotonic() - started
                    if isinstance(message, Listed):
                        waiting = message.tests
                    elif isinstance(message, Finished):
                        done.add(waiting.pop(0))
                    elif message is None:
                        break
                    else:
                        yield message.draft() if isinstance(message, Found) else message
            finally:
                reader.close()
                os.kill(child, signal.SIGKILL)
                status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if not waiting:
            return
        if remaining <= 0:
            reason = f"the file ran past its time limit of {options.file_timeout:g} s; --file-timeout raises it"
            yield from (Result(test, "", "error", reason) for test in waiting)
            return
        how = f"was killed by signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"exited with {status}"
        yield Result(waiting[0], "", "error", f"the process that ran the test {how}")
        if waiting[0] == file_id or len(waiting) == 1:
            return
        done.add(waiting[0])


def _load_ahead(path: Path) -> None:
    """Loads once, in the worker, what each forked process would spend most of its time loading."""
    all_references()
    public_name(torch.add)
    importlib.import_module("numpy.testing")
    if b"backward" in path.read_bytes():
        importlib.import_module("torch.fx.experimental.symbolic_shapes")


def _send(writer: Connection, message: Message) -> None:
    writer.send_bytes(pickle.dumps(message, protocol=5))  # Earlier protocols copy each array once more.


def _receive(reader: Connection, seconds: float) -> Message | None:
    try:
        return reader.recv() if seconds > 0 and reader.poll(min(seconds, 2e6)) else None
    except (EOFError, OSError):
        return None


def _run_child(run: FileRun, done: set[str], scratch: str) -> NoReturn:
    try:
        os.chdir(scratch)
        gc.freeze()  # Or each collection would walk, and so copy, all that the worker has loaded.
        sys.dont_write_bytecode = True
        warnings.simplefilter("ignore")
        silence = os.open(os.devnull, os.O_WRONLY)
        os.dup2(silence, 1)
        sys.stdout = os.fdopen(silence, "w")
        run.run(done)
    except BaseException:  # Nothing may unwind into the worker's own code, of which this process has a copy.
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
