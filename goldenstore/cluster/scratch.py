"""A task's temporary folder, which goes away even if Ray kills the task's process outright."""

import contextlib
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# The shell waits for a line, and its input ends without one only if the task's process has died. golden's own workers
# then take a moment to notice, and may write to the folder until they have. It waits in the background, since a Ray
# worker kills its own children when its node goes.
_REMOVE_WHEN_ORPHANED = 'exec 3<&0; (read -r line <&3 || { sleep 1; rm -rf -- "$0"; }) &'


def scratch_path() -> Path:
    return Path(tempfile.gettempdir(), f"golden-{secrets.token_hex(8)}")


@contextlib.contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Makes a private folder for the length of the block."""
    command = ["/bin/sh", "-c", _REMOVE_WHEN_ORPHANED, str(path)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    ) as janitor:
        try:
            path.mkdir(mode=0o700)
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)
            janitor.communicate(b"\n")
