"""The form in which calibration takes a case: a function from input tensors to the tensors that are judged."""

from typing import Protocol

from torch import Tensor


class Computation(Protocol):
    @property
    def ops(self) -> tuple[str, ...]:
        """The operator of each step."""

    @property
    def sliceable(self) -> bool:
        """It neither writes to its inputs nor takes gradients, so slices of them need not be copied."""

    def inputs(self) -> list[Tensor]:
        """Fresh host tensors, in their own dtypes and layouts."""

    def __call__(self, inputs: list[Tensor], /) -> list[Tensor]:
        """Runs the whole program, and returns the tensors that are judged: results and written inputs."""
