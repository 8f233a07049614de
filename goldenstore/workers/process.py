"""Starts, talks to and stops one worker process, on behalf of its supervisor."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from goldenstore.workers import held_stderr
from goldenstore.workers.channel import MARK, NO_MARK
from goldenstore.workers.serve import Handler
from goldenstore.workers.supervision import Supervised

Opener = Callable[[], AbstractContextManager[Handler]]
"""Makes a worker's handler. It is pickled by the supervisor and called in the worker."""

_STDERR = 2
# With autoload on, a torch_npu that lacks CANN breaks `import torch`.
_VARIABLES = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "PYTHONUNBUFFERED": "1"}
# glibc would hand each freed temporary back to the system, and faulting its pages in again is slow.
_ALLOCATOR = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "THP_MEM_ALLOC_ENABLE": "1",  # torch then asks for huge pages, as NumPy does.
}


class WorkerProcess(Supervised):
    """A worker in a fresh interpreter.

    `multiprocessing` is not used to start it. A forked child would inherit the state of the device, and a spawned one
    would run the user's `__main__` again.
    """

    def __init__(self, opener: Opener, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        # Run as a script, so that no file in the current folder can shadow a module.
        entry = Path(__file__).with_name("entry.py")
        self._held = tempfile.TemporaryFile()  # noqa: SIM115 (closed by stop)
        variables = {
            **_ALLOCATOR,
            **os.environ,
            **_VARIABLES,
            held_stderr.VARIABLE: str(self._held.fileno()),
            **environment,
        }
        if variables.get("TORCH_CPP_LOG_LEVEL", "").upper() in ("2", "3", "ERROR", "FATAL"):
            del variables["TORCH_CPP_LOG_LEVEL"]  # It would hide torch_npu's warning of a CPU fallback.
        self._mark = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (closed by stop)
        self._mark.write(MARK.pack(NO_MARK))
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, str(entry), str(theirs.fileno()), str(os.getpid()), str(self._mark.fileno())],
                pass_fds=[theirs.fileno(), self._held.fileno(), self._mark.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # What a kernel prints must not mix with a report on standard output.
                env=variables,
            )
        self.connection = Connection(ours.detach())
        self.send(sys.path)
        self.send(opener)

    def send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # A dead worker is noticed when its replies are read.
            self.connection.send_bytes(pickle.dumps(message))

    def mark(self) -> int:
        """The part of its task that the worker began last."""
        part: int = MARK.unpack(os.pread(self._mark.fileno(), MARK.size, 0))[0]
        return part

    def stop(self, patience: float = 0.0) -> None:
        """Gives an idle worker some seconds to release its device, then kills it and its children."""
        self._end(patience)
        self._mark.close()

    def _end(self, patience: float) -> None:
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()  # In case it had not yet made its group.
        self._process.wait()
        if not self._held.closed:
            with self._held:
                held_stderr.print_held(self._held.fileno())

    def _reap(self) -> int:
        self._end(patience=5)
        return self._process.returncode
