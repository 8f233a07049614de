"""`--failed-from`: works out from an earlier report which cases to replay again."""

from dataclasses import dataclass
from pathlib import Path

from goldenstore.model.result import Report


@dataclass(frozen=True)
class Rerun:
    """The cases that an earlier report leaves unsettled."""

    ids: frozenset[str]
    """The cases that were bad, and those that the report lists as never run."""
    finished: frozenset[tuple[Path | str, str]] | None = None
    """The cases that did run, if the report is incomplete and cannot list those that did not. All others are replayed.

    Each case is here twice: as its bundle and id, and as its digest and id, which still match if the bundle has moved.
    """

    @classmethod
    def after(cls, report: Report, strict: bool = False) -> "Rerun":
        """Reads a report. With `strict`, inconclusive cases and skips that were not asked for are replayed too."""
        ran = {(Path(result.bundle), result.id) for result in report.cases}
        not_run = {
            case_id
            for part in report.coverage
            for bundle, ids in part.not_run.items()
            for case_id in ids
            if (Path(bundle), case_id) not in ran
        }
        ids = frozenset(not_run.union(result.id for result in report.bad(strict)))
        # A joined report may lack whole shards, and one of version 1.0.0 lists nothing.
        if report.complete or (not_run and report.written_by != "report"):
            return cls(ids)
        return cls(ids, frozenset([*ran, *((result.digest, result.id) for result in report.cases if result.digest)]))

    def wants(self, bundle: str, case_id: str, digest: str) -> bool:
        """Whether this case is to be replayed."""
        if case_id in self.ids:
            return True
        return self.finished is not None and self.finished.isdisjoint([(Path(bundle), case_id), (digest, case_id)])
