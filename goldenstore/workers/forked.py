"""A supervised copy of the present process, for short work that would spend most of its time importing torch."""

import functools
import gc
import os
import pickle
import signal
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from goldenstore.workers.supervision import Supervised

Send = Callable[[Any], None]


class ForkedProcess(Supervised):
    """Calls `run(send)` in a forked child. Whatever it sends arrives as `("reply", content)`.

    Fork only from a process that has opened no device. The child stays in its parent's process group, so it ends
    when the worker that forked it is stopped.
    """

    def __init__(self, run: Callable[[Send], None]) -> None:
        self.connection, writer = Pipe(duplex=False)
        self._status: int | None = None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork in a process with threads.
            self._pid = os.fork()
        if not self._pid:
            self.connection.close()
            _run_child(run, writer)
        writer.close()

    def __enter__(self) -> "ForkedProcess":
        return self

    def __exit__(self, *exception: object) -> None:
        self._reap()

    def _reap(self) -> int:
        if self._status is None:
            self.connection.close()
            os.kill(self._pid, signal.SIGKILL)
            self._status = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return self._status


def _run_child(run: Callable[[Send], None], writer: Connection) -> NoReturn:
    try:
        gc.freeze()  # Otherwise each collection would walk, and so copy, all that the parent has loaded.
        run(functools.partial(_send, writer))
    except BaseException:  # Nothing may unwind into the parent's code, of which this process has a copy.
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def _send(writer: Connection, content: Any) -> None:
    writer.send_bytes(pickle.dumps(("reply", content), protocol=5))  # Earlier protocols copy each array once more.
