"""What a test gets in place of an NPU device, an array copied from it, or a result that the CPU cannot compute."""

import dis
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from goldenstore.errors import Unsupported
from goldenstore.model.case import ITEM_OP
from goldenstore.recorders.sources.torch_npu_tests.graph import Given, Use, history
from goldenstore.recorders.sources.torch_npu_tests.protocols import Tracing
from goldenstore.recorders.sources.torch_npu_tests.roles import TO

GUESSED = object()
"""Passed as a claim when the test has used a guessed dtype, so that its expectation's dtype proves nothing."""


class NpuName(str):
    """Stands for `torch.device("npu")`, which torch refuses. As a string it gets past the argument parser."""

    type = "npu"

    @property
    def index(self) -> int | None:  # type: ignore[override]
        return int(self.partition(":")[2]) if ":" in self else None


def is_npu(device: Any) -> bool:
    return type(device) is int or (isinstance(device, str) and device.startswith("npu"))


def is_out_of_memory(error: BaseException) -> bool:
    """Whether the CPU ran out of memory, which does not mean that the call is invalid."""
    return isinstance(error, MemoryError) or "can't allocate memory" in str(error)


def torch_dtype_of(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


class Downloaded(np.ndarray[Any, Any]):
    """What `.numpy()` gives for a result. It stays tied to its tensor through casts, reshapes and slices."""

    tensor: torch.Tensor | None = None

    def _tied(self, array: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
        if self.tensor is not None and isinstance(array, Downloaded):
            try:
                array.tensor = change(self.tensor)
            except (TypeError, ValueError, IndexError, RuntimeError):  # NumPy can do some things that torch cannot.
                array.tensor = None
        return array

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        return self._tied(super().astype(dtype, *args, **kwargs), lambda tensor: tensor.to(torch_dtype_of(dtype)))

    def reshape(self, *args: Any, **kwargs: Any) -> Any:
        array = super().reshape(*args, **kwargs)
        return self._tied(array, lambda tensor: tensor.reshape(array.shape))

    def flatten(self, *args: Any, **kwargs: Any) -> Any:
        return self._tied(super().flatten(*args, **kwargs), torch.flatten)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        return self._tied(super().copy(*args, **kwargs), torch.clone)

    def __getitem__(self, index: Any) -> Any:
        return self._tied(super().__getitem__(index), lambda tensor: tensor[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tensor = None
        super().__setitem__(index, value)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = np.asarray(array)
        return plain[()] if plain.ndim == 0 else plain


class Anything:
    """The shape or dtype of an unknown result. It satisfies a test's checks, and cannot be computed with."""

    def __init__(self, reason: str, claim: Callable[[Any], None] = lambda _: None) -> None:
        """`reason` says why the value is unknown. `claim` is called with whatever the test compares it to."""
        self._reason = reason
        self._claim = claim

    def __eq__(self, other: object) -> bool:
        self._claim(other)
        return True

    def __ne__(self, other: object) -> bool:
        return not self.__eq__(other)

    def __hash__(self) -> int:
        return 0

    def __getitem__(self, index: Any) -> "Anything":
        return Anything(self._reason)

    def _refuse(self, *args: Any) -> Any:
        raise Unsupported(f"the test needs the shape of a result, and {self._reason}")

    def __iter__(self) -> Iterator["Anything"]:
        """Makes `list(shape)` a list of this one item, which the collector recognises as an unknown shape."""
        return iter([self])

    __index__ = __mul__ = __rmul__ = __lt__ = __gt__ = __le__ = __ge__ = _refuse


class _AnyDtype(Anything):
    def __init__(self, reason: str, claim: Callable[[Any], None], guess: torch.dtype) -> None:
        super().__init__(reason, claim)
        self._guess = guess

    @property
    def dtype(self) -> Any:
        """Read by NumPy in `expected.astype(result.dtype)`, after which the expectation's dtype proves nothing."""
        self._claim(GUESSED)
        return torch.empty(0, dtype=self._guess).numpy().dtype


class Unknown:
    """The result of a call that the CPU cannot make: a tensor or a tuple, with no shape and no values."""

    __array_ufunc__ = None

    def __init__(self, use: Use, reason: str, tracer: Tracing) -> None:
        self.use = use
        self.reason = reason
        self._call = tracer.call
        self._tracer = tracer
        self._parts: dict[int, Unknown] = {}

    @property
    def on_host(self) -> bool:
        return bool(self.use.node and self.use.node.on_host)

    @classmethod
    def __torch_function__(cls, *args: Any, **kwargs: Any) -> Any:
        """Makes torch accept this object as a tensor argument. The tracer is asked first, and handles the call."""
        return NotImplemented

    def __getattr__(self, name: str) -> Any:
        claim = functools.partial(self._tracer.listener.described, self)
        if name in ("shape", "ndim"):
            return Anything(self.reason, claim)
        if name == "dtype":
            return _AnyDtype(self.reason, claim, self._likely_dtype())
        if name == "size":
            return lambda *axis: Anything(self.reason) if axis else self.shape
        if name in ("dim", "numel", "stride"):
            return lambda *args: Anything(self.reason)
        if name in ("numpy", "retain_grad"):
            return lambda *args: self
        if name == "npu":
            return lambda *args: self.to("npu")
        if name in ("item", "tolist"):
            return self._refuse
        if name == "device":
            return torch.device("cpu") if self.on_host else NpuName("npu:0")
        if name in ("data", "T"):
            return self.detach() if name == "data" else self.t()
        method = getattr(torch.Tensor, name, None)
        if name.startswith("__") or not callable(method):
            raise AttributeError(f"the test needs `{name}` of a result, and {self.reason}")
        return lambda *args, **kwargs: self._call(method, (self, *args), kwargs)

    def _likely_dtype(self) -> torch.dtype:
        """Guesses the dtype: that of the last cast, or else that of the first floating input."""
        nodes = history([self.use])
        casts = [node.kwargs["dtype"] for node in reversed(nodes) if node.op == TO and "dtype" in node.kwargs]
        inputs = [use.source.tensor.dtype for node in nodes for use in node.uses() if isinstance(use.source, Given)]
        return next(iter([*casts, *(dtype for dtype in inputs if dtype.is_floating_point), *inputs]), torch.float32)

    def astype(self, dtype: Any) -> Any:
        return self.to(torch_dtype_of(dtype))

    def __getitem__(self, index: Any) -> Any:
        if type(index) is not int:
            return self._call(torch.Tensor.__getitem__, (self, index), {})
        if index not in self._parts:
            part = self._parts[index] = self._call(ITEM_OP, (self, index), {})
            part._whole = self  # A result is not thrown away while a part of it is kept.
        return self._parts[index]

    def __iter__(self) -> Iterator["Unknown"]:
        """Yields the parts of a tuple. Their number is unknown, so it is read from the caller's unpacking statement."""
        caller = sys._getframe(1)
        instruction = next(one for one in dis.get_instructions(caller.f_code) if one.offset == caller.f_lasti)
        if instruction.opname == "UNPACK_SEQUENCE":
            return iter([self[index] for index in range(instruction.argval)])
        return self._endless()

    def _endless(self) -> Iterator["Unknown"]:
        """Yields enough parts for a `zip` with the expected values, and then raises, so that no loop runs for ever."""
        yield from map(self.__getitem__, range(256))
        self._refuse()

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise Unsupported(f"the test needs the values of a result, and {self.reason}")

    __bool__ = __len__ = __float__ = __int__ = __array__ = _refuse


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *args: self._call(getattr(torch.Tensor, name), (self, *args), {})


_OPERATORS = "setitem add radd sub rsub mul rmul truediv rtruediv matmul pow neg abs invert and or eq ne lt le gt ge"
for _name in _OPERATORS.split():
    setattr(Unknown, f"__{_name}__", _forward(f"__{_name}__"))
