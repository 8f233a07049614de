"""How long-running commands tell a display what they have done."""

from collections.abc import Iterable

from goldenstore.model.result import Result


class Progress:
    """Shows nothing. The terminal has a subclass."""

    def begin(self, sizes: Iterable[int]) -> None:
        """The bytes of each piece of work ahead."""

    def saw(self, result: Result) -> None:
        """A case has ended."""

    def advance(self, size: int) -> None:
        """A piece of work has ended."""


class Transfer:
    """Shows nothing of a download or upload. The terminal has a subclass."""

    def begin(self, size: int | None, done: int) -> None:
        """The whole file's bytes, if known, and those that an earlier attempt moved."""

    def advance(self, size: int) -> None:
        """More bytes have been moved."""
