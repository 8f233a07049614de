"""Manages an exported case's folder: the files that `golden export` wrote, and the outputs that a program added."""

import contextlib
import re
from pathlib import Path

import msgspec
import safetensors
import xxhash

from goldenstore.errors import UsageError
from goldenstore.model.ranks import RANK_PREFIX_PATTERN
from goldenstore.outputs import NotOurs

DESCRIPTION = "case.json"
TENSORS = "tensors.safetensors"
PREVIOUS = "previous"
"""The subfolder for files that a new export has outdated. `judge` does not look into it."""

_EXPORTED_FILE = re.compile(RANK_PREFIX_PATTERN + r"(input|expected|unspecified)\.\d+\.(bin|npy)|tensors\.safetensors")
_OUTPUT = re.compile(RANK_PREFIX_PATTERN + r"actual\.\d+")


class Exported(msgspec.Struct):
    """The part of `case.json` that says which recording a folder was exported from."""

    id: str
    digest: str = ""
    tensors: dict[str, msgspec.Raw] = {}


def folder_name(case_id: str) -> str:
    """The name of a case's folder. It is readable and safe on any file system.

    A hash of the id keeps names distinct even where the file system ignores letter case.
    """
    readable = re.sub(r"[^\w=,+-]+", "_", case_id).strip("_-").encode()[:120].decode(errors="ignore")
    return f"{readable}-{xxhash.xxh3_64_hexdigest(case_id.encode())[:10]}"


def read_description(path: Path) -> Exported:
    """Reads a `case.json`. Raises `UsageError` if it is malformed."""
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=Exported)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not as `golden export` wrote it: {error}") from error


def tensor_names(path: Path) -> list[str]:
    """The names of the tensors in a safetensors file. Raises `SafetensorError` for any other file."""
    with safetensors.safe_open(path, "pt") as file:
        return list(file.keys())


def require_exportable(folder: Path, case_id: str, digest: str) -> None:
    """Refuses to export into a folder that holds files of another origin, or the outputs for another recording."""
    earlier = _earlier_export(folder, case_id)
    for path in _files(folder):
        outputs = _outputs_in(path)
        if earlier is None and (outputs or path.name == DESCRIPTION or _EXPORTED_FILE.fullmatch(path.name)):
            raise NotOurs(path, "golden export did not write")
        if earlier is not None and earlier.digest != digest and not outputs <= earlier.tensors.keys():
            raise UsageError(
                f"{folder} holds the outputs of another recording; choose another -o, or pass --force to have them "
                f"moved into its {PREVIOUS}/ folder"
            )


def set_outputs_aside(folder: Path) -> None:
    """Moves earlier outputs into `previous/`, so that a program which now writes nothing is not judged by them."""
    for path in filter(_outputs_in, _files(folder)):
        _set_aside(path)


def set_other_recording_aside(folder: Path, case_id: str, digest: str, written: set[str]) -> None:
    """Moves into `previous/` the tensors of another recording that this export will not overwrite.

    They remain when the earlier export used another file format, and could be mistaken for this recording's.
    """
    earlier = _earlier_export(folder, case_id)
    if earlier is None or earlier.digest != digest:
        for path in _files(folder):
            if _EXPORTED_FILE.fullmatch(path.name) and path.name not in written:
                _set_aside(path)


def _set_aside(path: Path) -> None:
    (path.parent / PREVIOUS).mkdir(exist_ok=True)
    path.replace(path.parent / PREVIOUS / path.name)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file())


def _earlier_export(folder: Path, case_id: str) -> Exported | None:
    with contextlib.suppress(FileNotFoundError, UsageError):
        earlier = read_description(folder / DESCRIPTION)
        if earlier.id == case_id and earlier.digest:
            return earlier
    return None


def _outputs_in(path: Path) -> set[str]:
    """The names of the outputs that `judge` would find in a file."""
    names = [path.stem] if path.suffix in (".bin", ".npy") else []
    if path.suffix == ".safetensors":
        with contextlib.suppress(safetensors.SafetensorError):  # Then `judge` cannot read an output from it either.
            names = tensor_names(path)
    return set(filter(_OUTPUT.fullmatch, names))
