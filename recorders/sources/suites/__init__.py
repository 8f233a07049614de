"""YAML suites as a source of cases.

`grammar` reads a suite into a description of each case, and imports torch only to open tensor files.
`drafting` later builds each case from its description, in a worker.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import Draft, Plan, SourceOptions
from goldenstore.recorders.sources.suites.grammar import CaseSpec, count_cases, expand_entries, read_entries

_STOCK_LIBRARIES = ("torch.ops.aten.", "torch.ops.npu.", "torch.ops.atb.")


class SuitePlans:
    """The plans of one suite. `__length_hint__` counts them cheaply, since only iterating expands the matrices."""

    def __init__(self, source: str, options: SourceOptions) -> None:
        self._path, self._options = Path(source), options
        self._entries = read_entries(self._path)

    def __length_hint__(self) -> int:
        return count_cases(self._entries)

    def __iter__(self) -> Iterator[Plan]:
        verified = set()
        for spec in expand_entries(self._entries, self._path, self._options.file_id(self._path)):
            operator = (spec.op, spec.reference, spec.form == "inplace", bool(spec.expected))
            yield Plan(
                spec.id,
                spec.op,
                functools.partial(_build, spec, self._options.seed),
                recipe="" if spec.files else repr(spec),  # A file may have changed, so such a case is never reused.
                input_bytes=spec.input_bytes,
                expands=spec.edges,
                verify=None if operator in verified else functools.partial(_verify, spec),
                portable=not spec.files,
                code=(spec.reference or "").rpartition(":")[0],
                runs_user_code=_runs_user_code(spec),
            )
            verified.add(operator)


def _runs_user_code(spec: CaseSpec) -> bool:
    """Returns whether recording the case may run the user's code.

    That is so if it names a `reference`, or an operator of another library, which one of the user's modules may
    register.
    """
    return bool(spec.reference) or (spec.op.startswith("torch.ops.") and not spec.op.startswith(_STOCK_LIBRARIES))


def _build(spec: CaseSpec, seed: int) -> list[Draft | Result]:
    from goldenstore.recorders.sources.suites.drafting import Misfit, draft_case

    try:
        return [draft_case(spec, seed)]
    except Misfit as misfit:
        return [Result(spec.id, spec.op, "error", str(misfit))]


def _verify(spec: CaseSpec) -> None:
    from goldenstore.recorders.sources.suites.drafting import verify_operator

    verify_operator(spec)
