"""Watches the calls of the current thread without changing what they compute.

Forward calls are seen at torch's public functions. The backward pass has none, so it is seen at the dispatcher, and so
are calls under autocast, whose real dtypes are known only there. A mode at the dispatcher makes some operators take
another formula, so it is in force for one call or one autograd node at a time, and never for those.
"""

import contextlib
import functools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _get_current_dispatch_mode_stack

from goldenstore.recorders.capture.collector import Collector, ObservedCall, tensors_in
from goldenstore.recorders.capture.module_paths import ModulePaths
from goldenstore.recorders.capture.relevance import may_run_kernel
from goldenstore.recorders.drafting.operator_names import public_name, without_defaults

# benchmarks/capture_fidelity.py finds these among OpInfo's operators.
_SENSITIVE_NODES = re.compile(r"ProdBackward|CumprodBackward|MaskedFillBackward1|CompiledFunction|.*AccumulateGrad")
_SENSITIVE_CALLS = re.compile(r"torch\.(linalg\.(?!matmul)|(Tensor\.)?(nuclear_)?norm$|.*\.bilinear$)")
_BACKWARD_CALLS = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_is_compiling: Callable[[], bool] = getattr(torch.compiler, "is_compiling", torch._utils.is_compiling)


@contextlib.contextmanager
def observing(collector: Collector) -> Iterator[None]:
    observer = _Functions(collector)
    earlier, torch.overrides.has_torch_function = torch.overrides.has_torch_function, _has_other_torch_function
    torch.overrides._push_mode(observer)
    try:
        yield
    finally:
        observer.process = None
        torch.overrides.has_torch_function = earlier
        # The program may have left modes of its own above ours, as `set_default_device` does.
        modes = [torch.overrides._pop_mode() for _ in range(torch._C._len_torch_function_stack())]
        for mode in reversed(modes):
            if mode is not observer:
                torch.overrides._push_mode(mode)


def _has_other_torch_function(args: Iterable[Any]) -> bool:
    """torch.nn's attention layers ask this, and would leave their fused kernels for the observer's sake."""
    if _is_compiling() or not isinstance(torch.overrides._get_current_function_mode(), _Functions):
        return torch._C._has_torch_function(args)
    with torch.overrides._pop_mode_temporarily():
        return _has_other_torch_function(args)


torch.jit._builtins._register_builtin(_has_other_torch_function, "aten::has_torch_function")


class _Functions(TorchFunctionMode):
    def __init__(self, collector: Collector) -> None:
        super().__init__()
        self.process: int | None = os.getpid()
        """A forked child, such as a data loader's, inherits the mode and must leave the spool alone."""
        self._collector = collector
        self._paths = ModulePaths()
        self._last_module = ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_compiling() or self.process != os.getpid() or torch._C._get_tracing_state():
            return func(*args, **kwargs)
        op = public_name(func)
        if (op is None and func not in _BACKWARD_CALLS) or torch._C._current_autograd_node() is not None:
            return func(*args, **kwargs)

        # A node that is new here was made by a custom autograd function, just after the last call that was seen.
        self._watch(tensors_in([args, kwargs]), self._last_module)
        module = self._last_module = self._paths.current()
        if op is None or not may_run_kernel(op):
            result = func(*args, **kwargs)
        elif torch._C._is_any_autocast_enabled() and not _SENSITIVE_CALLS.match(op):
            with _Operators(self._collector, module, backward=False):
                result = func(*args, **kwargs)
        else:
            call = ObservedCall(op, args, without_defaults(func, kwargs))
            result = self._collector.observe(call, module, lambda: func(*args, **kwargs))
        self._watch(tensors_in([result, args[:1]]), module)
        return result

    def _watch(self, tensors: Iterable[torch.Tensor], module: str) -> None:
        """Hooks the autograd nodes behind the tensors that have no hooks yet."""
        with torch._C.DisableTorchFunction():
            nodes = [_node_of(tensor) for tensor in tensors]
        while nodes:
            node = nodes.pop()
            if node is None or node.metadata.get(__name__) == id(self):
                continue
            node.metadata[__name__] = id(self)
            nodes += [earlier for earlier, _ in node.next_functions]
            if not _SENSITIVE_NODES.match(node.name()):
                node.register_prehook(functools.partial(self._before_node, module))

    def _before_node(self, module: str, gradients: Any) -> None:
        """The mode is not taken off again: autograd sets the thread's state afresh for each node, and restores it."""
        nested = any(isinstance(mode, _Operators) for mode in _get_current_dispatch_mode_stack())
        if self.process == os.getpid() and not nested:
            torch._C._push_on_torch_dispatch_stack(_Operators(self._collector, module, backward=True))


def _node_of(tensor: torch.Tensor) -> Any:
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view whose base was since written to. The program's own call will complain.
        return None


class _Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, collector: Collector, module: str, backward: bool) -> None:
        super().__init__()
        self._collector, self._module, self._backward = collector, module, backward

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        op = public_name(func)
        if op is None or not may_run_kernel(op):
            return func(*args, **kwargs)
        call = ObservedCall(op, args, kwargs, self._backward)
        return self._collector.observe(call, self._module, lambda: func(*args, **kwargs))
