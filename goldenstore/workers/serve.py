"""The main loop of a worker process: open the handler, then do the supervisor's tasks one by one.

Messages are pickled, which is safe between a process and its own child.
"""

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
    """The object that does the work inside a worker."""

    def greeting(self) -> Any:
        """What the supervisor is told once the worker is ready."""

    def handle(self, task: Any) -> Iterator[Any]:
        """Yields the replies to one task. Raising a `GoldenError` stops the whole command."""


@functools.cache
def _connection() -> Connection:
    connection = Connection(int(sys.argv[1]))
    os.set_inheritable(connection.fileno(), False)
    return connection


@functools.cache
def line() -> Line:
    """The channel to the supervisor. Call this only inside a worker."""
    return Line(_connection(), int(sys.argv[3]))


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # What torch says of a call, such as that out= was resized, is advice for a case's author and noise in a run.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"goldenstore\.")
    connection = _connection()
    # This reads sys.argv, so it is called before a user's script can replace that.
    line()
    threading.Thread(target=_end_with_parent, args=(int(sys.argv[2]),), daemon=True).start()
    gc.disable()  # Importing torch makes little garbage, and looking for it would take a fifth of the start-up.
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
    gc.enable()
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
    """Kills the worker and its children once the supervisor has gone. Until then, it sends waiting replies."""
    while os.getppid() == parent:
        time.sleep(0.25)
        # If a case hangs, the results of the cases before it must still reach the supervisor.
        with contextlib.suppress(OSError):
            line().flush()
    os.killpg(0, signal.SIGKILL)
