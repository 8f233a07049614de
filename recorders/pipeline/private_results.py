"""Keeps this host's folders out of the results of recording and checking, which people pass around."""

from msgspec.structs import replace

from goldenstore.files.private_paths import without_folders
from goldenstore.model.result import Result


def without_private_paths(result: Result) -> Result:
    notes = {key: without_folders(text) for key, text in result.notes.items()}
    return replace(
        result, reason=without_folders(result.reason), traceback=without_folders(result.traceback), notes=notes
    )
