"""Protects existing files: unless forced, a command replaces only a file of the same kind that the same command wrote.

If the user forgets the output's name before a glob, as in `golden merge -o a?.h5`, the first input becomes the output.
A file's name therefore proves nothing, and this package works out from its content which command wrote it.
`goldenstore.files.atomic` does the writing itself.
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
"""The `kind` of a bundle. Each kind of output is named by its usual suffix, whatever the file is really called."""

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
    """Raises `UsageError` unless a command may write an output. Call it before the work starts.

    Args:
        path: The output's path.
        kind: `BUNDLE`, `.json`, `.html`, `.xml` or `.csv`.
        command: The command that will write it, such as `merge`.
        force: Allow replacing any writable file, whoever wrote it.
        made_from: The bundles that `merge` joins, or the one that `pull` has fetched.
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
