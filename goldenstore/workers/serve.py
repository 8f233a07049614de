"""The worker's side. Messages are pickled, which is safe between a process and its own child."""

import contextlib
import functools
import gc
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
from goldenstore.workers.channel import Line


class Retire(Exception):
    """Raised by a handler, after its last reply to a task, when the process must not take another."""


class Handler(Protocol):
    def greeting(self) -> Any:
        """What the supervisor is told once the worker is ready."""

    def handle(self, task: Any) -> Iterator[Any]:
        """The replies to one task. A `GoldenError` stops the whole command."""


@functools.cache
def _connection() -> Connection:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    return connection


@functools.cache
def line() -> Line:
    """In a worker, its line to the supervisor."""
    return Line(_connection(), int(sys.argv[3]))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What torch says of a call, such as that out= was resized, is advice for a case's author and noise in a run.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"goldenstore\.")
    connection = _connection()
    line()  # Before a user's script can replace sys.argv.
    threading.Thread(target=_end_with_parent, args=(int(sys.argv[2]),), daemon=True).start()
    try:
        sys.path[:] = connection.recv()
        opener: AbstractContextManager[Handler] = pickle.loads(connection.recv_bytes())()
        with opener as handler:
            _serve(connection, handler)
    except (EOFError, ConnectionError):
        pass
    except GoldenError as error:
        line().send("fatal", error)
    except Exception:  # The worker boundary: the supervisor reports what it was doing.
        line().send("broken", traceback.format_exc())
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Exit hooks wait for the device, which may never answer.


def _serve(connection: Connection, handler: Handler) -> None:
    gc.freeze()  # Otherwise every full collection walks all of torch's objects again.
    line().send("ready", handler.greeting())
    while True:
        task = connection.recv()
        try:
            for reply in handler.handle(task):
                line().send("reply", reply)
        except Retire:
            line().send("retired")
            return
        line().send("done")


def _end_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.25)
        with contextlib.suppress(OSError):  # What waits behind a case that hangs is not lost with it.
            line().flush()
    os.killpg(0, signal.SIGKILL)
