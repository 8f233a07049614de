"""Checks a tensor against the range that a contract states for its values."""

import torch

from goldenstore.model.contract import Range


def is_within(tensor: torch.Tensor, limits: Range) -> bool:
    """Returns whether all values are finite and within the limits, once those are rounded as the values were."""
    values = tensor.detach().cpu().double()
    low, high = (
        torch.tensor(fallback if limit is None else limit, dtype=torch.float64)
        for limit, fallback in ((limits.least, -torch.inf), (limits.greatest, torch.inf))
    )
    if tensor.is_floating_point():
        low, high = low.fmin(low.to(tensor.dtype).double()), high.fmax(high.to(tensor.dtype).double())
    return bool((values.isfinite() & (low <= values) & (values <= high)).all())
