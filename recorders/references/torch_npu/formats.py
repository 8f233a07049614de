"""References for the format and dtype casts that torch_npu's tests apply between operators.

A format cast changes how the values are stored, and leaves the values themselves alone.
"""

import torch
from torch import Tensor

from goldenstore.errors import Unsupported
from goldenstore.recorders.references import reference


@reference("torch_npu.npu_format_cast")
def npu_format_cast(
    input: Tensor, acl_format: int, *, customize_dtype: int | None = None, input_dtype: int | None = None
) -> Tensor:
    """The same values in another storage layout."""
    if customize_dtype is not None or input_dtype is not None:
        raise Unsupported("npu_format_cast that packs to another dtype")
    return input.clone()


@reference("torch_npu.npu_dtype_cast")
def npu_dtype_cast(input: Tensor, dtype: torch.dtype | int, input_dtype: int | None = None) -> Tensor:
    """The same values in another dtype."""
    if not isinstance(dtype, torch.dtype) or input_dtype is not None:
        raise Unsupported("npu_dtype_cast with a dtype that only torch_npu has")
    return input.to(dtype)
