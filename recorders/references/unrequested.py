"""Marks the results that a call did not ask for, such as a log-sum-exp whose flag is off.

The operator still returns something in their place, and releases of torch_npu disagree on what: an empty tensor, a
scalar, or one of full size. So the recorder keeps no expectation of such a result, not even its shape or dtype.
"""

from torch import Tensor

from goldenstore.recorders.calibration import unspecified

_MARK = "golden_unrequested"


def unrequested(placeholder: Tensor) -> Tensor:
    """Marks a new tensor, which the reference must return as it is. Give it the shape that the newest release does."""
    setattr(placeholder, _MARK, True)
    return unspecified(placeholder)


def is_unrequested(result: object) -> bool:
    return hasattr(result, _MARK)
