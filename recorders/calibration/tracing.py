"""Runs a computation while carrying an estimate beside every tensor."""

from torch import Tensor


def unspecified(tensor: Tensor, where: Tensor | None = None) -> Tensor:
    """Marks elements, of a tensor that a reference will return or write, as ones that the operator does not define."""
    return tensor
