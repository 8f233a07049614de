"""NumPy's indexing, and its functions that only rearrange elements, on followed arrays.

The functions are not translated one by one. NumPy itself is run on stand-ins, which shows where each element goes.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from goldenstore.recorders.calibration.call import names
from goldenstore.recorders.calibration.outside.arrays import FollowedArray, tensor_of
from goldenstore.recorders.calibration.refusal import NotCovered

VIEWS = names("""
    array_split atleast_1d atleast_2d atleast_3d broadcast_to diagonal dsplit expand_dims flip fliplr flipud hsplit
    matrix_transpose moveaxis ravel reshape rollaxis rot90 sliding_window_view split squeeze swapaxes transpose vsplit
    """)
"""These return views of their first argument where they can."""
COPIES = names("delete diag diagflat repeat resize roll tile tril triu")
"""These copy elements of their first argument, and may add zeros."""
JOINS = names("column_stack concatenate dstack hstack stack vstack")
"""These copy elements of the arrays that are listed in their first argument."""


def viewed(function: Any, array: FollowedArray, *args: Any, **kwargs: Any) -> Any:
    """Runs one of `VIEWS` on bytes that are laid out as the array is, and takes the same views of its tensor."""
    tensor = array.tensor
    if tensor.numel() == 0:
        return copied(function, array, *args, **kwargs)
    memory = np.empty(tensor.untyped_storage().nbytes() // tensor.element_size(), np.int8)
    stand_in = np.ndarray(array.shape, np.int8, memory, tensor.storage_offset(), tensor.stride())
    result = function(stand_in, *args, **kwargs)
    parts = list(result) if isinstance(result, list | tuple) else [result]
    if not all(np.may_share_memory(part, memory) or part.size == 0 for part in parts):
        return copied(function, array, *args, **kwargs)
    if any(step < 0 for part in parts for step in part.strides):
        reversed_copy = copied(function, array, *args, **kwargs)
        reversed_copy.is_writable = False
        return reversed_copy
    starts = [part.ctypes.data - memory.ctypes.data if part.size else 0 for part in parts]
    views = [
        FollowedArray(tensor.as_strided(part.shape, part.strides, start), is_writable=array.is_writable)
        for part, start in zip(parts, starts, strict=True)
    ]
    return views if isinstance(result, list | tuple) else views[0]


def copied(function: Any, array: Any, *args: Any, **kwargs: Any) -> Any:
    return joined(lambda arrays: function(arrays[0], *args, **kwargs), [array])


def joined(function: Any, arrays: Any, *args: Any, filler: Any = 0, **kwargs: Any) -> Any:
    """Runs a function on the serial numbers of the elements, and fetches those that it names. 0 names `filler`."""
    if kwargs.keys() & {"out", "dtype"}:
        raise NotCovered
    tensors = [tensor_of(array) for array in arrays]
    dtypes = {FollowedArray(tensor).dtype for tensor in tensors}
    dtype = tensor_of(np.empty(0, np.result_type(*dtypes))).dtype if len(dtypes) > 1 else tensors[0].dtype
    ends = np.cumsum([1, *(tensor.numel() for tensor in tensors)])
    numbers = [np.arange(ends[n], ends[n + 1]).reshape(tuple(tensor.shape)) for n, tensor in enumerate(tensors)]
    pool = torch.cat([torch.full((1,), filler, dtype=dtype), *(tensor.to(dtype).reshape(-1) for tensor in tensors)])
    result = function(numbers, *args, **kwargs)
    if isinstance(result, list | tuple):
        return [FollowedArray(_fetch(pool, part)) for part in result]
    return FollowedArray(_fetch(pool, result))


def _fetch(pool: Tensor, numbers: np.ndarray) -> Tensor:
    return pool.index_select(0, tensor_of(numbers).reshape(-1)).reshape(numbers.shape)


def pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap") or np.ndim(constant_values):
        raise NotCovered
    filler = constant_values.item() if isinstance(constant_values, np.generic) else constant_values
    return joined(lambda arrays: np.pad(arrays[0], pad_width, mode), [array], filler=filler)  # type: ignore[call-overload]


def getitem(array: FollowedArray, index: Any) -> Any:
    if _runs_backwards(index):
        return viewed(lambda stand_in: stand_in[index], array)
    parts = _torch_index(index)
    result = array.tensor[parts]
    if result.dim() == 0 and not any(part is ... for part in parts):
        return FollowedArray(result.clone(), is_scalar=True)
    return FollowedArray(result, is_writable=array.is_writable or any(isinstance(x, Tensor) for x in parts))


def setitem(array: FollowedArray, index: Any, value: Any) -> None:
    if _runs_backwards(index) or not array.is_writable:
        raise NotCovered
    parts, source = _torch_index(index), tensor_of(value).to(array.tensor.dtype, copy=True)
    mask = parts[0] if len(parts) == 1 else None
    if isinstance(mask, Tensor) and mask.dtype == torch.bool and mask.shape == array.shape and source.dim() == 0:
        # Unlike indexing by a mask, `where` has the same shape whichever way a doubtful element of the mask goes.
        array.tensor.copy_(torch.where(mask, source, array.tensor))
    else:
        array.tensor[parts] = source


def _runs_backwards(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return any(isinstance(part, slice) and part.step is not None and int(part.step) < 0 for part in parts)


def _torch_index(index: Any) -> tuple[Any, ...]:
    def converted(part: Any) -> Any:
        if isinstance(part, slice):
            return slice(*(None if x is None else int(x) for x in (part.start, part.stop, part.step)))
        if part is None or part is ... or type(part) is int:
            return part
        tensor = tensor_of(part)
        return tensor if tensor.dtype == torch.bool else tensor.long() if tensor.dim() else int(part)

    parts = [converted(part) for part in (index if isinstance(index, tuple) else (index,))]
    if any(isinstance(part, Tensor) for part in parts):
        # Beside an index array NumPy counts a whole number as one too, which decides the order of the result's axes.
        parts = [torch.tensor([part]) if type(part) is int else part for part in parts]
    return tuple(parts)
