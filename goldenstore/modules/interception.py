"""Sends every call of a `torch.nn.Module` through a handler, and gives each module its path.

`Module.__call__` itself is replaced. Forward hooks cannot skip a module's work, as recording must, and a compiler would
trace them.
"""

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.overrides import TorchFunctionMode

Arguments = tuple[tuple[Any, ...], dict[str, Any]]
"""A call's positional arguments and its keywords."""
Handler = Callable[[Module, Arguments], Any]

NEAR_TIE = 2.0**-5
"""Keys of a `topk` that differ by less than this share of the largest one may honestly be chosen either way."""

_TORCHS_CALL = Module.__call__
_is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling  # torch 2.1 has the latter.
_WRAPPED_AS = {"OptimizedModule": "_orig_mod", "DistributedDataParallel": "module"}
"""Wrappers that leave no trace in a path, with the attribute under which each holds its module."""

_handler: Handler | None = None
_one_thread = threading.RLock()


def _call(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    # A compiler that traces this function must stop at the first test. Calls in a backward pass are recomputations.
    if _is_compiling() or _handler is None or torch._C._current_graph_task_id() != -1:
        return _TORCHS_CALL(module, *args, **kwargs)
    if not _one_thread.acquire(blocking=False):
        return _TORCHS_CALL(module, *args, **kwargs)
    try:
        return _handler(module, (args, kwargs))
    finally:
        _one_thread.release()


@contextlib.contextmanager
def handled_by(handler: Handler | None) -> Iterator[None]:
    """Gives the module calls in the block to `handler`, which usually ends in `run`. With None, they run unseen."""
    global _handler
    outer, outer_call = _handler, Module.__call__
    _handler = handler
    # Python visits every subclass when a class's `__call__` is set, so only the outermost of nested blocks sets it.
    if outer_call is not _call:
        Module.__call__ = _call  # type: ignore[method-assign]
    try:
        yield
    finally:
        _handler = outer
        if outer_call is not _call:
            Module.__call__ = outer_call  # type: ignore[method-assign]


def run(module: Module, arguments: Arguments) -> Any:
    """Really calls a module. The calls inside it are handled too, unless it is compiled."""
    is_compiled = (
        type(module).__name__ == "OptimizedModule"
        or module._compiled_call_impl is not None
        or hasattr(module.forward, "_torchdynamo_orig_callable")
    )
    with _as_in_plain_torch() if is_compiled else contextlib.nullcontext():
        return _TORCHS_CALL(module, *arguments[0], **arguments[1])


@contextlib.contextmanager
def _as_in_plain_torch() -> Iterator[None]:
    """Puts torch's own `__call__` back, or the compiler would compile ours anew for each module after a graph break."""
    ours, Module.__call__ = Module.__call__, _TORCHS_CALL  # type: ignore[method-assign]
    try:
        yield
    finally:
        Module.__call__ = ours  # type: ignore[method-assign]


def unwrapped(module: Module) -> Module:
    while (attribute := _WRAPPED_AS.get(type(module).__name__)) is not None:
        module = getattr(module, attribute)
    return module


class Paths:
    """The path of each module in the models that a program calls.

    The first model's paths are those of its `named_modules`. Any further one, such as a loss, has its class in front.
    """

    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}
        self._paths: dict[int, str] = {}

    def of(self, module: Module) -> str | None:
        """None for a module that belongs to no known model, such as one that is made anew in every `forward`."""
        return self._paths.get(id(unwrapped(module)))

    def learn(self, outermost: Module) -> Module | None:
        """Names the modules of the model that `outermost` is part of. Returns that model, or None if it was known."""
        if self.of(outermost) is not None:
            return None
        model = _owner(unwrapped(outermost))
        prefix = type(model).__name__ if self.modules else ""
        while prefix in self.modules:
            prefix += "'"
        self._add(model, prefix)
        return model

    def _add(self, module: Module, path: str) -> None:
        module = unwrapped(module)
        if id(module) not in self._paths:
            self._paths[id(module)], self.modules[path] = path, module
            for name, child in module.named_children():
                self._add(child, f"{path}.{name}" if path else name)


def _owner(module: Module) -> Module:
    """The largest model that holds a module. A program may call a part directly, as `generate` does an encoder."""
    # A module does not know its parents, so the garbage collector is asked for all the modules that exist.
    everything = [x for x in gc.get_objects() if issubclass(type(x), Module) and "_modules" in vars(x)]
    holders = {id(child): parent for parent in everything for child in parent._modules.values()}
    while id(module) in holders:
        module = holders.pop(id(module))
    return unwrapped(module)


class Choosing(TorchFunctionMode):
    """Shows each `topk`, which is how routers choose experts, to `choose`.

    That function gets the keys, the axis and the indices that torch chose. It returns other indices, or None.
    """

    def __init__(self, choose: Callable[[Tensor, int, Tensor], Tensor | None]) -> None:
        super().__init__()
        self._choose = choose

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if (func is not torch.topk and func is not Tensor.topk) or _is_compiling():
            return result
        given = dict(zip(("input", "k", "dim"), args, strict=False)) | kwargs
        keys, axis = given["input"], given.get("dim", -1)
        indices = self._choose(keys, axis, result.indices)
        if indices is None or indices.shape != result.indices.shape:
            return result
        return type(result)((keys.gather(axis, indices), indices))
