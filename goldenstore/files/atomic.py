"""Keeps a file whole when its writer is interrupted or has a rival."""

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
    """Gives a path to write, whose content becomes that of `target` if the block ends well.

    The path lies beside the target, or in a `scratch` folder on the same file system. A symbolic link is followed and
    stays a link. A pipe or a device cannot be replaced, so it is sent the content once that is complete.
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
    """Renames a file over `target`, or over what that links to, and gives it the old file's mode and owners."""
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
    """Follows symbolic links. `Path.resolve` does too, but raises RuntimeError for a loop of them."""
    real = Path(os.path.realpath(path))
    if real.is_symlink():
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))
    return real


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a device such as /dev/null, or an open descriptor such as /dev/stdout."""
    return _descriptor_of(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def _descriptor_of(path: Path) -> int | None:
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
    """Locks an open file or folder until it is closed. False if another process has it.

    A file system without locks gives it to everyone, so a writer must still check or replace its result as a whole.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True
