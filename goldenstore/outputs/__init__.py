"""The rule for every output: it replaces only a file of its own kind that the same command wrote, unless forced.

A forgotten name before a glob, as in `golden merge -o a?.h5`, makes an input the output. So a file's name proves
nothing, and its content is asked who wrote it. `goldenstore.files.atomic` does the writing itself.
"""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from goldenstore.bundle import Bundle
from goldenstore.errors import UsageError
from goldenstore.files.atomic import is_stream, real_path
from goldenstore.outputs.bundles import bundle_origin
from goldenstore.outputs.texts import csv_origin, html_origin, json_origin, junit_origin

BUNDLE = ".h5"
"""A kind of output goes by its usual suffix, whatever the file is really called."""

_TEXT_ORIGINS = {".json": json_origin, ".html": html_origin, ".xml": junit_origin, ".csv": csv_origin}
_NOUNS = {BUNDLE: "a bundle", ".json": "JSON", ".html": "a page", ".xml": "JUnit XML", ".csv": "a CSV file"}


class NotOurs(UsageError):
    """An output would replace a file that the command did not write."""

    def __init__(self, path: Path, what: str) -> None:
        super().__init__(
            f"this would overwrite {path}, which {what}. "
            "Name another file to write, or replace it with --force (force=True in Python)"
        )


def require_replaceable(
    path: Path, kind: str, command: str, force: bool = False, made_from: Sequence[Bundle] = ()
) -> None:
    """Raises unless `command` may write a file of this `kind` at `path`. Call it before the work starts.

    `made_from` are the bundles that `merge` joins, or the one that `pull` has fetched.
    """
    if re.match(r"(?i)(https?|s3|file):/", str(path)):  # A `Path` keeps one slash of a URL's two.
        raise UsageError("an output cannot be a URL; write on this host, and publish a bundle with `golden push`")
    if is_stream(path):
        if kind == BUNDLE:
            raise UsageError(f"{path} is a pipe or a device, and a bundle needs a file; name one, such as out.h5")
        return
    try:
        _require_writable(path)
        if force or not path.exists() or not path.stat().st_size:  # An empty file, as from mktemp, has nothing to lose.
            return
        writers = bundle_origin(path, made_from) if kind == BUNDLE else _TEXT_ORIGINS[kind](path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    if not writers:
        edited = ", or has been edited" if kind == ".csv" else ""
        raise NotOurs(path, f"is not {_NOUNS[kind]} that `golden {command}` wrote{edited}")
    if command not in writers:
        raise NotOurs(path, f"seems to come from `golden {writers[0]}`, not `golden {command}`")


def _require_writable(path: Path) -> None:
    real = real_path(path)
    if real.is_dir():
        raise UsageError(f"{path} is a folder; name the file to write")
    if real.exists() and not os.access(real, os.W_OK):
        raise UsageError(f"cannot write {path}: the file is read-only; choose another")
    folder = next(parent for parent in real.parents if parent.exists())
    if not folder.is_dir():
        raise UsageError(f"cannot write {path}: {folder.name} is not a folder")
    if not os.access(folder, os.W_OK):
        raise UsageError(f"cannot write {path}: the folder is read-only; choose another")
