"""The errors that golden raises on purpose. A wrong answer from a kernel is a result, not one of these."""


class GoldenError(Exception):
    """Stops a command. The message names the file, the place and the remedy."""


class UsageError(GoldenError):
    """An option or argument that cannot be honoured."""


class SourceError(GoldenError):
    """A suite, case file or other source that cannot be read."""


class BundleError(GoldenError):
    """A bundle that is missing, foreign, damaged, unsafe or cannot be written."""


class RuleMisfit(BundleError):
    """An output's recorded comparison rule contradicts itself, as when its tensors have the wrong shapes."""


class TransferError(GoldenError):
    """A bundle that could not be fetched or published whole."""


class ClusterError(GoldenError):
    """A Ray cluster that cannot be reached, or cannot do the work."""


class DeviceError(GoldenError):
    """The requested device cannot be used on this host."""


class UnfitDevice(DeviceError):
    """One card is faulty. The host's other cards may still work."""


class Unsupported(Exception):
    """Skips one case, because this host lacks an operator, mode, dtype, format or amount of memory that it needs.

    Summaries group skips by this message, so it names what is lacking and not the case.
    """

    raised = ""

    def __init__(self, *args: object, raised: str = "") -> None:
        super().__init__(*args)
        self.raised = raised

    @property
    def lack(self) -> str:
        """What is lacking, without the text of the error."""
        return super().__str__()

    def __str__(self) -> str:
        return f"{self.lack}. Raised: {self.raised}" if self.raised else self.lack
