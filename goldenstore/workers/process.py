"""One worker process, as its supervisor sees it."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from goldenstore.workers.serve import Handler

Opener = Callable[[], AbstractContextManager[Handler]]
"""Pickled, then called in the worker."""

_STDERR = 2


class WorkerProcess:
    """A fresh interpreter. Unlike `multiprocessing`, it inherits no device state and reruns nobody's `__main__`."""

    def __init__(self, opener: Opener, environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        # Run as a script, so that no file in the current folder can shadow a module.
        entry = Path(__file__).with_name("entry.py")
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, str(entry), str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # What a kernel prints must not mix with a report on standard output.
                # With autoload on, a torch_npu that lacks CANN breaks `import torch`.
                env={**os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "PYTHONUNBUFFERED": "1", **environment},
                start_new_session=True,  # So that whatever a kernel starts is stopped with it.
            )
        self.connection = Connection(ours.detach())
        self.send(sys.path)
        self.send(opener)

    def send(self, message: Any) -> None:
        with contextlib.suppress(ConnectionError):  # A dead worker is noticed when its replies are read.
            self.connection.send_bytes(pickle.dumps(message))

    def receive(self) -> tuple[str, Any]:
        """The next message, or `("died", how)`."""
        try:
            return self.connection.recv()
        except (EOFError, OSError):
            return "died", self._cause_of_death()

    def stop(self, patience: float = 0.0) -> None:
        """Gives an idle worker some seconds to release its device, then kills it and its children."""
        self.connection.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _cause_of_death(self) -> str:
        self.stop(patience=5)
        status = self._process.returncode
        if status >= 0:
            return f"the process exited with status {status}"
        hint = ", perhaps for lack of memory" if status == -signal.SIGKILL else ""
        return f"the process was killed by signal {-status} ({signal.strsignal(-status)}){hint}"
