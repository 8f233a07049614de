"""The callbacks through which long-running commands report their progress to a display."""

from collections.abc import Iterable

from goldenstore.model.result import Result


class Progress:
    """Receives the progress of a recording or replay. This base class shows nothing; the terminal has a subclass."""

    def begin(self, sizes: Iterable[int]) -> None:
        """Work is starting. `sizes` has the bytes of each piece of work ahead."""

    def saw(self, result: Result) -> None:
        """A case has ended with `result`."""

    def advance(self, size: int) -> None:
        """A piece of work of `size` bytes has ended."""


class Transfer:
    """Receives the progress of a download or upload. This base class shows nothing; the terminal has a subclass."""

    def begin(self, size: int | None, done: int) -> None:
        """A transfer of `size` bytes, if that is known, is starting. An earlier attempt moved `done` of them."""

    def advance(self, size: int) -> None:
        """Another `size` bytes have been moved."""
