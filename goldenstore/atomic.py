"""Replaces a file in one step, so that an interrupted write leaves the old one whole."""

import contextlib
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
