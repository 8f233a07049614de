"""Decides in which cases a user's kernel is first called on disturbed data."""

from collections.abc import Callable

from goldenstore.model.case import Case, Program, Step
from goldenstore.model.edge_families import families_of, split_edge_id
from goldenstore.replay.devices.base import program_bytes
from goldenstore.verdict import is_deterministic

_REHEARSED_BYTES = 256 << 10


def may_rehearse(case: Case, program: Program, calls_kernel: Callable[[Step], bool]) -> bool:
    if len(case.programs) > 1 or program.raises or program_bytes(program) > _REHEARSED_BYTES:
        return False
    # After a rehearsal, a shape's first call is only held to its later ones. In the edge cases that change nothing but
    # a size it is judged itself, which is sharper. So it is where two honest calls need not agree.
    if any(value.rule.unspecified or not is_deterministic(value) for value in program.values()):
        return False
    edge = split_edge_id(case.id.removesuffix("/shrunk"))
    if edge and families_of(edge[1]) == {"sizes"}:
        return False
    # Autograd refuses a backward through a step whose tensors the rehearsal of a later step has written to.
    has_gradients = any(view.requires_grad for view in program.views)
    return not (has_gradients and any(map(calls_kernel, program.steps[1:])))
