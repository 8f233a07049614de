"""Lets the judge's NumPy code run, unchanged, where NumPy is not installed.

torch ships most of NumPy's API as `torch._numpy`, which `torch.compile` has used since torch 2.1. This module adds
what that lacks and the judge needs. Each function takes the place of NumPy's of the same name, for the arguments that
the judge passes. tests/goldenstore/triage/test_repro_judge.py holds the resulting verdicts equal to replay's.
"""

import contextlib
import ctypes
import importlib
import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

np: Any = importlib.import_module("torch._numpy")

# torch 2.1 has no wide unsigned integers. The judge uses them only to hold bits, which signed ones do as well.
_BIT_HOLDERS = {"<u1": "uint8", "<u2": "int16", "<u4": "int32", "<u8": "int64"}

# The state and the increment of NumPy's PCG64 generator after `default_rng(0)`, and that generator's multiplier.
_PCG_STATE = 35399562948360463058890781895381311971
_PCG_INCREMENT = 87136372517582989555478159403783844777
_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


def install() -> Any:
    """Returns the replacement for the module `numpy`, and makes torch convert to and from its arrays.

    The patches last for the whole process. Without NumPy, the two torch functions that they replace could only raise.
    """
    _patch(torch, from_numpy=lambda array: array.tensor)
    _patch(torch.Tensor, numpy=_as_array)
    _patch(
        np.ndarray,
        __class_getitem__=classmethod(lambda cls, _: cls),
        __eq__=lambda array, other: np.equal(array, other),  # torch's own turns an error into "all different".
        astype=_astype,
        view=_view,
        tobytes=_tobytes,
        data=property(_tobytes),
        nbytes=property(lambda array: array.size * array.itemsize),
    )
    _patch(np.add, reduceat=_add_reduceat)
    added = {
        "uint16": np.int16,
        "uint32": np.int32,
        "uint64": np.int64,
        "dtype": _Dtype,
        "errstate": lambda **_: contextlib.nullcontext(),
        "frexp": lambda array: tuple(map(np.ndarray, torch.frexp(array.tensor))),
        "ldexp": lambda factor, exponents: factor * 2.0 ** exponents.astype(np.float64),
        "lexsort": _lexsort,
        "random": SimpleNamespace(default_rng=_Generator),
        "split": lambda array, cuts: list(map(np.ndarray, array.tensor.tensor_split(cuts.tolist()))),
        "unique": _unique,
        "unravel_index": _unravel_index,
    }
    return SimpleNamespace(**vars(np) | added)


def _patch(owner: Any, **attributes: Any) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)


class _Dtype:
    """`np.dtype`, which the judge also subscripts in annotations."""

    def __class_getitem__(cls, _item: Any) -> type:
        return cls

    def __new__(cls, name: Any) -> Any:
        return np.dtype(_BIT_HOLDERS.get(name, name))


def _as_array(tensor: torch.Tensor, force: bool = False) -> Any:
    tensor = tensor.detach().resolve_conj().resolve_neg()
    # torch has almost no arithmetic for these two dtypes.
    return np.ndarray(tensor.long() if str(tensor.dtype) in ("torch.uint16", "torch.uint32") else tensor)


def _astype(array: Any, dtype: Any, copy: bool = True) -> Any:
    return np.ndarray(array.tensor.to(np.dtype(dtype).torch_dtype, copy=copy))


def _view(array: Any, dtype: Any) -> Any:
    tensor, wanted = array.tensor, np.dtype(_BIT_HOLDERS.get(dtype, dtype)).torch_dtype
    if tensor.shape in ((0,), (1,)):  # Such a tensor may have any stride, and torch insists on 1.
        tensor = tensor.as_strided(tensor.shape, (1,))
    return np.ndarray(tensor.view(wanted))


def _tobytes(array: Any) -> bytes:
    tensor = array.tensor.contiguous()
    return ctypes.string_at(tensor.data_ptr(), array.nbytes)


def _add_reduceat(array: Any, starts: Any) -> Any:
    return np.ndarray(torch.stack([part.sum(0) for part in array.tensor.tensor_split(starts.tolist())[1:]]))


def _lexsort(keys: Sequence[Any]) -> Any:
    order = np.arange(len(keys[0]))
    for key in keys:
        order = order[np.argsort(key[order], kind="stable")]
    return order


def _unique(array: Any, return_index: bool = False, return_inverse: bool = False) -> Any:
    ordered, order = array.tensor.reshape(-1).sort(stable=True)
    is_first = torch.ones(len(ordered), dtype=torch.bool)
    is_first[1:] = (ordered[1:] != ordered[:-1]) & ~ordered[:-1].isnan()  # NaNs sort last, and count as one value.
    inverse = (is_first.cumsum(0) - 1)[order.argsort()]
    parts = [ordered[is_first], *[order[is_first]] * return_index, *[inverse] * return_inverse]
    return tuple(map(np.ndarray, parts)) if len(parts) > 1 else np.ndarray(parts[0])


def _unravel_index(place: Any, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(place) // math.prod(shape[axis + 1 :]) % size for axis, size in enumerate(shape))


class _Generator:
    """Gives the very numbers that `np.random.default_rng(0)` gives, so that statistical tests come out the same."""

    def __init__(self, seed: int) -> None:
        if seed != 0:
            raise NotImplementedError("without NumPy, only the random numbers of seed 0 are available")
        self._state = _PCG_STATE

    def random(self, shape: int | tuple[int, ...]) -> Any:
        count = shape if isinstance(shape, int) else math.prod(shape)
        return np.ndarray(torch.tensor([self._next() for _ in range(count)], dtype=torch.float64).reshape(shape))

    def _next(self) -> float:
        self._state = state = (self._state * _PCG_MULTIPLIER + _PCG_INCREMENT) % 2**128
        folded, turn = (state >> 64 ^ state) % 2**64, state >> 122
        rotated = (folded >> turn | folded << 64 - turn) % 2**64
        return (rotated >> 11) / 2**53
