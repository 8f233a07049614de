"""Formats an exception for a report, with this host's folder names removed. It does not import torch."""

import traceback

from goldenstore.files.private_paths import without_folders


def describe_error(error: BaseException) -> str:
    """The type and the start of the message, on one line."""
    message = " ".join(without_folders(str(error)).split())
    return f"{type(error).__name__}: {message[:500]}" if message else type(error).__name__


def format_traceback(error: BaseException) -> str:
    return without_folders("".join(traceback.format_exception(error)))
