"""How a call of the Python API ends: with a report, or with an error where the command would exit with status 2."""

import contextlib
from collections.abc import Iterator

from goldenstore.errors import GoldenError
from goldenstore.model.result import Report, why_no_verdict
from goldenstore.remote.remote import without_credentials


@contextlib.contextmanager
def errors_without_credentials() -> Iterator[None]:
    """Removes passwords and signatures from an error's message, which may repeat a URL that was given as a path."""
    try:
        yield
    except GoldenError as error:
        message = without_credentials(str(error))
        if message == str(error):
            raise
        error.args = (message,)
        raise error from None


def concluded(report: Report) -> Report:
    """Returns the report with its cases as a plain list, or raises if the run was cut short or proves nothing."""
    if report.stopped_by == "interrupted":
        raise KeyboardInterrupt
    if reason := why_no_verdict(report):
        raise GoldenError(reason)
    report.cases = list(report.cases)
    return report
