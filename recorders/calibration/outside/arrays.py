"""The object that a traced reference gets in place of a NumPy array or a Python float.

It is deliberately no subclass of `ndarray`. Compiled code can then reach its values only through `__array__` and the
number conversions, so nothing is ever computed from them without the tracer's knowledge.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Protocol

import numpy as np
import torch
from numpy.lib.mixins import NDArrayOperatorsMixin
from torch import Tensor


class Follower(Protocol):
    """What an array needs of the trace that it belongs to."""

    has_followed: bool
    """Whether any followed array has been made."""

    def call(self, function: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        """Does what a NumPy function, or a method of a ufunc, would."""

    def hand_out(self, tensor: Tensor) -> FollowedArray:
        """What `Tensor.numpy` returns."""

    def release(self, tensor: Tensor, use: str) -> np.ndarray:
        """The real array, for code that cannot be followed. Raises `Untraceable` if that would hide arithmetic."""

    def number(self, tensor: Tensor) -> Any:
        """The real Python number. Raises `Untraceable` if that would hide arithmetic."""

    def python_values(self, tensor: Tensor) -> Any:
        """What `tolist` returns, in which floats are still followed."""


FOLLOWER: ContextVar[Follower] = ContextVar("follower")

_METHODS_LIKE_FUNCTIONS = frozenset(
    """all any argmax argmin argsort conj conjugate copy cumprod cumsum diagonal dot max mean min nonzero prod ravel
    repeat round squeeze std sum swapaxes take trace var""".split()  # noqa: SIM905
)


def torch_dtype(dtype: Any) -> torch.dtype:
    """The two libraries name dtypes alike, and so does ml_dtypes, which adds bfloat16 and float8 to NumPy."""
    return getattr(torch, np.dtype(dtype).name)


def tensor_of(value: Any) -> Tensor:
    """The tensor for anything that NumPy takes as an array, in the dtype that NumPy would give it."""
    if isinstance(value, FollowedArray):
        return value.tensor
    if isinstance(value, Tensor):
        return value.detach()
    if isinstance(value, list | tuple) and holds_followed(value):
        parts = [tensor_of(part) for part in value]
        dtype = torch_dtype(np.result_type(*{FollowedArray(part).dtype for part in parts}))
        return torch.stack([part.to(dtype) for part in parts])
    array = np.array(value, order="C")
    if array.dtype.isbuiltin == 2:  # torch does not know the dtypes of ml_dtypes, so it is given their bits.
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(torch_dtype(array.dtype))
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), copy=False))


def holds_followed(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(holds_followed, value))
    return isinstance(value, FollowedArray)


def replaced(value: Any, function: Callable[[FollowedArray], Any]) -> Any:
    """An argument with `function` applied to each followed array in it."""
    if isinstance(value, FollowedArray):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)(replaced(part, function) for part in value)
    if type(value) is dict:
        return {name: replaced(part, function) for name, part in value.items()}
    return value


class FollowedArray(NDArrayOperatorsMixin):
    """Behaves as a NumPy array whose elements are those of `tensor`.

    Attributes:
        is_scalar: It stands for a NumPy scalar or a Python float, which `+=` replaces and does not change.
        is_python: It stands for a Python number, which takes on the dtype of the array that it is combined with.
        is_writable: False for a copy that stands for a view which torch cannot make, such as a reversed one.
    """

    def __init__(
        self, tensor: Tensor, *, is_scalar: bool = False, is_python: bool = False, is_writable: bool = True
    ) -> None:
        self.tensor, self.is_python, self.is_writable = tensor, is_python, is_writable
        self.is_scalar = is_scalar or is_python
        if (follower := FOLLOWER.get(None)) is not None:
            follower.has_followed = True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Makes `isinstance` in the reference answer as it did in the ordinary run."""
        if self.is_python:
            return float if self.tensor.is_floating_point() else int
        return self.dtype.type if self.is_scalar else np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(str(self.tensor.dtype).removeprefix("torch."))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def ndim(self) -> int:
        return self.tensor.dim()

    @property
    def size(self) -> int:
        return self.tensor.numel()

    @property
    def itemsize(self) -> int:
        return self.tensor.element_size()

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    @property
    def real(self) -> Any:
        return self._call(np.real)

    @property
    def imag(self) -> Any:
        return self._call(np.imag)

    def _call(self, function: Any, *args: Any, **kwargs: Any) -> Any:
        return FOLLOWER.get().call(function, "__call__", (self, *args), kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if self.is_scalar and any(target is self for target in kwargs.get("out", ())):
            del kwargs["out"]
        return FOLLOWER.get().call(ufunc, method, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        return FOLLOWER.get().call(function, "__call__", args, kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Lets torch take a followed number where it takes a Python one, as in `x / x.max().item()`."""
        args, kwargs = replaced((args, kwargs or {}), tensor_of)
        return function(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS_LIKE_FUNCTIONS:
            return lambda *args, **kwargs: self._call(getattr(np, name), *args, **kwargs)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(FOLLOWER.get().release(self.tensor, f"ndarray.{name}"), name)

    def astype(self, dtype: Any, order: str = "K", casting: str = "unsafe", copy: bool = True) -> FollowedArray:
        return FollowedArray(self.tensor.to(torch_dtype(dtype), copy=copy), is_scalar=self.is_scalar)

    def view(self, dtype: Any = None) -> FollowedArray:
        tensor = self.tensor if dtype is None else self.tensor.view(torch_dtype(dtype))
        return FollowedArray(tensor, is_writable=self.is_writable)

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        return self._call(np.reshape, shape[0] if len(shape) == 1 else shape, **kwargs)

    def transpose(self, *axes: Any) -> Any:
        return self._call(np.transpose, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def clip(self, min: Any = None, max: Any = None, **kwargs: Any) -> Any:
        return self._call(np.clip, min, max, **kwargs)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, *args: Any, **kwargs: Any) -> None:
        self[...] = self._call(np.sort, *args, **kwargs)

    def item(self) -> Any:
        return FOLLOWER.get().python_values(self.tensor.reshape(()))

    def tolist(self) -> Any:
        return FOLLOWER.get().python_values(self.tensor)

    def __getitem__(self, index: Any) -> Any:
        return self._call(operator.getitem, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._call(operator.setitem, index, value)

    def __len__(self) -> int:
        return len(self.tensor)

    def __iter__(self) -> Iterator[Any]:
        return (self[place] for place in range(len(self)))

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None:
            return FollowedArray(self.tensor.round().long(), is_python=True)
        return FollowedArray(self.round(digits).tensor, is_scalar=True, is_python=self.is_python)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        array = FOLLOWER.get().release(self.tensor, "code that needs a real NumPy array")
        return array.astype(dtype or array.dtype, copy=bool(copy))

    def __bool__(self) -> bool:
        return bool(FOLLOWER.get().number(self.tensor != 0))

    def __int__(self) -> int:
        return int(FOLLOWER.get().number(self.tensor.long()))

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise TypeError("only an integer scalar can be an index")
        return int(self)

    def __float__(self) -> float:
        return float(FOLLOWER.get().number(self.tensor))

    def __format__(self, form: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<followed {self.dtype} array of shape {self.shape}>"
