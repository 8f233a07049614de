"""A check for the operators that take no notice of strides."""

from torch import Tensor

from goldenstore.errors import Unsupported


def refuse_strided(**tensors: Tensor | None) -> None:
    """Raises `Unsupported` unless each tensor is contiguous.

    Many of vllm-ascend's operators hand a tensor's address to their kernel as it is, or would write to a copy of it.
    """
    for name, tensor in tensors.items():
        if tensor is not None and not tensor.is_contiguous():
            raise Unsupported(f"the result is undefined unless {name} is contiguous")
