"""Captures a worker's standard error in a file, so that it can read what native libraries print.

The supervisor owns the file, and prints what is left in it when the worker ends. A library's last message before a
crash is therefore not lost.
"""

import os
import tempfile

VARIABLE = "_GOLDEN_HELD_STDERR"
"""The environment variable that gives a worker the descriptor of that file."""

_STDERR = 2


class HeldStderr:
    """Until `release`, the process's standard error goes to a file."""

    def __init__(self) -> None:
        self._original = os.dup(_STDERR)
        # The variable is removed, because a process that a kernel starts would inherit it without the file.
        if descriptor := os.environ.pop(VARIABLE, None):
            os.dup2(int(descriptor), _STDERR)
        else:
            with tempfile.TemporaryFile() as file:
                os.dup2(file.fileno(), _STDERR)

    def pass_on(self) -> str:
        """Prints what was written since the last call, and returns it."""
        return print_held(_STDERR, self._original)

    def release(self) -> None:
        self.pass_on()
        os.dup2(self._original, _STDERR)
        os.close(self._original)


def print_held(held: int, terminal: int = _STDERR) -> str:
    """Copies the content of the file descriptor `held` to `terminal`, empties the file, and returns the text."""
    size = os.fstat(held).st_size
    if not size:
        return ""
    content = os.pread(held, size, 0)
    os.ftruncate(held, 0)
    os.lseek(held, 0, os.SEEK_SET)
    with open(terminal, "wb", closefd=False) as output:
        output.write(content)
    return content.decode(errors="replace")
