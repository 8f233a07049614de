"""Takes the names of a person's folders out of text that goes into a report, since reports get passed around."""

import contextlib
import os
import re
from pathlib import Path

# A path in quotes may hold spaces, as those of a traceback's `File "..."` lines do.
_QUOTED_PATH = r"""(?<=["'])(?:~|\.\.?)?/[^/\s"'][^"'\n]*(?=["'])"""
# A slash that follows a word, a bracket or another slash is a division, or part of a URL or of a case's id.
_BARE_PATH = r"""(?<![\w./)\]}*])(?:file://|-[IL])?(?:(?:~|\.\.?)/|/(?=[^/\s"']+/))[^\s"'()\[\]<>,;:]+"""
# Only the disk can tell a relative path from other words with a slash between them.
_MAYBE_RELATIVE_PATH = r"(?P<relative>(?<![\w./+-])[\w.+-]+/[\w./+-]*\w)"
_PATH = re.compile(f"{_QUOTED_PATH}|{_BARE_PATH}|{_MAYBE_RELATIVE_PATH}")
_OWN_FOLDER = str(Path(__file__).parents[1])
_HOME = os.environ.get("HOME", "").rstrip("/")
_PACKAGE_FOLDERS = ("site-packages", "dist-packages")


def without_folders(text: str) -> str:
    """Cuts each path in `text`, a traceback or an error message, down to its file's name.

    An installed file keeps its path within its package. Applying this twice gives the same result as applying it once.
    """
    if "/" not in text:
        return text
    # These may hold spaces, which would end a path that is not in quotes.
    folders = [_OWN_FOLDER, _HOME]
    with contextlib.suppress(FileNotFoundError):  # A kernel may have removed the working folder.
        folders.append(str(Path.cwd()))
    for folder in sorted(folders, key=len, reverse=True):
        if " " in folder:
            text = text.replace(folder, folder.replace(" ", "_"))
    return _PATH.sub(_shortened, text)


def _shortened(found: re.Match[str]) -> str:
    path = found.group()
    is_file = os.path.isfile  # Unlike pathlib's, it does not raise for a name that is too long.
    if found["relative"] and (path.startswith("goldenstore/") or not is_file(path)):
        return path
    own_folder = _OWN_FOLDER.replace(" ", "_")
    if path.startswith(own_folder + "/"):
        return "goldenstore" + path.removeprefix(own_folder)
    parts = Path(path).parts
    if parts[1:2] == ("dev",):  # The name of a card's device file helps whoever reads the error, and is nobody's.
        return path
    for place in reversed(range(len(parts) - 1)):
        if parts[place] in _PACKAGE_FOLDERS:
            return "/".join(parts[place + 1 :])
    return "~" if path.rstrip("/") == _HOME.replace(" ", "_") else parts[-1]
