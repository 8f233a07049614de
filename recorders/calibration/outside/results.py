"""Lets a user's reference return NumPy arrays, and explains the one dtype that NumPy cannot be given."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from goldenstore.errors import UsageError
from goldenstore.execution.operators import Collective
from goldenstore.recorders.calibration.outside.arrays import FollowedArray, tensor_of


def returning_tensors(reference: Callable[..., Any]) -> Callable[..., Any]:
    """The same reference, with a tensor in place of each NumPy array or scalar that it returns."""
    if isinstance(reference, Collective):
        return reference

    @functools.wraps(reference)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            result = reference(*args, **kwargs)
        except TypeError as error:
            if "unsupported ScalarType BFloat16" not in str(error):
                raise
            raise UsageError(
                "NumPy has no bfloat16. In the reference, write x.float().numpy() for an input, "
                "and torch.from_numpy(y).to(x.dtype) for the result"
            ) from error
        return result if isinstance(result, torch.Tensor) else tree_map(as_tensor_if_array, result)

    return call


def as_tensor_if_array(value: Any) -> Any:
    """A tensor for a NumPy array or scalar of numbers. Anything else is returned as it is."""
    if isinstance(value, FollowedArray):
        return value.tensor
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSUMm":
        return tensor_of(value)
    return value
