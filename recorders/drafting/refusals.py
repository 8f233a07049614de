"""Tells a reference that rejects its arguments from one that has a bug.

A rejection only means that the call cannot become a case. A bug must be reported, or cases would silently vanish.
"""

import contextlib
from collections.abc import Iterator

from goldenstore.errors import GoldenError, Unsupported
from goldenstore.execution.allow_list import Forbidden
from goldenstore.execution.executor import describe_error
from goldenstore.recorders.calibration.refusal import is_mistake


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
