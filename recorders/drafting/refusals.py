"""Tells a reference that rejects its arguments from one that has a bug.

A rejection only means that the call cannot become a case. A bug must be reported, or cases would silently vanish.
"""

import contextlib
import traceback
from collections.abc import Iterator

from goldenstore.errors import GoldenError, Unsupported
from goldenstore.execution.allow_list import Forbidden
from goldenstore.execution.executor import describe_error

_NEVER_ABOUT_ARGUMENTS = (NameError, AttributeError, ImportError, SyntaxError, RecursionError, OSError)
_PLAIN_ARGUMENTS = (type(None), int, float, complex, str, list, tuple)


class Refusal(Unsupported):
    """The CPU reference does not take these arguments. What it raised is the `__cause__`."""


@contextlib.contextmanager
def calling_reference() -> Iterator[None]:
    """Turns the reference's objection to its arguments into `Refusal`, and lets any other error through."""
    try:
        yield
    except (Unsupported, Forbidden, GoldenError, MemoryError):
        raise
    except Exception as error:  # A user's reference may object with an exception class of its own.
        if is_mistake(error):
            raise
        raise Refusal(f"the CPU refuses the call with {describe_error(error)[:120]}") from error


def is_mistake(error: BaseException) -> bool:
    """Whether the error shows a fault in golden's code or the user's, whatever the arguments were."""
    if isinstance(error, AttributeError) and error.name and isinstance(error.obj, _PLAIN_ARGUMENTS):
        return False  # The reference was given None, say, where it takes a tensor.
    # torch's own Python functions do turn some arguments down with these types.
    modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]
    raised_in_torch = bool(modules) and modules[-1].partition(".")[0] == "torch"
    return isinstance(error, _NEVER_ABOUT_ARGUMENTS) and not raised_in_torch
