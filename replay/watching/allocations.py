"""Gives a kernel dirty memory with guard cells around it, when it allocates a tensor through torch's Python functions.

An allocator often returns zeros, or the last run's right answer, and either could hide a missing write. It also rounds
sizes up, so that a write just past the end usually goes unnoticed until it harms some other tensor.
"""

import sys
import traceback
from collections import deque
from collections.abc import Iterable
from typing import Any

import torch
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode

from goldenstore.execution.npu_options import PLAIN_FORMATS
from goldenstore.execution.tensors import as_integers
from goldenstore.model.case import Layout
from goldenstore.replay.watching.source_lines import describe_line, users_line

_UNINITIALISED = frozenset(
    {torch.empty, torch.empty_like, torch.empty_strided, torch.Tensor.new_empty, torch.Tensor.new_empty_strided}
)
_INITIALISED = frozenset({
    torch.zeros, torch.zeros_like, torch.ones, torch.ones_like, torch.full, torch.full_like, torch.clone,
    torch.Tensor.new_zeros, torch.Tensor.new_ones, torch.Tensor.new_full, torch.Tensor.clone,
})  # fmt: skip

ALLOCATED = "that it allocated"
"""These words are in the reason of every case that failed for a write to guard cells."""

_GUARD_BYTE = b"\x5a"
_MARGIN_BYTES = 4096  # A multiple of every allocator's alignment, and room for a whole block of most kernels.
# Guarded memory is kept until the case ends. Past these limits, the oldest is checked and released early.
_MOST_KEPT, _MOST_KEPT_BYTES = 1024, 256 << 20

_is_compiling = getattr(torch.compiler, "is_compiling", lambda: False)  # torch 2.1 does not compile a mode's code.


class GuardedTensor:
    """A tensor like `model`, with guard cells after its memory and, if `both_ends`, before it too.

    Its storage offset is 0, as that of a fresh tensor is, because C++ extensions often take the storage's address for
    the tensor's. To have cells before it, the tensor needs a slice of a storage, which cannot be resized and lacks the
    description that torch_npu keeps with its own storages. So only tensors on the CPU get those.
    """

    def __init__(self, model: torch.Tensor, both_ends: bool) -> None:
        self._shape = tuple(model.shape)
        self._place = users_line(traceback.walk_stack(sys._getframe()))
        size = model.element_size()
        self._start = _MARGIN_BYTES // size if both_ends else 0
        self._stop = self._start + Layout(self._shape, model.stride()).extent
        self.memory = torch.empty(self._stop + _MARGIN_BYTES // size, dtype=model.dtype, device=model.device)
        self._bits = as_integers(self.memory)
        self._pattern = int.from_bytes(_GUARD_BYTE * self._bits.element_size(), "little")
        self._bits.fill_(self._pattern)
        if both_ends:
            storage = self.memory.untyped_storage()[self._start * size : self._stop * size]
            self.tensor = self.memory.new_empty(0).set_(storage, 0, self._shape, model.stride())
        else:
            self.tensor = self.memory.as_strided(self._shape, model.stride()).detach()

    def overrun(self) -> str:
        """Says how the guard cells were written to, or gives "" if they are intact."""
        if self.tensor.numel() > self._stop - self._start:  # The kernel resized the tensor, and may use the cells.
            return ""
        for cells, side in (
            (self._bits[self._stop :], "past the end"),
            (self._bits[: self._start], "before the start"),
        ):
            changed = cells.cpu() != self._pattern
            if changed.any():
                count = int(changed.reshape(len(changed), -1).any(1).sum())
                dtype = str(self.memory.dtype).removeprefix("torch.")
                tensor = f"the {dtype}[{','.join(map(str, self._shape))}] {ALLOCATED}"
                place = f" at {describe_line(self._place)}" if self._place else ""
                return f"the kernel wrote {count:,} element{'s' * (count > 1)} {side} of {tensor}{place}"
        return ""


class Allocations(TorchFunctionMode):
    """While this is entered, uninitialised tensors come filled with NaN bits. If `guards`, new ones get guard cells."""

    def __init__(self, guards: bool) -> None:
        super().__init__()
        self._guards = guards
        self._kept: deque[GuardedTensor] = deque()
        self._kept_bytes = 0
        self._overrun = ""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        is_uninitialised = func in _UNINITIALISED
        if not (is_uninitialised or func in _INITIALISED) or _is_compiling() or not _is_plain(result):
            return result
        if self._guards and result.grad_fn is None and kwargs.get("out") is None and not kwargs.get("pin_memory"):
            guarded = self._guarded(result)
            if not is_uninitialised:
                guarded.copy_(result.detach())
            result = guarded.requires_grad_(result.requires_grad)
        if is_uninitialised:
            # The whole extent is filled, since a tensor from `empty_strided` may have elements that overlap.
            extent = result.detach().as_strided([Layout(tuple(result.shape), result.stride()).extent], [1])
            as_integers(extent).fill_(1 if result.dtype == torch.bool else -1)
        return result

    def _guarded(self, model: torch.Tensor) -> torch.Tensor:
        while len(self._kept) >= _MOST_KEPT or self._kept_bytes > _MOST_KEPT_BYTES:
            self._release_oldest()
        self._kept.append(GuardedTensor(model, both_ends=model.is_cpu))
        self._kept_bytes += self._kept[-1].memory.nbytes
        return self._kept[-1].tensor

    def _release_oldest(self) -> None:
        oldest = self._kept.popleft()
        self._kept_bytes -= oldest.memory.nbytes
        self._overrun = self._overrun or oldest.overrun()

    def overrun(self) -> str:
        """Checks and releases every guarded tensor. Describes the first that was overrun, or gives "" if none was."""
        while self._kept:
            self._release_oldest()
        return self._overrun

    def follow_into_backward(self, results: Iterable[Any]) -> None:
        """Has the `backward` of each `torch.autograd.Function` behind these results run in this mode too.

        Autograd runs without the modes of its caller. If a `backward` raises, autograd itself restores the modes.
        """
        waiting = [x.grad_fn for x in results if isinstance(x, torch.Tensor) and x.grad_fn is not None]
        seen = set(waiting)
        while waiting:
            node: Any = waiting.pop()
            earlier = {other for other, _ in node.next_functions if other is not None} - seen
            waiting += earlier
            seen |= earlier
            if isinstance(node, BackwardCFunction):
                node.register_prehook(self._before_backward)
                node.register_hook(self._after_backward)

    def _before_backward(self, *gradients: object) -> None:
        self.__enter__()

    def _after_backward(self, *gradients: object) -> None:
        self.__exit__(None, None, None)


def _is_plain(tensor: Any) -> bool:
    """Whether a tensor has elements, and keeps them in memory just as its strides say."""
    if type(tensor) is not torch.Tensor or tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        return False
    if tensor.is_meta or not tensor.numel() or torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return False
    return tensor.device.type != "npu" or int(sys.modules["torch_npu"].get_npu_format(tensor)) in PLAIN_FORMATS
