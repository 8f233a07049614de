"""Calls a kernel on disturbed data, before the call that is judged.

A kernel that keeps a result under a key of shapes or addresses is right on its first call, and that is the only call
that a case makes. After a rehearsal, such a kernel gives the answer for the wrong data, and fails.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.error_text import describe_error
from goldenstore.execution.tensors import same_bits
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Layout

_DISTURBED_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128)
_INTEGER_DTYPES = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_RESULT = "result"


class Trial(NamedTuple):
    """What one call on disturbed data did."""

    tensors: dict[str, torch.Tensor]
    """Host copies of its results, of its arguments' memory afterwards and of their gradients, by names for messages."""
    error: str = ""


class Rehearsal:
    """One call's arguments with other floating values in their own memory. Leaving the context restores them."""

    def __init__(self, kernel: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._kernel, self._arguments = kernel, (list(args), dict(kwargs))
        self._tensors = {id(x): x for x in leaves(self._arguments) if isinstance(x, torch.Tensor)}
        self._saved = [(memory, memory.to("cpu", copy=True)) for memory in map(_memory_of, self._tensors.values())]
        self.is_possible = any(_is_floating(values) for _, values in self._saved)
        """Whether there is any floating argument to disturb."""

    def __enter__(self) -> "Rehearsal":
        return self

    def __exit__(self, *error: object) -> None:
        for memory, values in self._saved:
            memory.copy_(values)

    def call(self) -> Trial:
        """Runs the kernel and its backward. Every call is given the same data."""
        # These writes count in each tensor's version, so a cache that checks versions sees that the data has changed.
        for memory, values in self._saved:
            memory.copy_(_disturbed(values) if _is_floating(values) else values)
        # The kernel gets other objects for the same memory, so that it can change neither the real arguments' shapes
        # nor their place in the autograd graph.
        aliases = {key: x.detach().requires_grad_(x.requires_grad) for key, x in self._tensors.items()}
        args, kwargs = tree_map(lambda x: aliases.get(id(x), x), self._arguments)
        copies: dict[str, torch.Tensor] = {}
        try:
            results = [x for x in leaves(self._kernel(*args, **kwargs)) if isinstance(x, torch.Tensor)]
            copies |= _host_copies(_RESULT, results)
            copies |= _host_copies("tensor argument", [memory for memory, _ in self._saved])
            roots = [x for x in results if x.requires_grad]
            if roots and (wanted := [x for x in aliases.values() if x.requires_grad]):
                upstream = [_disturbed(torch.ones(x.shape, dtype=x.dtype)).to(x.device) for x in roots]
                copies |= _host_copies("gradient", torch.autograd.grad(roots, wanted, upstream, allow_unused=True))
        except Exception as error:  # A kernel may refuse the disturbed data with any error.
            return Trial(copies, describe_error(error))
        return Trial(copies)


def repeats(trial: Trial, result: Any) -> bool:
    """Whether a result has the very bits that the rehearsal gave, and is too varied for that to be chance."""
    for number, later in enumerate(x for x in leaves(result) if isinstance(x, torch.Tensor)):
        earlier = trial.tensors.get(f"{_RESULT} {number}")
        if earlier is None or not _is_floating(later):
            continue
        if same_bits(earlier, later.detach().cpu()) and _is_varied(earlier):
            return True
    return False


def _host_copies(kind: str, tensors: Sequence[torch.Tensor | None]) -> dict[str, torch.Tensor]:
    return {
        f"{kind} {number}": x.detach().to("cpu", copy=True)
        for number, x in enumerate(tensors)
        if x is not None and x.layout == torch.strided and (_is_floating(x) or x.dtype in _INTEGER_DTYPES)
    }


def _is_varied(tensor: torch.Tensor) -> bool:
    return bool(tensor.isfinite().all()) and len(set(tensor.flatten()[:64].tolist())) > 3


def _is_floating(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.dtype in _DISTURBED_DTYPES


def _memory_of(tensor: torch.Tensor) -> torch.Tensor:
    """All the memory that a tensor spans, in a form that can be written to even if the tensor is expanded."""
    tensor = tensor.detach()
    if tensor.is_contiguous():
        return tensor
    return tensor.as_strided([Layout(tuple(tensor.shape), tensor.stride()).extent], [1])


def _disturbed(values: torch.Tensor) -> torch.Tensor:
    """Each value times its own factor between 0.5 and 1, which keeps signs, zeros, infinities and probabilities valid.

    One common factor would not do, because norms and rankings give the same result for it.
    """
    factors = _factors(1 << values.numel().bit_length())[: values.numel()].view(values.shape)
    return (values * factors).to(values.dtype)


@functools.cache
def _factors(count: int) -> torch.Tensor:
    return 0.5 + 0.45 * torch.rand(count, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu")
