"""The worker's side. Messages are pickled, which is safe between a process and its own child."""

import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager
from multiprocessing.connection import Connection
from typing import Any, Protocol

from goldenstore.errors import GoldenError


class Retire(Exception):
    """Raised by a handler, after its last reply to a task, when the process must not take another."""


class Handler(Protocol):
    def greeting(self) -> Any:
        """What the supervisor is told once the worker is ready."""

    def handle(self, task: Any) -> Iterator[Any]:
        """The replies to one task. A `GoldenError` stops the whole command."""


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, args=(int(sys.argv[2]),), daemon=True).start()
    # What torch says of a call, such as that out= was resized, is advice for a case's author and noise in a run.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"goldenstore\.")
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    try:
        sys.path[:] = connection.recv()
        opener: AbstractContextManager[Handler] = pickle.loads(connection.recv_bytes())()
        with opener as handler:
            _serve(connection, handler)
    except (EOFError, ConnectionError):
        pass
    except GoldenError as error:
        connection.send(("fatal", error))
    except Exception:  # The worker boundary: the supervisor reports what it was doing.
        connection.send(("broken", traceback.format_exc()))
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Exit hooks wait for the device, which may never answer.


def _serve(connection: Connection, handler: Handler) -> None:
    connection.send(("ready", handler.greeting()))
    while True:
        task = connection.recv()
        try:
            for reply in handler.handle(task):
                connection.send(("reply", reply))
        except Retire:
            connection.send(("retired", None))
            return
        connection.send(("done", None))


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
    os.killpg(0, signal.SIGKILL)
