"""Faults that can be planted in any kernel, to show that the budgets which pass CANN's kernels can still fail one."""

import torch

from goldenstore.execution.trees import mapped
from tests.trial_kernels.catalogue import shortened


def _is_float(x):
    return isinstance(x, torch.Tensor) and x.is_floating_point()


def _with_first_operand(kernel, change):
    """The kernel sees a changed first operand, while gradients still reach the real one."""

    def faulty(first, *args, **kwargs):
        changed = change(first.detach().clone())
        return kernel(changed + (first - first.detach()) if first.requires_grad else changed, *args, **kwargs)

    return faulty


def two_per_cent_gain(kernel):
    def faulty(*args, **kwargs):
        result = kernel(*args, **kwargs)
        if result is None:  # ATB's attention writes its result into its last argument.
            [*args, *kwargs.values()][-1].mul_(1.02)
        return mapped(result, lambda x: x * 1.02 if _is_float(x) else x)

    return faulty


def short_operand(kernel):
    """The first operand loses three bits, or is cut to HF32 if it is float32. An integer one loses its lowest bit."""
    return _with_first_operand(kernel, lambda x: shortened(x, x.dtype).to(x.dtype) if _is_float(x) else x & -2)


def lost_tail(kernel):
    """The last element of each of the first operand's rows is read as zero."""
    return _with_first_operand(kernel, lambda x: x.index_fill(-1, torch.tensor(x.shape[-1] - 1), 0))


FAULTS = (two_per_cent_gain, short_operand, lost_tail)
