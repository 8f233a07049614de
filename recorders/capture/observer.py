"""Watches the operator calls of the current thread without changing what they compute.

Forward calls are seen at torch's public functions, through a function mode. The backward pass calls no public
functions, so it is seen lower down, through a dispatch mode. So are calls under autocast, whose real dtypes are known
only there.

Some operators switch to another formula whenever a dispatch mode is active. That mode is therefore turned on for only
one call or autograd node at a time, and never for those operators.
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

from goldenstore.recorders.capture.choice import Place
from goldenstore.recorders.capture.collector import Collector, ObservedCall, tensors_in
from goldenstore.recorders.capture.module_paths import ModulePaths
from goldenstore.recorders.capture.relevance import may_run_kernel
from goldenstore.recorders.drafting.operator_names import public_name, without_defaults

# These autograd nodes and calls behave differently under a dispatch mode. benchmarks/capture_fidelity.py finds them
# among OpInfo's operators.
_SENSITIVE_NODES = re.compile(r"ProdBackward|CumprodBackward|MaskedFillBackward1|CompiledFunction|.*AccumulateGrad")
_SENSITIVE_CALLS = re.compile(r"torch\.(linalg\.(?!matmul)|(Tensor\.)?(nuclear_)?norm$|.*\.bilinear$)")
_BACKWARD_CALLS = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_is_compiling: Callable[[], bool] = getattr(torch.compiler, "is_compiling", torch._utils.is_compiling)


@contextlib.contextmanager
def observing(collector: Collector) -> Iterator[None]:
    """Shows `collector` the operator calls that this thread makes in the block, and those of their backward pass."""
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
    """Stands in for `torch.overrides.has_torch_function`, and answers as if our mode were not active.

    torch.nn's attention layers avoid their fused kernels when the answer is true, so observing them would otherwise
    change which kernels run.
    """
    if _is_compiling() or not isinstance(torch.overrides._get_current_function_mode(), _Functions):
        return torch._C._has_torch_function(args)
    with torch.overrides._pop_mode_temporarily():
        return _has_other_torch_function(args)


torch.jit._builtins._register_builtin(_has_other_torch_function, "aten::has_torch_function")


class _Functions(TorchFunctionMode):
    """The function mode, which sees forward calls and hooks their autograd nodes."""

    def __init__(self, collector: Collector) -> None:
        super().__init__()
        self.process: int | None = os.getpid()
        """The id of the observed process, or None once observing has ended.

        A forked child inherits this mode, and must not write to its parent's spool.
        """
        self._collector = collector
        self._paths = ModulePaths()
        self._last_place = Place()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if _is_compiling() or not self._is_observing() or torch._C._get_tracing_state():
            return func(*args, **kwargs)
        op = public_name(func)
        if (op is None and func not in _BACKWARD_CALLS) or torch._C._current_autograd_node() is not None:
            return self._pass_by(func, op, args, kwargs)

        # An input's node that has no hook yet was made by a custom autograd function, just after the last call that we
        # saw. It is credited to that call's module.
        self._watch(tensors_in([args, kwargs]), self._last_place)
        place = self._last_place = self._paths.current()
        if op is None or not may_run_kernel(op):
            result = self._pass_by(func, op, args, kwargs)
        elif torch._C._is_any_autocast_enabled() and not _SENSITIVE_CALLS.match(op):
            with _Operators(self._collector, place, backward=False):
                result = func(*args, **kwargs)
        else:
            call = ObservedCall(op, args, without_defaults(func, kwargs))
            result = self._collector.observe(call, place, lambda: func(*args, **kwargs))
        self._watch(tensors_in([result, args[:1]]), place)
        return result

    def _is_observing(self) -> bool:
        """Whether this process's calls are wanted. A data loader's workers only prepare data, so theirs are not."""
        if self.process is None or torch.utils.data.get_worker_info() is not None:
            return False
        if self.process != os.getpid() and self._collector.follows_forks:
            self.process = os.getpid()
            self._collector.move_to_child()
        return self.process == os.getpid()

    def _pass_by(self, func: Any, op: str | None, args: Any, kwargs: Any) -> Any:
        """Makes a call that can be no case."""
        result = func(*args, **kwargs)
        homes = ("torch.distributed", "torch.ops.c10d.")
        is_collective = (op or getattr(func, "__module__", None) or "").startswith(homes)
        self._collector.passed_by(op, [args, kwargs], result, is_collective)
        return result

    def _watch(self, tensors: Iterable[torch.Tensor], place: Place) -> None:
        """Hooks every autograd node behind the tensors that has no hook yet, so that its backward calls are seen."""
        with torch._C.DisableTorchFunction():
            nodes = [_node_of(tensor) for tensor in tensors]
        while nodes:
            node = nodes.pop()
            if node is None or node.metadata.get(__name__) == id(self):
                continue
            node.metadata[__name__] = id(self)
            nodes += [earlier for earlier, _ in node.next_functions]
            if not _SENSITIVE_NODES.match(node.name()):
                node.register_prehook(functools.partial(self._before_node, place))

    def _before_node(self, place: Place, gradients: Any) -> None:
        """Turns the dispatch mode on for the autograd node that is about to run.

        Nothing needs to turn it off: autograd sets the thread's state for each node, and restores it afterwards.
        """
        nested = any(isinstance(mode, _Operators) for mode in _get_current_dispatch_mode_stack())
        if self.process == os.getpid() and not nested:
            torch._C._push_on_torch_dispatch_stack(_Operators(self._collector, place, backward=True))


def _node_of(tensor: torch.Tensor) -> Any:
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view whose base was since written to. The program's own call will complain.
        return None


class _Operators(TorchDispatchMode):
    """The dispatch mode, which sees the calls of the backward pass and those under autocast."""

    supports_higher_order_operators = True

    def __init__(self, collector: Collector, place: Place, backward: bool) -> None:
        super().__init__()
        self._collector, self._place, self._backward = collector, place, backward

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        op = public_name(func)
        if op is None or not may_run_kernel(op):
            return func(*args, **kwargs)
        call = ObservedCall(op, args, kwargs, self._backward)
        return self._collector.observe(call, self._place, lambda: func(*args, **kwargs))
