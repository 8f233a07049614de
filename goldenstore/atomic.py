"""Keeps a file whole when its writer is interrupted or has a rival."""

import contextlib
import fcntl
import os
import secrets
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Gives a path to write, which becomes `target` if the block ends well.

    It lies beside the target, or in a `scratch` folder on the same file system.
    """
    temporary = (scratch or target.parent) / f".golden-{secrets.token_hex(6)}.tmp"
    try:
        yield temporary
        with temporary.open("rb") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def claim(descriptor: int) -> bool:
    """Locks an open file or folder until it is closed. False if another process has it.

    A file system without locks gives it to everyone, so a writer must still check or replace its result as a whole.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
