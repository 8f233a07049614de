"""Lists a torch_npu test file as one plan, whose cases are known only once its tests have run."""

import functools
from collections.abc import Iterator
from pathlib import Path

from goldenstore.errors import SourceError
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, Plan, SourceOptions


def file_plans(source: str, options: SourceOptions) -> Iterator[Plan]:
    path = Path(source)
    try:
        text = path.read_bytes()
    except OSError as error:
        raise SourceError(f"{source}: {error.strerror}") from error
    # A folder of suites may hold other tests, which nobody meant to run.
    if options.folder and b"npu" not in text:
        return
    file_id = options.file_id(path)
    build = functools.partial(_drafts, path.resolve(), file_id, options)
    # Two files with the same text are still two sources, since each imports its own neighbours.
    yield Plan(file_id, "", build, recipe=str(path.resolve()), expands=True, runs_user_code=True)


def _drafts(path: Path, file_id: str, options: SourceOptions) -> Iterator[Draft | Result]:
    from goldenstore.recorders.sources.torch_npu_tests.isolation import drafts_of

    return drafts_of(path, file_id, options)
