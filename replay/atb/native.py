"""Checks and preparations shared by the two routes that call ATB itself: the test library and torch_atb."""

import contextlib
from collections.abc import Iterator

from torch import Tensor

from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.step import ND, AtbCall, require


def require_runnable(call: AtbCall) -> None:
    """Skips a case that names a file on the host, or whose weight ATB needs in a compressed form."""
    require(not call.params.get("rankTableFile"), "a case may not name a file, as rankTableFile does")
    if call.operation == "LinearSparseOperation":
        matrix = len(call.tensors) > 1 and call.tensors[1].dim() == 2
        require(not matrix, "LinearSparse needs its weight compressed by msmodelslim")


@contextlib.contextmanager
def labelled_inputs(card: Card, call: AtbCall) -> Iterator[list[Tensor]]:
    """Gives the inputs with the format that ATB expects, and copies back whatever ATB writes to them.

    torch_npu labels a plain tensor of five axes as NCDHW, so such a tensor is cast to ND.
    """
    pairs = zip(call.tensors, call.inputs, strict=True)
    inputs = [card.cast(x, ND) if facts.format == ND and x.dim() == 5 else x for x, facts in pairs]
    yield inputs
    for original, used in zip(call.tensors, inputs, strict=True):
        if used.data_ptr() != original.data_ptr():  # The cast made a copy, to which ATB may have written.
            original.copy_(used)
