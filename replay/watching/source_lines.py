"""Finds the line of the user's code that is behind an error or an allocation."""

import sys
import traceback
from collections.abc import Iterable
from types import FrameType

from goldenstore.files.private_paths import without_folders

# A fault is rarely in these packages, which a kernel calls or is called by.
_NOT_THE_USERS = frozenset({"goldenstore", "torch", "torch_npu", "triton", "numpy", "paddle", *sys.stdlib_module_names})

SourceLine = tuple[str, int]
"""A file's path and the number of a line in it."""


def users_line(frames: Iterable[tuple[FrameType, int]]) -> SourceLine | None:
    """The first of these frames that is in the user's code, if any."""
    for frame, line in frames:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_THE_USERS:
            return frame.f_code.co_filename, line
    return None


def raised_at(error: BaseException) -> SourceLine | None:
    """The innermost line of the user's code that an error passed through.

    Triton and others wrap a kernel's error in one of their own, so the error's causes are searched first.
    """
    causes = [error]
    while (cause := causes[-1].__cause__) and cause not in causes:
        causes.append(cause)
    return users_line(frame for one in causes[::-1] for frame in list(traceback.walk_tb(one.__traceback__))[::-1])


def describe_line(place: SourceLine) -> str:
    """Such as `kernel.py:12`, without the names of anyone's folders."""
    return f"{without_folders(place[0])}:{place[1]}"
