"""Reads the tensors that a suite takes from files, such as `{file: input/x.npy}`.

A suite is untrusted and its bundle is shared, so a suite must not be able to copy just any file into a bundle. Only
files with a tensor's suffix are read, only under the suite's folder, and none that is hidden.
"""

from __future__ import annotations

import math
import pickle
import zipfile
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np

from goldenstore.errors import SourceError, Unsupported
from goldenstore.files.yaml_file import Section
from goldenstore.model.dtypes import ITEM_SIZES, tensor_bytes

if TYPE_CHECKING:
    import torch

SUFFIXES = (".npy", ".bin", ".safetensors", ".pt")
_OLDEST_SAFE_TORCH = "2.6"
"""In older releases, a crafted file can run code even with `weights_only`."""


@dataclass(frozen=True)
class TensorFile:
    """One tensor in a file. `dtype` and `shape` are what the suite says of it, if anything."""

    name: str
    """The file's path from the suite's folder."""
    key: str | None
    dtype: str | None
    shape: tuple[int, ...] | None
    path: Path = field(repr=False)
    place: str = field(repr=False)
    """The suite's file and line, for error messages."""

    def load(self) -> torch.Tensor:
        """Returns the tensor, mapped from its file where possible. Raises `SourceError` if it is not as described."""
        import safetensors

        try:
            tensor = _READERS[self.path.suffix.lower()](self)
            return _as_described(tensor, self)
        # These are what NumPy, torch and safetensors raise for a file that is cut short or holds something else.
        except (
            *(OSError, ValueError, TypeError, EOFError, RuntimeError, LookupError, Unsupported),
            *(zipfile.BadZipFile, safetensors.SafetensorError),
        ) as error:
            raise SourceError(f"{self.place}: cannot take a tensor from {self.name}: {error}") from error


def find_file(section: Section, dtype: str | None, shape: tuple[int, ...] | None) -> TensorFile:
    """Returns the file that a tensor's `file` names, or raises `SourceError` if a suite may not read it."""
    text = str(section["file"]).strip().replace("\\", "/")
    written, folder = Path(text), Path(section.file).absolute().parent.resolve()
    if written.is_absolute() or PureWindowsPath(text).drive:
        raise section.error("file", f"'{text}' is an absolute path; write it relative to the suite")
    try:
        path = (folder / written).resolve()
        if not path.is_relative_to(folder):
            raise section.error("file", f"'{text}' leads out of the suite's folder; copy the file into it")
        is_file = path.is_file()
    except (OSError, RuntimeError, ValueError) as error:  # A loop of links, a name that is too long, or a NUL in it.
        raise section.error("file", f"{text!r} is no path that can be followed") from error
    inside = path.relative_to(folder)
    if any(part.startswith(".") and part != ".." for part in (*written.parts, *inside.parts)):
        raise section.error("file", f"'{text}' is hidden, or leads through a hidden folder; a suite reads neither")
    if written.suffix.lower() not in SUFFIXES or path.suffix.lower() not in SUFFIXES:
        raise section.error("file", f"'{text}' is no tensor file; the suffixes are {', '.join(SUFFIXES)}")
    if not is_file:
        raise section.error("file", f"there is no file '{text}' in the suite's folder")
    if "key" in section and path.suffix.lower() in (".npy", ".bin"):
        raise section.error("key", "'key' picks one tensor of a .safetensors or .pt file")
    key = str(section["key"]) if "key" in section else None
    return TensorFile(inside.as_posix(), key, dtype, shape, path, section.place("file"))


def _from_raw(file: TensorFile) -> torch.Tensor:
    from goldenstore.execution.tensors import from_blob

    if file.dtype is None or file.shape is None:
        raise ValueError("a .bin file holds only bytes, so give its 'dtype' and 'shape'")
    size, needed = file.path.stat().st_size, tensor_bytes(file.dtype, file.shape)
    if size != needed:
        raise ValueError(f"it has {size:,} bytes, and {file.dtype}{list(file.shape)} takes {needed:,}")
    return from_blob(np.memmap(file.path, np.uint8, "c") if size else np.empty(0, np.uint8), file.dtype, file.shape)


def _from_numpy(file: TensorFile) -> torch.Tensor:
    from goldenstore.execution.tensors import from_blob

    # Unlike `np.load`, this opens neither archives nor pickles, whatever the file holds.
    array: Any = np.lib.format.open_memmap(file.path, mode="c")
    # NumPy lacks bfloat16 and float8, which people therefore save as raw bits.
    is_raw = file.dtype and file.dtype.startswith(("bfloat", "float8", "float4")) and array.dtype.kind in "uiV"
    dtype = file.dtype if is_raw else array.dtype.name
    if dtype not in ITEM_SIZES or ITEM_SIZES[dtype] != array.itemsize:
        raise ValueError(f"it holds {array.dtype}; for raw bits, give a 'dtype' of the same width, such as bfloat16")
    native = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    return from_blob(native.reshape(-1), dtype, array.shape)


def _from_safetensors(file: TensorFile) -> torch.Tensor:
    import safetensors

    with safetensors.safe_open(file.path, "pt") as opened:
        tensor: torch.Tensor = opened.get_tensor(_chosen(file.key, list(opened.keys())))
    return tensor


def _from_torch(file: TensorFile) -> torch.Tensor:
    import torch

    if torch.__version__ < _OLDEST_SAFE_TORCH:  # It compares as a version, and not as text.
        raise ValueError(f"torch {torch.__version__} cannot read .pt files safely; use torch 2.6, or save it as .npy")
    with zipfile.ZipFile(file.path) as archive:
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in archive.infolist()):
            raise ValueError("it is compressed, which no file of torch.save is")
    try:
        content = torch.load(str(file.path), map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise ValueError("it holds more than plain tensors; save `tensor.cpu()` with torch.save") from None
    if isinstance(content, dict | list | tuple):
        items = content.items() if isinstance(content, dict) else enumerate(content)
        by_name = {str(name): item for name, item in items}
        content = by_name[_chosen(file.key, list(by_name))]
    elif file.key is not None:
        raise ValueError("it holds one value with no name, so leave 'key' out")
    if not isinstance(content, torch.Tensor) or content.layout != torch.strided or content.is_meta or content.is_nested:
        raise ValueError("it holds no dense tensor there")
    return content.detach()


def _chosen(key: str | None, names: list[str]) -> str:
    if key is None and len(names) == 1:
        return names[0]
    if key is None or key not in names:
        raise ValueError(f"'key' must name one of its tensors: {', '.join(names[:20]) or 'it has none'}")
    return key


def _as_described(tensor: torch.Tensor, file: TensorFile) -> torch.Tensor:
    from goldenstore.execution.tensors import dtype_name

    if file.dtype not in (None, own := dtype_name(tensor.dtype)):
        raise ValueError(f"it holds {own}, not {file.dtype}")
    if file.shape is not None and tuple(tensor.shape) not in (file.shape, (math.prod(file.shape),)):
        raise ValueError(f"it has the shape {list(tensor.shape)}, not {list(file.shape)}")
    return tensor if file.shape is None else tensor.reshape(file.shape)


_READERS = {".npy": _from_numpy, ".bin": _from_raw, ".safetensors": _from_safetensors, ".pt": _from_torch}
