"""Calls a kernel once on disturbed data, before the call that is judged.

A kernel that keeps a result under a key of shapes or addresses is right on its first call, and that is the only call
that a case makes. After a rehearsal, such a kernel gives the answer for the wrong data, and fails.
"""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_map

from goldenstore.execution.allow_list import Operator
from goldenstore.execution.tensors import same_bits
from goldenstore.execution.trees import leaves
from goldenstore.model.case import Layout


def rehearse(kernel: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[torch.Tensor]:
    """Runs the kernel, and its backward, with other floating values in the arguments' own memory. Then restores them.

    Returns host copies of the floating results. There are none if the kernel raised or has no floating argument.
    """
    tensors = {id(x): x for x in leaves([list(args), dict(kwargs)]) if isinstance(x, torch.Tensor)}
    saved = [(memory, memory.to("cpu", copy=True)) for memory in map(_memory_of, tensors.values())]
    floating = [(memory, values) for memory, values in saved if _is_floating(values)]
    if not floating:
        return []
    # These writes count in each tensor's version, so a cache that checks versions sees that the data has changed.
    for memory, values in floating:
        memory.copy_(_disturbed(values))
    # The kernel gets other objects for the same memory, so that it can change neither the real arguments' shapes nor
    # their place in the autograd graph.
    aliases = {key: x.detach().requires_grad_(x.requires_grad) for key, x in tensors.items()}
    args, kwargs = tree_map(lambda x: aliases.get(id(x), x), (list(args), dict(kwargs)))
    copies = []
    # A kernel may refuse the disturbed data with any error, and only the recorded data is judged.
    with contextlib.suppress(Exception):
        results = [x for x in leaves(kernel(*args, **kwargs)) if isinstance(x, torch.Tensor)]
        copies = [x.detach().to("cpu", copy=True) for x in results if _is_floating(x)]
        if roots := [x for x in results if x.requires_grad]:
            upstream = [_disturbed(torch.ones(x.shape, dtype=x.dtype)).to(x.device) for x in roots]
            torch.autograd.grad(roots, [x for x in aliases.values() if x.requires_grad], upstream, allow_unused=True)
    for memory, values in saved:
        memory.copy_(values)
    return copies


def repeats(rehearsed: Sequence[torch.Tensor], result: Any) -> bool:
    """Whether a result has the very bits that the rehearsal gave, and is too varied for that to be chance."""
    results = [x for x in leaves(result) if isinstance(x, torch.Tensor) and _is_floating(x)] if rehearsed else []
    return any(
        same_bits(earlier, later.detach().cpu()) and _is_varied(earlier)
        for earlier, later in zip(rehearsed, results, strict=False)
    )


def _is_varied(tensor: torch.Tensor) -> bool:
    return bool(tensor.isfinite().all()) and len(set(tensor.flatten()[:64].tolist())) > 3


def _is_floating(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and tensor.dtype in _DISTURBED_DTYPES


_DISTURBED_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128)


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
