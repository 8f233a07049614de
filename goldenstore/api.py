"""The Python API, which `goldenstore` exports and docs/reference/python.md describes."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from goldenstore.errors import GoldenError, UsageError
from goldenstore.model.result import Report, why_no_verdict
from goldenstore.model.soc import known_family
from goldenstore.options.kinds import one_or_more
from goldenstore.outputs import BUNDLE, require_replaceable
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.recording import record
from goldenstore.recorders.references import all_references
from goldenstore.remote.opening import local_copies, open_anywhere
from goldenstore.remote.remote import without_credentials
from goldenstore.replay.engine import replay
from goldenstore.replay.known_failures.waivers import load_waivers
from goldenstore.replay.options import ReplayOptions

if TYPE_CHECKING:
    from torch import Tensor

Name: TypeAlias = "str | os.PathLike[str]"


@contextlib.contextmanager
def _errors_without_credentials() -> Iterator[None]:
    """A URL may be given where only a path is taken, and the error then repeats it."""
    try:
        yield
    except GoldenError as error:
        message = without_credentials(str(error))
        if message == str(error):
            raise
        error.args = (message,)
        raise error from None


@_errors_without_credentials()
def record_bundle(
    sources: Name | Sequence[Name],
    output: Name,
    *,
    seed: int = 0,
    select: str | Sequence[str] = (),
    soc: str | None = None,
    max_case_bytes: int = RecordOptions.max_case_bytes,
    imports: Name | Sequence[Name] = (),
    edges: bool = False,
    jobs: int = 1,
    force: bool = False,
) -> Report:
    """Does what `golden record` does. `select` is `-k`."""
    try:
        source = SourceOptions(seed, known_family(soc) if soc else None)
    except ValueError as error:
        raise UsageError(str(error)) from error
    if jobs < 1:
        raise UsageError("jobs must be at least 1")
    require_replaceable(Path(output), BUNDLE, "record", force)
    asked = RecordOptions(source, one_or_more(select), max_case_bytes, one_or_more(imports), edges, jobs)
    return _concluded(record(one_or_more(sources), Path(output), asked))


@_errors_without_credentials()
def replay_bundle(
    bundles: Name | Sequence[Name],
    *,
    select: str | Sequence[str] = (),
    device: str = ReplayOptions.device,
    device_defaults: bool = False,
    atb_route: str | None = None,
    kernels: Mapping[str, str] | None = None,
    imports: Name | Sequence[Name] = (),
    compile: bool = False,
    compile_backend: str | None = None,
    repeat: int = 1,
    timeout: float = ReplayOptions.timeout,
    standards: str | Sequence[str] = (),
    rtol: float | None = None,
    atol: float | None = None,
    widen: Name | None = None,
    waivers: Name | None = None,
) -> Report:
    """Does what `golden replay` does. `select` is `-k`, and `kernels` maps operators to `FILE.py:FUNC`."""
    # This comes first, while `locals()` holds just the arguments, so that each declared option is passed on by name.
    asked = ReplayOptions.from_user(locals(), all_references)
    asked = replace(asked, patterns=one_or_more(select), waivers=load_waivers(Path(waivers)) if waivers else ())
    with local_copies(one_or_more(bundles), asked.patterns) as names:
        return _concluded(replay(list(names), replace(asked, names=names)))


def _concluded(report: Report) -> Report:
    if report.stopped_by == "interrupted":
        raise KeyboardInterrupt
    if reason := why_no_verdict(report):
        raise GoldenError(reason)
    report.cases = list(report.cases)
    return report


@dataclass(frozen=True)
class StoredCase:
    """A case's tensors, on the host. Of a case with several ranks, they are one rank's."""

    id: str
    op: str
    tags: tuple[str, ...]
    inputs: list[Tensor]
    args: list[Any]
    """Of the first step, with `inputs` in their places."""
    kwargs: dict[str, Any]
    expected: dict[str, Tensor]
    """By output name, rounded to the output's dtype."""
    actual: dict[str, Tensor]
    """What the device gave, in a bundle from `--save-failures`."""


class OpenBundle(Mapping[str, StoredCase]):
    """A bundle's cases by id, each read when it is asked for."""

    def __init__(self, source: Name, rank: int) -> None:
        with contextlib.ExitStack() as held:
            self._bundle = held.enter_context(open_anywhere(os.fspath(source)))
            self._numbers = {entry.id: number for number, entry in enumerate(self._bundle.entries())}
            self._held = held.pop_all()
        self._rank = rank

    def __enter__(self) -> OpenBundle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._held.close()

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[str]:
        return iter(self._numbers)

    def __contains__(self, case_id: object) -> bool:
        return case_id in self._numbers

    def __getitem__(self, case_id: str) -> StoredCase:
        from goldenstore.execution.executor import Run
        from goldenstore.execution.placement import place
        from goldenstore.execution.tensors import load, torch_dtype

        case, blobs = self._bundle.read(self._numbers[case_id])
        if not 0 <= self._rank < len(case.programs):
            raise UsageError(f"{case_id} has no rank {self._rank}: its last is {len(case.programs) - 1}")
        program = case.programs[self._rank]
        inputs = place(program, blobs).views
        args, kwargs = Run(inputs).call(program.steps[0]) if program.steps else ([], {})
        expected = {one.name: load(one.expected, blobs).to(torch_dtype(one.dtype)) for one in program.values()}
        actual = {one.name: load(one.actual, blobs) for one in program.values() if one.actual}
        return StoredCase(case.id, case.op, case.tags, inputs, args, kwargs, expected, actual)


def open_bundle(bundle: Name, *, rank: int = 0) -> OpenBundle:
    """Opens a path or URL as a mapping from ids to cases. Close it, or use it in a `with` block."""
    return OpenBundle(bundle, rank)


def assert_calibrated(actual: Any, reference: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Asserts that `actual` is a sound result of `reference(*args, **kwargs)`, by the calibrated verdict.

    The tensors may be on any device. The reference runs on host copies of them, in their own dtypes.
    """
    __tracebackhide__ = True
    from goldenstore.assertion import complaints

    found = complaints(actual, reference, args, kwargs)
    if found:
        raise AssertionError(found)
