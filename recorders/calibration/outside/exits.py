"""Watches the values that leave torch during a trace, and follows them or gives the trace up."""

import contextlib
import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from goldenstore.recorders.calibration.outside.arrays import (
    FOLLOWER,
    FollowedArray,
    holds_followed,
    replaced,
    tensor_of,
)
from goldenstore.recorders.calibration.outside.entrances import is_users, standing_in
from goldenstore.recorders.calibration.outside.functions import translated
from goldenstore.recorders.calibration.precision import is_inexact
from goldenstore.recorders.calibration.refusal import REFUSALS, NotCovered
from goldenstore.recorders.calibration.tracing.shadows import Untraceable, key

if TYPE_CHECKING:
    from goldenstore.recorders.calibration.tracing.tracer import Tracer

MOST_NUMBERS = 128
"""How many Python floats are followed one by one. Each operation on one costs as much as one on a tensor."""


class Exits(TorchFunctionMode):
    """Sees `numpy()`, `tolist()` and their kin, which take values out of torch without a dispatcher call."""

    def __init__(self, tracer: "Tracer", inputs: list[Tensor]) -> None:
        super().__init__()
        # The tracer holds this object. A cycle would keep all its tensors until the garbage collector next ran.
        self._tracer: Tracer = weakref.proxy(tracer)
        has_data = any(x.numel() > 1 for x in inputs)
        self._parameters = {key(x) for x in inputs if has_data and x.layout == torch.strided and _is_lone_float(x)}
        """The storages of inputs that hold one number, such as a scale, beside larger inputs."""
        self._floats_unseen = 0
        """How many floats have become real Python numbers. One that has been rounded counts twice."""
        self._has_user_taken_floats = False
        """Whether the user's own code has taken any of them. Even integers may then have been computed unseen."""
        self._numbers_followed = 0
        self.has_followed = False
        self._has_handed_out = False
        """Whether a followed array has been made from a tensor. Until then, all followed arrays are constants."""
        self._lost: Untraceable | None = None

    @property
    def is_following(self) -> bool:
        """False while an operator runs, as the tracer takes a custom operator's kernel as a whole."""
        return not self._tracer.busy

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        token = FOLLOWER.set(self)
        try:
            with standing_in(), self:
                yield
        except REFUSALS as error:
            if self._tracer.is_analysing or not (self.has_followed or self._lost):
                raise
            # The ordinary run succeeded, so the reference has done something that a followed array cannot.
            raise self._lost or Untraceable(f"a step that raised {type(error).__name__}: {error}") from error
        finally:
            FOLLOWER.reset(token)
        if self._lost:  # The reference caught the exception and went on.
            raise self._lost

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if self._tracer.busy:
            return func(*args, **kwargs)
        if name in ("tensor", "as_tensor", "asarray") and args and holds_followed(args[0]):
            return _new_tensor(args[0], kwargs.get("dtype"), copies=name == "tensor")
        if name in ("numpy", "item", "tolist", "__float__") and is_users(sys._getframe(1)):
            if name == "numpy":
                return self.hand_out(args[0])
            if name == "__float__":
                return float(self.number(args[0]))
            return self.python_values(args[0].detach().reshape(()) if name == "item" else args[0].detach())
        if name in ("numpy", "__array__", "__dlpack__", "tolist"):
            if name != "tolist" and is_inexact(args[0].dtype):
                self._give_up("a tensor that is given to NumPy without .numpy()")
            self.note(args[0])
            self._tracer.choices.used |= self._tracer.shadows.has(args[0])
        if holds_followed([*args, *kwargs.values()]):
            args, kwargs = replaced((args, kwargs), tensor_of)
        return func(*args, **kwargs)

    def call(self, function: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        try:
            return translated(function, method, args, kwargs)
        except NotCovered:
            name = function.__name__ + ("" if method == "__call__" else f".{method}")
            args, kwargs = replaced((args, kwargs), lambda x: self.release(x.tensor, f"this call of NumPy's {name}"))
            return getattr(function, method)(*args, **kwargs)

    def hand_out(self, tensor: Tensor) -> FollowedArray:
        self._has_handed_out = True
        return FollowedArray(tensor.detach())

    def release(self, tensor: Tensor, use: str) -> np.ndarray:
        if self._has_handed_out:
            if is_inexact(tensor.dtype) or self._is_rounded(tensor):
                self._give_up(use)
            self._floats_unseen += 2  # Exact integers may go, but no floats that were made from them may come back.
        self.note(tensor)
        self._tracer.choices.used |= self._tracer.shadows.has(tensor)
        with self._tracer.unwatched():
            return tensor.numpy()

    def number(self, tensor: Tensor) -> Any:
        if is_inexact(tensor.dtype):
            if self._is_parameter(tensor):
                with self._tracer.unwatched():
                    return tensor.item()
            if self._is_rounded(tensor):
                self._give_up("float() of a computed value, where .item() would be followed")
            self._has_user_taken_floats = True
        return tensor.item()

    def python_values(self, tensor: Tensor) -> Any:
        if not tensor.is_floating_point():
            if tensor.is_complex():
                self._give_up("Python's complex numbers")
            self.note(tensor)
            self._tracer.choices.used |= self._tracer.shadows.has(tensor)
            return tensor.tolist() if tensor.dim() else tensor.item()
        if tensor.dim():
            return [self.python_values(part) for part in tensor]
        if self._is_parameter(tensor):
            return self.number(tensor)
        self._numbers_followed += 1
        if self._numbers_followed > MOST_NUMBERS:
            self._give_up(f"more than {MOST_NUMBERS} Python floats")
        self._has_handed_out = True
        return FollowedArray(tensor.to(torch.float64, copy=True), is_python=True)

    def note(self, tensor: Tensor) -> None:
        """Notes that a tensor's values have gone where they cannot be followed."""
        self._tracer.all_random = self._tracer.is_random(tensor)
        if is_inexact(tensor.dtype):
            self._floats_unseen += tensor.numel() * (2 if self._tracer.shadows.has(tensor) else 1)

    def check_return(self, name: str, given: dict[str, Any]) -> None:
        """Gives up if an operator brings back values that may have been computed out of sight.

        In a backward pass values cannot be seen to leave, so there any tensor made from a NumPy array counts.
        """
        if name == "lift_fresh" and self._has_user_taken_floats:
            self._give_up("float() of its data, where .item() would be followed")
        if _brings_floats(name, given) and (self._floats_unseen > 1 or _is_from_numpy_in_backward(given)):
            self._give_up("arithmetic outside torch")

    def _is_parameter(self, tensor: Tensor) -> bool:
        """A reference may take such a value as a real Python number, as if it had been passed as one."""
        return key(tensor) in self._parameters and not self._tracer.shadows.has(tensor)

    def _is_rounded(self, tensor: Tensor) -> bool:
        with self._tracer.unwatched():
            return self._tracer.shadows.read(tensor, self._tracer.precision.output).variance is not None

    def _give_up(self, cause: str) -> NoReturn:
        self._lost = self._lost or Untraceable(cause)
        raise self._lost


def _is_lone_float(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.untyped_storage().nbytes() == tensor.element_size()


def _new_tensor(data: Any, dtype: torch.dtype | None, copies: bool) -> Tensor:
    """What `torch.tensor` makes of followed values. It gives Python floats the default dtype."""
    first = data
    while isinstance(first, list | tuple):
        first = first[0]
    tensor = tensor_of(data)
    is_python = first.__class__ is float
    return tensor.to(dtype or (torch.get_default_dtype() if is_python else tensor.dtype), copy=copies)


def _brings_floats(name: str, given: dict[str, Any]) -> bool:
    """Whether an operator turns Python floats or a NumPy array of floats into a tensor."""
    if name == "lift_fresh":
        return is_inexact(given["self"].dtype)
    number = given.get("fill_value", given.get("value"))
    return name in ("fill", "full", "full_like", "new_full") and isinstance(number, float) and number % 1 > 0


def _is_from_numpy_in_backward(given: dict[str, Any]) -> bool:
    tensor = given.get("self")
    return torch._C._current_graph_task_id() != -1 and tensor is not None and not tensor.untyped_storage().resizable()
