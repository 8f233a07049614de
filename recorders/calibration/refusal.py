"""Tells a refusal by someone else's code from a bug in the error analysis.

The analysis calls operators and references again with other dtypes, values and slices, which they are free to refuse.
It then tries another way. Any other exception is a bug of ours. It must make the case an error, because falling back
would silently give the case another budget.
"""

import contextlib
from collections.abc import Iterator

REFUSALS = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What torch, NumPy and references raise for a dtype, a shape or a value that they do not take."""


class Refused(Exception):
    """An operator or a reference did not take the arguments that the analysis gave it."""


class NotCovered(Exception):
    """A formula does not describe this call of its operator, or a NumPy call has no translation into torch."""


@contextlib.contextmanager
def may_refuse() -> Iterator[None]:
    """Put this around the call of an operator or a reference, and around nothing of the analysis itself."""
    try:
        yield
    except REFUSALS as error:
        raise Refused(str(error)) from error
