"""Reads the binary tensor files that an ATB row can name under InTensorFile.

Such a file has a text header of `key=value` lines, ending with `$End`, and then the tensor's raw bytes.
"""

from dataclasses import replace
from pathlib import Path

import torch
import xxhash

from goldenstore.execution.tensors import torch_dtype
from goldenstore.model.dtypes import tensor_bytes
from goldenstore.recorders.references.atb.rules.row import DTYPE_NUMBERS, FORMAT_NAMES, Declared, Row

_MOST_HEADER_LINES = 256


def find_file(row: Row, tensor: Declared) -> Path | None:
    """Returns the path of a tensor's file, or None if it has none.

    A missing file is no error, since ATB's own rows name files that it does not ship.
    """
    path = row.path.parent / tensor.file
    try:
        return path if tensor.file and path.is_file() else None
    except OSError:
        return None


def file_digests(row: Row) -> list[str | None]:
    """A hash of the content of each input's file, and None for an input without one."""
    return [_digest(path) if (path := find_file(row, tensor)) else None for tensor in row.inputs]


def _digest(path: Path) -> str:
    digest = xxhash.xxh3_128()
    try:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    except OSError:  # `with_file_headers` reports it as the row's damage.
        return "unreadable"
    return digest.hexdigest()


def with_file_headers(row: Row) -> Row:
    """Returns the row with the dtype, format and shape from each input's file, which override the row's own."""
    if not any(tensor.file for tensor in row.inputs):
        return row
    inputs = []
    for tensor in row.inputs:
        path = find_file(row, tensor)
        try:
            inputs.append(tensor if path is None else _header(path, tensor)[0])
        except (OSError, ValueError) as error:
            return replace(row, damage=f"InTensorFile {tensor.file} cannot be read: {error}", damaged_stage="I")
    return replace(row, inputs=tuple(inputs))


def load_tensor(path: Path, wanted: Declared) -> torch.Tensor | None:
    """Reads a tensor file. Returns None if it is empty or has another dtype or shape, as after a repair of the row."""
    found, start = _header(path, wanted)
    if (found.built_dtype, found.shape) != (wanted.built_dtype, wanted.shape) or not found.numel:
        return None
    content = bytearray(path.read_bytes()[start : start + found.nbytes])
    return torch.frombuffer(content, dtype=torch_dtype(found.built_dtype)).reshape(found.shape)


def _header(path: Path, tensor: Declared) -> tuple[Declared, int]:
    """Returns the tensor as the file's header describes it, and the offset at which its data starts."""
    fields = {}
    with path.open("rb") as file:
        for _line in range(_MOST_HEADER_LINES):
            key, _, value = file.readline(4096).decode("latin-1").strip().partition("=")
            fields[key] = value
            if key == "$End":
                break
        start = file.tell()
    try:
        dtype, layout = DTYPE_NUMBERS[int(fields["dtype"])], FORMAT_NAMES[int(fields["format"])]
        shape = tuple(int(size) for size in fields["dims"].split(","))
        size = tensor_bytes(dtype, shape)
        del fields["$End"]  # A KeyError if the header was cut short.
    except (KeyError, ValueError) as error:
        raise ValueError("it does not start with ATB's dtype, format, dims and $End lines") from error
    if min(shape) < 0 or path.stat().st_size - start < size:
        raise ValueError(f"it is too short for {dtype}{list(shape)}")
    return replace(tensor, dtype=dtype, format=layout, shape=shape), start
