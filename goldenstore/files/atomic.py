"""Atomic file replacement and locking, so that an interrupted or concurrent writer never leaves half a file."""

import contextlib
import errno
import fcntl
import os
import re
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

_DESCRIPTOR = re.compile(r"(?:/dev|/proc/\d+)/fd/(\d+)")
_MOST_LINKS = 40


@contextlib.contextmanager
def replacing(target: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yields a temporary path to write. Its content replaces `target` if the block ends without an error.

    A symbolic link is followed and stays a link. A pipe or a device cannot be replaced, so it is sent the content once
    that is complete.

    Args:
        target: The file to create or replace.
        scratch: A folder on the same file system for the temporary file. The default is the target's own.

    Example:
        with replacing(Path("report.json")) as temporary:
            temporary.write_bytes(content)
    """
    if is_stream(target):
        with tempfile.TemporaryDirectory(prefix="golden-") as folder:
            yield Path(folder, "output")
            _send(Path(folder, "output"), target)
        return
    real = real_path(target)
    # A link may lead to another file system than the one that the scratch folder is on.
    beside = scratch if scratch and not target.is_symlink() else real.parent
    temporary = beside / f".golden-{secrets.token_hex(6)}.tmp"
    try:
        if real.exists():  # The old file may be private, and then so is the new one from its first byte.
            temporary.touch(mode=0o600)
        yield temporary
        put_in_place(temporary, real)
    finally:
        temporary.unlink(missing_ok=True)


def put_in_place(finished: Path, target: Path) -> None:
    """Renames `finished` over `target`, or over what that links to, keeping the old file's mode and owners."""
    real = real_path(target)
    with finished.open("rb") as written:
        os.fsync(written.fileno())
    if real.exists():
        old = real.stat()
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with contextlib.suppress(OSError):  # Only root may give a file away, and some file systems have no owners.
                os.chown(finished, owner, group)
        with contextlib.suppress(PermissionError):  # FAT and some network shares have no modes.
            finished.chmod(stat.S_IMODE(old.st_mode))
    try:
        finished.replace(real)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # A single file that is mounted into a container cannot be renamed over.
        shutil.copyfile(finished, real)
        finished.unlink()


def real_path(path: Path) -> Path:
    """Follows the symbolic links in `path`. A loop raises `OSError`, where `Path.resolve` raises `RuntimeError`."""
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
    return real


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device such as /dev/null, or an open descriptor such as /dev/stdout."""
    return _descriptor_of(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def _descriptor_of(path: Path) -> int | None:
    """The number of the open descriptor that the path leads to, such as 1 for /dev/stdout, or else None."""
    for _ in range(_MOST_LINKS):
        path = Path(os.path.realpath(path.parent), path.name)
        if found := _DESCRIPTOR.fullmatch(str(path)):
            return int(found[1])
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _send(finished: Path, stream: Path) -> None:
    # Opening /dev/stdout anew would empty a log that the shell appends to, so its descriptor is used as it is.
    descriptor = _descriptor_of(stream)
    sink = stream.open("wb") if descriptor is None else os.fdopen(descriptor, "wb", closefd=False)
    with sink, finished.open("rb") as source:
        shutil.copyfileobj(source, sink)


def claim(descriptor: int) -> bool:
    """Locks the open file or folder `descriptor` until it is closed. Returns False if another process has the lock.

    On a file system without locks every caller gets True, so a writer must still check or replace its result as a
    whole.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
