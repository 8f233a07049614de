"""The table of kernels, and the pieces that they are built from."""

import functools
import importlib
from collections.abc import Callable
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from tests.trial_kernels.subjects import FLOATS
from tests.trial_kernels.trial import Kernel

Kind = Literal[
    "accumulator", "short-mantissa", "rounding-bias", "flushed", "approximation", "unstable", "non-finite", "tail",
    "one-slice", "one-element", "unwritten", "transposed", "shifted", "factor", "offset", "formula", "index", "random",
]  # fmt: skip

HALVES = FLOATS[:2]
MODULES = ("honest", "faulty", "second_set")


class Entry(NamedTuple):
    subject: str
    kernel: Kernel
    kind: Kind | None
    """The planted fault, or None for an honest kernel."""
    dtypes: tuple[torch.dtype, ...]
    """Those that the kernel is written for."""

    @property
    def name(self) -> str:
        return self.kernel.__name__


_ENTRIES: list[Entry] = []


def entries() -> list[Entry]:
    for module in MODULES:
        importlib.import_module(f"tests.trial_kernels.{module}")
    return list(_ENTRIES)


def faulty(subject: str, kind: Kind | None, dtypes: tuple[torch.dtype, ...] = FLOATS) -> Callable[[Kernel], Kernel]:
    def register(kernel: Kernel) -> Kernel:
        _ENTRIES.append(Entry(subject, kernel, kind, dtypes))
        return kernel

    return register


def honest(subject: str, dtypes: tuple[torch.dtype, ...] = FLOATS) -> Callable[[Kernel], Kernel]:
    return faulty(subject, None, dtypes)


def wide(kernel: Kernel) -> Kernel:
    """Runs a kernel in float32 and rounds its result once. Without this, every step rounds to the inputs' dtype."""

    @functools.wraps(kernel)
    def rounded_once(*inputs: Tensor) -> Tensor:
        return kernel(*(x.float() if x.is_floating_point() else x for x in inputs)).to(inputs[0].dtype)

    return rounded_once


def serial_sum(terms: Tensor) -> Tensor:
    """Along the last axis, rounding to the terms' dtype after every addition, which torch's own sums do not."""
    if terms.dtype == torch.float32:
        return torch.from_numpy(terms.numpy().cumsum(-1)[..., -1].copy())
    return functools.reduce(torch.add, terms.unbind(-1))


def pairwise_sum(terms: Tensor) -> Tensor:
    while terms.shape[-1] > 1:
        terms = torch.nn.functional.pad(terms, (0, terms.shape[-1] % 2))
        terms = terms[..., ::2] + terms[..., 1::2]
    return terms[..., 0]


def blocks(x: Tensor, size: int) -> Tensor:
    """The last axis as whole blocks, padded with zeros."""
    return torch.nn.functional.pad(x, (0, -x.shape[-1] % size)).unflatten(-1, (-1, size))


def narrow_sum(terms: Tensor, dtype: torch.dtype, block: int = 8) -> Tensor:
    """Adds each block exactly, into an accumulator of `dtype` or, for float32, of float16."""
    accumulator = dtype if dtype.itemsize == 2 else torch.float16
    return serial_sum(blocks(terms.float(), block).sum(-1).to(accumulator)).float()


def products(a: Tensor, b: Tensor) -> Tensor:
    """The terms of a matrix product, along the last axis."""
    return a[..., :, None, :] * b.mT[..., None, :, :]


def shortened(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Rounded to fewer bits than `dtype` has: as HF32 for float32, and to three bits fewer for the 16-bit types."""
    bits = {torch.float32: 11, torch.float16: 8, torch.bfloat16: 5}[dtype]
    mantissa, exponent = torch.frexp(x.double())
    return torch.ldexp((mantissa * 2**bits).round() / 2**bits, exponent.double()).float()


def truncated(x: Tensor, dtype: torch.dtype) -> Tensor:
    """Cast to `dtype` toward zero."""
    nearest = x.to(dtype)
    integers = nearest.view(torch.int16 if dtype.itemsize == 2 else torch.int32)
    return (integers - (nearest.double().abs() > x.double().abs()).to(integers.dtype)).view(dtype)


def flushed(x: Tensor, below: float | None = None) -> Tensor:
    return x * (x.abs() >= (below or torch.finfo(x.dtype).tiny))


def dirty(like: Tensor) -> Tensor:
    """Memory as replay hands it to a kernel."""
    return torch.full((*like.shape, like.element_size()), 0xFF, dtype=torch.uint8).view(like.dtype)[..., 0]
