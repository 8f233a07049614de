"""Lets a worker read what its native libraries print, without losing their last words if it dies."""

import os
import tempfile

VARIABLE = "_GOLDEN_HELD_STDERR"
"""The descriptor of a file that the supervisor made for this worker, and prints when the worker has ended."""

_STDERR = 2


class HeldStderr:
    """Until `release`, the process's standard error goes to a file."""

    def __init__(self) -> None:
        self._original = os.dup(_STDERR)
        # Popped, since a process that a kernel starts would have the variable but not the file.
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
    size = os.fstat(held).st_size
    if not size:
        return ""
    content = os.pread(held, size, 0)
    os.ftruncate(held, 0)
    os.lseek(held, 0, os.SEEK_SET)
    with open(terminal, "wb", closefd=False) as output:
        output.write(content)
    return content.decode(errors="replace")
