"""Publishes a bundle with its checksum, as `golden push` does. Readers never see a partly uploaded bundle."""

import os
import shutil
from pathlib import Path

from goldenstore.bundle import Bundle
from goldenstore.bundle.verifying import damaged_cases
from goldenstore.errors import BundleError, TransferError, UsageError
from goldenstore.files.atomic import replacing
from goldenstore.model.progress import Transfer
from goldenstore.remote.pull import sha256_of, sha256_of_stream
from goldenstore.remote.ranged import open_ranged
from goldenstore.remote.remote import Remote


def push(path: Path, url: str, force: bool = False, progress: Transfer | None = None) -> str:
    """Verifies and uploads a bundle, and returns its URL with a `#sha256=` pin.

    Args:
        path: The local bundle.
        url: Where it goes. A folder, or a URL that ends in `/`, gets the bundle under its own file name.
        force: Replace a file that is there already.
        progress: Is told how many bytes have been sent to a store, and then read back.
    """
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
    with remote.errors_named("write"):
        try:
            if not force and remote.files.exists(remote.path):
                raise FileExistsError
            if remote.scheme == "file":
                _publish_in_folder(path, remote, digest, force)
            else:
                _publish_in_store(path, remote, digest, force, progress or Transfer())
        except FileExistsError:
            raise TransferError(f"{remote.name} exists already; pass --force to replace it") from None
    return f"{remote.name}#sha256={digest}"


def _checksum_file(remote: Remote, digest: str) -> bytes:
    return f"{digest}  {remote.file_name}\n".encode()


def _publish_in_folder(path: Path, remote: Remote, digest: str, force: bool) -> None:
    target = Path(remote.path)
    beside = target.with_name(f"{target.name}.sha256")
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as temporary:
        shutil.copyfile(path, temporary)
        if sha256_of(temporary) != digest:
            raise TransferError(f"the copy for {remote.name} differs from {path}. Nothing was pushed. Try again.")
        if not force and os.path.lexists(target):
            raise FileExistsError
        beside.unlink(missing_ok=True)  # The old checksum would make the new bundle look damaged.
    with replacing(beside) as temporary:
        temporary.write_bytes(_checksum_file(remote, digest))


def _publish_in_store(path: Path, remote: Remote, digest: str, force: bool, progress: Transfer) -> None:
    """Uploads to an object store, which shows an object only once it is complete.

    The mode `create` asks the store to refuse the upload if another writer got there first.
    """
    from fsspec.callbacks import Callback

    class Reporter(Callback):  # type: ignore[misc]
        def relative_update(self, inc: int = 1) -> None:
            progress.advance(inc)

    if force and remote.files.exists(remote.checksum_path):
        remote.files.rm_file(remote.checksum_path)
    progress.begin(path.stat().st_size, 0)
    remote.files.put_file(str(path), remote.path, callback=Reporter(), mode="overwrite" if force else "create")
    _require_stored(path, remote, digest, progress)
    checksum = _checksum_file(remote, digest)
    remote.files.pipe_file(remote.checksum_path, checksum)
    if remote.files.cat_file(remote.checksum_path) != checksum:
        remote.files.rm_file(remote.checksum_path)
        raise TransferError(f"the store altered {remote.name}.sha256, so it was removed. The bundle itself is whole.")


def _require_stored(path: Path, remote: Remote, digest: str, progress: Transfer) -> None:
    """Reads the object back. Its ETag would prove little, since that is not always a hash of the content."""
    progress.begin(path.stat().st_size, 0)
    with remote.errors_named("check the upload of"), open_ranged(remote) or remote.files.open(remote.path) as file:
        stored = sha256_of_stream(file, progress.advance)
    if stored == digest:
        return
    if _holds_a_whole_bundle(remote):  # A store that ignores `create` may hold another writer's upload.
        raise TransferError(f"{remote.name} holds another bundle than {path}; did someone else push at the same time?")
    with remote.errors_named("remove the altered upload"):
        remote.files.rm_file(remote.path)
    raise TransferError(
        f"the store altered the upload of {remote.name}: its SHA-256 is {stored}, not {digest}. It was removed."
    )


def _holds_a_whole_bundle(remote: Remote) -> bool:
    try:
        with Bundle(remote.name, open_ranged(remote) or remote.files.open(remote.path)) as bundle:
            return next(damaged_cases(bundle), None) is None
    except BundleError:
        return False
