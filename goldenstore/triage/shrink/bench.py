"""Replays candidates on the device, and decides whether one fails in the same way as the original case."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from goldenstore.bundle import BundleWriter, Manifest
from goldenstore.model.case import Recording
from goldenstore.model.result import Result
from goldenstore.replay.options import ReplayOptions
from goldenstore.replay.scheduling.session import Session
from goldenstore.replay.scheduling.tickets import Ticket

# These problems all mean wrong values. With fewer elements the same fault may show as another of them, so they count as
# one kind of failure.
_OF_VALUES = frozenset({"mismatch", "rms", "bias", "rounding", "row", "residual", "figure"})
_CLEAR_FAILURE = 2.0


class Bench:
    """Replays single cases in a session, whose worker is replaced whenever a kernel crashes it."""

    def __init__(self, session: Session, folder: Path) -> None:
        self._session, self._folder = session, folder
        self.environment = session.environment
        self.replays = 0

    def replay(self, recording: Recording) -> Result:
        self.replays += 1
        case, path = recording.case, self._folder / f"{self.replays}.h5"
        with BundleWriter.create(path, Manifest()) as writer:
            writer.add(recording)
        ((_, result),) = self._session.run([Ticket(0, str(path), 0, case.id, case.op, case.nbytes, len(case.programs))])
        path.unlink()
        return result


@contextlib.contextmanager
def open_bench(options: ReplayOptions) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(prefix="golden-") as folder, Session(options) as session:
        yield Bench(session, Path(folder))


def fails_alike(result: Result, original: Result) -> bool:
    """The same output is wrong in the same way, or the same error is raised, or the worker dies the same death."""
    if result.status != original.status and {result.status, original.status} != {"failed", "flaky"}:
        return False
    first = next((finding for finding in original.outputs if finding.problem), None)
    if first is None:
        return _without_sizes(result.reason) == _without_sizes(original.reason)
    problems = _OF_VALUES if first.problem in _OF_VALUES else {first.problem}
    # A case that was far outside its tolerance must stay clearly outside. One that barely fails would not convince the
    # kernel's author.
    least = _CLEAR_FAILURE if (first.used or 0) > 2 * _CLEAR_FAILURE else 0
    return any(
        finding.name == first.name and finding.problem in problems and (finding.used or least) >= least
        for finding in result.outputs
    )


def _without_sizes(reason: str) -> str:
    """The reason with its numbers masked, since sizes change while shrinking. Error codes and signals are kept."""
    return re.sub(r"(?<!signal )(?<!status )(?<!code )(?<!code: )(?<!code is )\b\d+\b", "N", reason)
