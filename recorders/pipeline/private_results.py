"""Removes this host's folder names from the results of recording and checking, because people share those reports."""

from msgspec.structs import replace

from goldenstore.files.private_paths import without_folders
from goldenstore.model.result import Result


def without_private_paths(result: Result) -> Result:
    notes = {key: without_folders(text) for key, text in result.notes.items()}
    return replace(
        result, reason=without_folders(result.reason), traceback=without_folders(result.traceback), notes=notes
    )
