"""Converts between torch tensors and blobs, the flat arrays of raw bits that a bundle stores."""

from collections.abc import Sequence

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.model.case import Blob, FreshBlobs
from goldenstore.model.dtypes import ITEM_SIZES, is_complex
from goldenstore.model.expectation import Stored

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_UNSIGNED = {width: np.dtype(f"<u{width}") for width in _INTEGERS}
_NUMPY_NAMES = frozenset({"bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"})
_IN_NUMPY = frozenset(getattr(torch, name) for name in _NUMPY_NAMES)
_NUMPY_DIMENSIONS = 32


def torch_dtype(name: str) -> torch.dtype:
    """The dtype of this name. Raises `Unsupported` if the installed torch lacks it."""
    dtype = getattr(torch, name, None) if name in ITEM_SIZES else None
    if not isinstance(dtype, torch.dtype):
        raise Unsupported(f"torch {torch.__version__} has no dtype {name}")
    return dtype


def dtype_name(dtype: torch.dtype) -> str:
    """The name under which a bundle stores a dtype. Raises `Unsupported` if it cannot be stored."""
    name = str(dtype).removeprefix("torch.")
    if name not in ITEM_SIZES:
        raise Unsupported(f"tensors of {name} cannot be stored")
    return name


def as_integers(tensor: torch.Tensor) -> torch.Tensor:
    """Views a tensor's bits as integers, which torch can copy and compare whatever the real dtype is.

    A complex tensor gains a last axis of length 2.
    """
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return real.view(_INTEGERS[real.element_size()])


def to_blob(tensor: torch.Tensor) -> Blob:
    """A host tensor's elements in row-major order. Shares memory with a contiguous tensor."""
    if tensor.layout != torch.strided:
        raise Unsupported(f"{tensor.layout} tensors cannot be stored")
    # Skip these calls when NumPy has the dtype. For a small case, their overhead would exceed the arithmetic.
    if tensor.dtype not in _IN_NUMPY:
        tensor = as_integers(tensor.detach().resolve_conj().resolve_neg())
    elements = tensor.contiguous().numpy(force=True)
    return elements.ravel().view(_UNSIGNED[elements.itemsize])


def from_blob(blob: Blob, dtype: str, shape: Sequence[int]) -> torch.Tensor:
    """Views a blob as a tensor, without copying it."""
    if blob.size == 0:
        return torch.empty(tuple(shape), dtype=torch_dtype(dtype))
    if dtype in _NUMPY_NAMES and len(shape) <= _NUMPY_DIMENSIONS:
        return torch.from_numpy(blob.view(dtype).reshape(shape))
    return torch.from_numpy(blob.view(np.uint8)).view(torch_dtype(dtype)).view(tuple(shape))


def blob_width(dtype: str) -> int:
    """The size in bytes of one item of a blob. A complex element takes two items."""
    return ITEM_SIZES[dtype] // 2 if is_complex(dtype) else ITEM_SIZES[dtype]


def store(tensor: torch.Tensor, blobs: list[Blob]) -> Stored:
    """Appends a tensor to a case's blobs and returns its description. It is not copied, so do not change it later."""
    blobs.append(to_blob(tensor))
    return Stored(dtype_name(tensor.dtype), tuple(tensor.shape), len(blobs) - 1)


def load(stored: Stored, blobs: Sequence[Blob]) -> torch.Tensor:
    """The tensor that `stored` describes, read from its case's blobs."""
    return from_blob(blobs[stored.data], stored.dtype, stored.shape)


def same_bits(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Whether two tensors are bitwise equal. Unlike in `torch.equal`, a NaN equals itself and the two zeros differ."""
    return first.dtype == second.dtype and first.shape == second.shape and same_blob(to_blob(first), to_blob(second))


def holds(blobs: Sequence[Blob], index: int, blob: Blob) -> bool:
    """Whether `blobs[index]` has the same bytes as `blob`. A bundle can answer without loading the whole of it."""
    return blobs.equals(index, blob) if isinstance(blobs, FreshBlobs) else same_blob(blob, blobs[index])


def same_blob(first: Blob, second: Blob) -> bool:
    """Whether two blobs have the same bytes. Large ones are compared in blocks, without copying them."""
    if first.nbytes <= 1 << 16 or first.nbytes != second.nbytes:
        return first.tobytes() == second.tobytes()
    whole = first.nbytes // 8 * 8
    left, right = first.view(np.uint8), second.view(np.uint8)
    left_words, right_words = left[:whole].view(np.uint64), right[:whole].view(np.uint64)
    block = 1 << 16  # Keeps the temporary mask in cache.
    return left[whole:].tobytes() == right[whole:].tobytes() and all(
        (left_words[start : start + block] == right_words[start : start + block]).all()
        for start in range(0, len(left_words), block)
    )
