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
    """The parts of an output's recorded rule do not fit each other."""


class TransferError(GoldenError):
    """A bundle that could not be fetched or published whole."""


class ClusterError(GoldenError):
    """A Ray cluster that cannot be reached, or cannot do the work."""


class DeviceError(GoldenError):
    """The requested device cannot be used on this host."""


class UnfitDevice(DeviceError):
    """One card is out of order, which says nothing of the others."""


class Unsupported(Exception):
    """Skips one case: an operator, mode, dtype, format or amount of memory is not to be had here.

    Summaries count skips by this message, so it names what is lacking and not the case.
    """


ORIGINAL_MARK = ". Raised: "
"""In a skip's reason, what stands between the thing that is lacking and the text of the error that showed it."""


def with_original(lack: str, original: str) -> str:
    """The reason for a skip that an error caused. The error's text stays, so that a reader can check the skip."""
    return f"{lack}{ORIGINAL_MARK}{original}"
