"""Turns a saved call into a draft, a case without expected values. This runs in a recording worker."""

import contextlib
import functools
from collections.abc import Iterator

from msgspec.structs import replace

from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Forbidden
from goldenstore.model.case import Case
from goldenstore.model.run_order import CALLS_NOTE
from goldenstore.recorders.capture.outputs import add_returned
from goldenstore.recorders.capture.spool import Entry, Spool
from goldenstore.recorders.drafting.draft import Draft
from goldenstore.recorders.drafting.dry_run import trial
from goldenstore.recorders.drafting.operator_names import reference_name, require_reference, short_name

_OTHER_ORDER = frozenset({"where", "polygamma"})
"""Methods that cannot simply be renamed to their function, because it takes the tensor in another position."""


def spooled_drafts(spool: Spool, entry: Entry, calls: int) -> Iterator[Draft]:
    """Yields the draft of one saved call, after a dry run has shown that the CPU can compute it.

    `calls` is the number of calls in the whole run, from which a report can tell how many it says nothing about.
    """
    case, blobs, returned = spool.read(entry)
    case.notes[CALLS_NOTE] = str(calls)
    amend = None if returned is None else functools.partial(add_returned, returned)
    name = short_name(case.op)
    if case.op == f"torch.Tensor.{name}" and name[-1] != "_" and name not in _OTHER_ORDER:
        # `a @ b`, `a.matmul(b)` and `torch.matmul(a, b)` are one operator to whoever writes its kernel.
        with contextlib.suppress(Unsupported, Forbidden):
            as_function = _renamed(case, f"torch.{name}")
            trial(as_function.programs[0], blobs)
            yield Draft(as_function, blobs, amend=amend)
            return
    if (public := reference_name(case.op)) != case.op:
        case = _renamed(case, public)
    require_reference(case.op)
    trial(case.programs[0], blobs)
    yield Draft(case, blobs, amend=amend)


def _renamed(case: Case, op: str) -> Case:
    (program,) = case.programs
    return replace(case, op=op, programs=(replace(program, steps=(replace(program.steps[0], op=op),)),))
