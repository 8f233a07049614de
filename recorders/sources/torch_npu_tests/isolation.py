"""Runs a test file in a forked process, in a scratch folder and with a time limit."""

import functools
import gc
import importlib
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, SourceOptions
from goldenstore.recorders.drafting.operator_names import public_name
from goldenstore.recorders.references import all_references
from goldenstore.recorders.sources.torch_npu_tests.findings import Found
from goldenstore.recorders.sources.torch_npu_tests.running import Ended, FileRun, Finished, Listed
from goldenstore.workers.forked import ForkedProcess, Send
from goldenstore.workers.supervision import with_messages


def drafts_of(path: Path, file_id: str, options: SourceOptions) -> Iterator[Draft | Result]:
    """Runs the file's tests, and yields a draft for each case or a result that says why there is none.

    If a test kills its process, it is reported as an error and the remaining tests run in a new one.
    """
    _load_ahead(path)
    remaining = options.file_timeout
    done: set[str] = set()
    while True:
        waiting, death, ended = [file_id], "", False
        with (
            tempfile.TemporaryDirectory(prefix="golden-test-", ignore_cleanup_errors=True) as scratch,
            ForkedProcess(functools.partial(_run_file, path, file_id, options, done, scratch)) as process,
        ):
            while not ended and remaining > 0:
                # Only the wait counts against the file's limit, and not the time that calibrating a case takes.
                started = time.monotonic()
                if not with_messages([process], started + remaining):
                    break
                kind, message = process.receive()
                remaining -= time.monotonic() - started
                if kind == "died":
                    death = message
                    break
                if isinstance(message, Listed):
                    waiting = message.tests
                elif isinstance(message, Ended):
                    ended = True
                elif isinstance(message, Finished):
                    done.add(waiting.pop(0))
                else:
                    yield message.draft() if isinstance(message, Found) else message
        if ended or not waiting:
            return
        if remaining <= 0 or not death:
            reason = f"the file ran past its time limit of {options.file_timeout:g} s; --file-timeout raises it"
            yield from (Result(test, "", "error", reason) for test in waiting)
            return
        yield Result(waiting[0], "", "error", death.replace("the process", "the process that ran the test"))
        if waiting[0] == file_id or len(waiting) == 1:
            return
        done.add(waiting[0])


def _load_ahead(path: Path) -> None:
    """Loads once, in the worker, what each forked process would spend most of its time loading."""
    all_references()
    public_name(torch.add)
    importlib.import_module("numpy.testing")
    text = path.read_bytes()
    if b"pytest" in text:
        importlib.import_module("pytest")
    if b"backward" in text:
        importlib.import_module("torch.fx.experimental.symbolic_shapes")


def _run_file(path: Path, file_id: str, options: SourceOptions, done: set[str], scratch: str, send: Send) -> None:
    """Runs in the forked process, where the tests can neither print into the report nor litter the user's folder."""
    # Garbage is collected after every test, which is slow if it has to go through all of torch's objects.
    gc.freeze()
    sys.dont_write_bytecode = True
    warnings.simplefilter("ignore")
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    sys.stdout = os.fdopen(silence, "w")
    FileRun(path, file_id, options, send).run(done, scratch)
