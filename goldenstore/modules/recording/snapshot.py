"""Copies the state that a module call starts from, so that it can be run again without disturbing the program.

That state is its arguments, with any cache among them, the attributes and buffers of the module and its descendants,
and torch's modes. Parameters are shared, not copied. Global variables are not covered.
"""

import contextlib
import copy
import enum
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.weak import WeakIdKeyDictionary

from goldenstore.execution.tensors import same_bits
from goldenstore.modules.boundary import tuple_like
from goldenstore.modules.interception import Arguments
from goldenstore.modules.recording.spill import Spill

_TORCHS_OWN = frozenset(vars(Module())) - {"_buffers"}
_PLAIN = frozenset({type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size})
_DEEPEST = 8
"""Objects further than this from a module or an argument are shared. A cache's tensors are at depth 6 at most."""


class Freezer:
    """Makes copies of tensors that nothing will write to. A tensor that has not changed gets the same copy again."""

    def __init__(self, spill: Spill) -> None:
        self._spill, self._copies = spill, WeakIdKeyDictionary()

    def __call__(self, tensor: Tensor) -> Tensor:
        known = self._copies.get(tensor)
        if known is None or not same_bits(known, tensor):
            with torch.inference_mode(False):
                known = self._copies[tensor] = self._spill.copy(tensor)
        return known


def copied(value: Any, copy_tensor: Callable[[Tensor], Tensor], memo: dict[int, Any], depth: int = 0) -> Any:
    """Like `copy.deepcopy`, but shares whatever is not plain data, such as modules, functions and open files."""
    if type(value) in _PLAIN or depth > _DEEPEST or isinstance(value, Parameter | enum.Enum):
        return value
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, Tensor):
        is_plain = value.layout == torch.strided and value.is_cpu and not value.is_quantized
        return memo.setdefault(id(value), copy_tensor(value) if is_plain else value)
    if isinstance(value, tuple):
        return tuple_like(value, [copied(item, copy_tensor, memo, depth + 1) for item in value])
    is_object = hasattr(value, "__dict__") and not callable(value) and not hasattr(value, "__del__")
    if not (is_object or isinstance(value, list | dict | set)):
        return value
    try:
        twin = memo[id(value)] = copy.copy(value)
    except (TypeError, RuntimeError, copy.Error):
        return value
    if twin is not value:
        for key, item in (
            enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
        ):
            if (new := copied(item, copy_tensor, memo, depth + 1)) is not item:
                twin[key] = new
        for name, item in vars(value).items() if is_object else ():
            if type(item) not in _PLAIN:
                vars(twin)[name] = copied(item, copy_tensor, memo, depth + 1)
    return twin


def _attributes(attributes: dict[str, Any], copy_tensor: Callable[[Tensor], Tensor], memo: dict[int, Any]) -> Any:
    return {name: x if name in _TORCHS_OWN else copied(x, copy_tensor, memo) for name, x in attributes.items()}


def _autocast_dtype() -> torch.dtype | None:
    if hasattr(torch, "get_autocast_dtype"):
        return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    return torch.get_autocast_cpu_dtype() if torch.is_autocast_cpu_enabled() else None  # Before torch 2.4.


class Snapshot:
    def __init__(self, module: Module, arguments: Arguments, freeze: Freezer) -> None:
        memo: dict[int, Any] = {}
        self._arguments = copied(arguments, freeze, memo)
        self._attributes = [(part, _attributes(vars(part), freeze, memo)) for part in module.modules()]
        self.tensors = [x for x in memo.values() if isinstance(x, Tensor)]
        self.random_state = torch.get_rng_state()
        self._grad_enabled = torch.is_grad_enabled()
        self._autocast = _autocast_dtype()

    @contextlib.contextmanager
    def restored(self, descendants: bool) -> Iterator[tuple[Arguments, list[tuple[Tensor, Tensor]]]]:
        """Puts a fresh copy of the state in place for the block.

        Yields the arguments, and each of the snapshot's tensors with its fresh copy.
        """
        memo: dict[int, Any] = {}
        parts = self._attributes if descendants else self._attributes[:1]
        with _disable_current_modes():
            arguments = copied(self._arguments, Tensor.clone, memo)
            fresh = [(part, _attributes(attributes, Tensor.clone, memo)) for part, attributes in parts]
        with contextlib.ExitStack() as undo:
            for part, attributes in fresh:
                undo.callback(object.__setattr__, part, "__dict__", vars(part))
                object.__setattr__(part, "__dict__", attributes)
            undo.enter_context(torch.set_grad_enabled(self._grad_enabled))
            if self._autocast is not None:
                undo.enter_context(torch.autocast("cpu", self._autocast, cache_enabled=False))
            yield arguments, [(x, memo[id(x)]) for x in self.tensors if id(x) in memo]
