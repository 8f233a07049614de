"""What the tables of kernels are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Call = tuple[tuple[Any, ...], dict[str, Any]]

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (*HALVES, torch.float32)


class Data:
    """Seeded tensors in the dtype under test."""

    def __init__(self, dtype: torch.dtype, seed: int) -> None:
        self.dtype = dtype
        self.generator = torch.Generator().manual_seed(seed)

    def normal(self, *shape: int, mean: float = 0, deviation: float = 1) -> Tensor:
        return (torch.randn(shape, generator=self.generator) * deviation + mean).to(self.dtype)

    def uniform(self, *shape: int, low: float = 0, high: float = 1, dtype: torch.dtype | None = None) -> Tensor:
        return (torch.rand(shape, generator=self.generator) * (high - low) + low).to(dtype or self.dtype)

    def gain(self, *shape: int) -> Tensor:
        """Values near 1, like a norm's trained weight."""
        return self.normal(*shape, mean=1, deviation=0.2)

    def integers(self, *shape: int, low: int = -127, high: int = 128, dtype: torch.dtype = torch.int8) -> Tensor:
        return torch.randint(low, high, shape, generator=self.generator).to(dtype)

    def permutation(self, length: int) -> Tensor:
        return torch.randperm(length, generator=self.generator).int()


def call(*args: Any, **kwargs: Any) -> Call:
    return args, kwargs


@dataclass(frozen=True)
class Inaccuracy:
    """Why a kernel deserves to fail in some dtypes. Such a failure is a finding about CANN, not a false alarm."""

    reason: str
    dtypes: tuple[torch.dtype, ...]


@dataclass(frozen=True)
class Entry:
    op: str
    kernel: Callable[..., Any]
    dtypes: tuple[torch.dtype, ...]
    source: str
    """The repository and the path of the file that the kernel was restated from."""
    draw: Callable[[Data], list[Call]]
    held_out: bool = False
    inaccurate: Inaccuracy | None = None
    backward: Callable[..., tuple[Tensor, ...]] | None = None
    """Takes the first output's gradient, the outputs and the arguments. Gives the leading arguments' gradients."""
    variables: int = 1
    """How many leading arguments `backward` gives a gradient for."""

    @property
    def name(self) -> str:
        return (self.backward or self.kernel).__name__

    def calls(self, dtype: torch.dtype, seed: int) -> list[Call]:
        """A few ordinary calls of the operator."""
        calls = self.draw(Data(dtype, seed))
        if self.backward:
            for args, _ in calls:
                for variable in args[: self.variables]:
                    variable.requires_grad_()
        return calls

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """Calls the kernel. Where the entry has a backward kernel, autograd will use that one."""
        kernel, backward = self.kernel, self.backward
        if backward is None:
            return kernel(*args, **kwargs)

        class Restated(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, *args: Any) -> Any:
                result = kernel(*args, **kwargs)
                tensors = [x for x in (result if isinstance(result, tuple) else [result]) if isinstance(x, Tensor)]
                context.mark_non_differentiable(*tensors[1:])
                context.save_for_backward(*tensors)
                return result

            @staticmethod
            def backward(context: Any, upstream: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
                gradients = backward(upstream, context.saved_tensors, *args, **kwargs)
                return *gradients, *[None] * (len(args) - len(gradients))

        return Restated.apply(*args)
