"""Publishes a bundle so that nobody sees half of it."""

import os
import shutil
from pathlib import Path

from goldenstore.atomic import replacing
from goldenstore.bundle import Bundle
from goldenstore.bundle.verifying import damaged_cases
from goldenstore.errors import BundleError, TransferError, UsageError
from goldenstore.progress import Transfer
from goldenstore.sharing.pull import sha256_of
from goldenstore.sharing.remote import Remote


def push(path: Path, url: str, force: bool = False, progress: Transfer | None = None) -> str:
    """Returns the bundle's new address, pinned. A URL that ends in `/`, or a folder, gets the bundle's own name."""
    with Bundle(path) as bundle:
        lost = next(damaged_cases(bundle), None)
    if lost:
        raise BundleError(f"{path} is damaged, first in {lost}; `golden verify` lists the rest. Nothing was pushed.")
    remote = Remote(url)
    if remote.is_http:
        raise UsageError(f"{remote.name}: HTTP is for reading; push to the folder that it serves, or to s3://")
    if url.endswith("/") or (remote.scheme == "file" and remote.files.isdir(remote.path)):
        remote = Remote(f"{url.rstrip('/')}/{path.name}")
    digest = sha256_of(path)
    checksum = f"{digest}  {remote.file_name}\n".encode()
    with remote.errors_named("write"):
        try:
            if not force and remote.files.exists(remote.path):
                raise FileExistsError
            if remote.scheme == "file":
                _publish_in_folder(path, Path(remote.path), checksum, force)
            else:
                _publish_in_store(path, remote, checksum, force, progress or Transfer())
        except FileExistsError:
            raise TransferError(f"{remote.name} exists already; pass --force to replace it") from None
    return f"{remote.name}#sha256={digest}"


def _publish_in_folder(path: Path, target: Path, checksum: bytes, force: bool) -> None:
    beside = target.with_name(f"{target.name}.sha256")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as temporary:
        shutil.copyfile(path, temporary)
        if not force and os.path.lexists(target):
            raise FileExistsError
        beside.unlink(missing_ok=True)  # No checksum is better than the last bundle's.
    with replacing(beside) as temporary:
        temporary.write_bytes(checksum)


def _publish_in_store(path: Path, remote: Remote, checksum: bytes, force: bool, progress: Transfer) -> None:
    """An object appears only when its upload is complete, and `create` has the store refuse a second writer."""
    from fsspec.callbacks import Callback

    class Reporter(Callback):  # type: ignore[misc]
        def relative_update(self, inc: int = 1) -> None:
            progress.advance(inc)

    if force and remote.files.exists(remote.checksum_path):
        remote.files.rm_file(remote.checksum_path)
    progress.begin(path.stat().st_size, 0)
    remote.files.put_file(str(path), remote.path, callback=Reporter(), mode="overwrite" if force else "create")
    remote.files.pipe_file(remote.checksum_path, checksum)
