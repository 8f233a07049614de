"""Tells a refusal by someone else's code from a bug in the error analysis.

The analysis calls operators and references again with other dtypes, values and slices, which they are free to refuse.
It then tries another way. Any other exception is a bug of ours. It must make the case an error, because falling back
would silently give the case another budget.
"""

import contextlib
import traceback
from collections.abc import Iterator

REFUSALS = (ArithmeticError, AssertionError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What torch, NumPy and references raise for a dtype, a shape or a value that they do not take."""
_NEVER_ABOUT_ARGUMENTS = (NameError, AttributeError, ImportError, SyntaxError, RecursionError, OSError)
_PLAIN_ARGUMENTS = (type(None), int, float, complex, str, list, tuple)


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
        if is_mistake(error):
            raise
        raise Refused(str(error)) from error


def is_mistake(error: BaseException) -> bool:
    """Whether the error shows a fault in golden's code or the user's, whatever the arguments were."""
    if isinstance(error, AttributeError) and error.name and isinstance(error.obj, _PLAIN_ARGUMENTS):
        return False  # The reference was given None, say, where it takes a tensor.
    # torch's own Python functions do turn some arguments down with these types.
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    raised_in_torch = bool(modules) and modules[-1].partition(".")[0] == "torch"
    return isinstance(error, _NEVER_ABOUT_ARGUMENTS) and not raised_in_torch
