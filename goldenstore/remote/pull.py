"""Downloads a bundle and checks it, as `golden pull` does. A bundle that fails the check is not kept."""

import contextlib
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import xxhash

from goldenstore.bundle import Bundle
from goldenstore.bundle.verifying import damaged_cases
from goldenstore.errors import BundleError, TransferError
from goldenstore.files.atomic import claim, put_in_place, real_path
from goldenstore.model.progress import Transfer
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.remote.ranged import open_ranged
from goldenstore.remote.remote import Remote

_FIRST_PIECE_BYTES = 1 << 16
_LARGEST_PIECE_BYTES = 16 << 20


def sha256_of(path: Path) -> str:
    """The SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return sha256_of_stream(file)


def sha256_of_stream(file: BinaryIO, advance: Callable[[int], None] = lambda _: None) -> str:
    """The SHA-256 of the rest of `file`, in hexadecimal. `advance` is told the size of each piece that is read."""
    digest = hashlib.sha256()
    while piece := file.read(_LARGEST_PIECE_BYTES):
        digest.update(piece)
        advance(len(piece))
    return digest.hexdigest()


def pull(remote: Remote, target: Path, progress: Transfer | None = None, force: bool = False) -> str:
    """Downloads a bundle, and returns a phrase that says what it was checked against.

    An interrupted download is kept in a hidden file, from which the next call resumes.

    Args:
        remote: The bundle to fetch.
        target: The file to write.
        progress: Is told how many bytes have arrived.
        force: Replace `target` even if it is not a bundle that `pull` may replace.
    """
    with remote.errors_named("read"):
        info = remote.files.info(remote.path)
    # A `#sha256=` pin in the URL takes precedence over the checksum that the server publishes.
    expected = remote.pin or remote.published_checksum()
    version = (remote.name, expected, *(info.get(key) for key in ("size", "ETag", "Last-Modified", "mtime")))
    real = real_path(target)
    real.parent.mkdir(parents=True, exist_ok=True)
    # The partial file is named after the remote file's version, so a download never resumes from another's bytes.
    partial = real.with_name(f".{real.name}.{xxhash.xxh3_64_hexdigest(repr(version).encode())}.download")
    with _held(partial, target) as file:
        _download(remote, file, info.get("size"), progress or Transfer())
        file.flush()
        try:
            checked = _check(remote, partial, expected)
        except (BundleError, TransferError):
            partial.unlink()
            raise
        # A refusal leaves the download in place, so that a second try with --force need not fetch it again.
        with Bundle(partial) as fetched:
            require_replaceable(target, BUNDLE, "pull", force, made_from=[fetched])
        put_in_place(partial, target)
    return checked


@contextlib.contextmanager
def _held(partial: Path, target: Path) -> Iterator[BinaryIO]:
    """Opens the partial download for appending, locked against other processes. An empty one is removed afterwards."""
    with partial.open("ab") as file:
        if not claim(file.fileno()):
            raise TransferError(f"another golden is pulling {target}; wait for it")
        try:
            yield file
        finally:
            if partial.exists() and not file.tell():
                partial.unlink()


def _download(remote: Remote, file: BinaryIO, size: int | None, progress: Transfer) -> None:
    source = open_ranged(remote) if size else None
    if source is None:
        file.seek(file.truncate(0))
    progress.begin(size, file.tell())
    try:
        with remote.errors_named("read"), source or remote.open_stream() as opened:
            if source:
                opened.seek(file.tell())
            # Pieces start small and double, so a poor connection loses little and a good one is soon used in full.
            piece_bytes = _FIRST_PIECE_BYTES
            while piece := opened.read(piece_bytes):
                file.write(piece)
                progress.advance(len(piece))
                piece_bytes = min(2 * piece_bytes, _LARGEST_PIECE_BYTES)
    except TransferError as error:
        if source is None:
            file.seek(file.truncate(0))
            raise
        raise TransferError(f"{error}. Run the same `golden pull` again to go on from there.") from None


def _check(remote: Remote, path: Path, expected: str | None) -> str:
    origin = "its pin" if remote.pin else f"{remote.file_name}.sha256"
    if expected and (actual := sha256_of(path)) != expected:
        raise TransferError(
            f"{remote.name} does not match {origin}: its SHA-256 is {actual}, not {expected}. "
            "Nothing was kept. Try again, or ask for it to be pushed again."
        )
    with Bundle(remote.name, path.open("rb")) as bundle:
        lost = None if expected else next(damaged_cases(bundle), None)
    if lost:
        raise TransferError(f"{remote.name} arrived damaged, first in {lost}. Nothing was kept. Try again.")
    return origin if expected else "its own hashes, since there is no .sha256 file"
