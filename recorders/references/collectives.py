"""References for operators that communicate, written from the point of view of one rank.

Such a reference is a generator with the operator's signature. It yields what its rank sends, and is resumed with the
list of what every rank sent, in the order of the ranks.
"""

import functools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

from goldenstore.errors import Unsupported
from goldenstore.execution.operators import CallArguments, Collective
from goldenstore.recorders.calibration import computed_in_float32
from goldenstore.recorders.references import reference

Sent = TypeVar("Sent")
Returned = TypeVar("Returned")
Exchange: TypeAlias = Generator[Sent, list[Sent], Returned]
"""What one rank's reference returns: a generator that sends `Sent` and, in the end, returns `Returned`."""
RankReference: TypeAlias = Callable[..., Exchange[Any, Any]]
Function = TypeVar("Function", bound=RankReference)


class RanksInStep(Collective):
    """Runs a generator for each rank, and passes their messages round. It has the generator's signature and docstring.

    With `in_float32`, the kernels round to 16 bits only where the generator casts.
    """

    def __init__(self, one_rank: RankReference, *, in_float32: bool = False) -> None:
        together = functools.partial(_run_in_step, one_rank)
        super().__init__(computed_in_float32(together) if in_float32 else together)
        functools.update_wrapper(self, one_rank)


def collective(op: str) -> Callable[[Function], Function]:
    """Returns a decorator that registers a generator as the reference of `op`, whose kernels compute in float32.

    Example:
        @collective("my_lib.all_reduce")
        def all_reduce(x: Tensor, group: str) -> Exchange[Tensor, Tensor]:
            parts = yield widen(x)
            return sum(parts).to(x.dtype)
    """

    def register(one_rank: Function) -> Function:
        reference(op)(RanksInStep(one_rank, in_float32=True))
        return one_rank

    return register


def _run_in_step(one_rank: RankReference, calls: Sequence[CallArguments]) -> list[Any]:
    if len(calls) == 1:
        raise Unsupported(f"{one_rank.__name__} needs the calls of all its ranks, which a suite with 'ranks' gives")
    ranks = [one_rank(*args, **kwargs) for args, kwargs in calls]
    received: Any = None
    while True:
        sent, results = [], []
        for rank in ranks:
            try:
                sent.append(rank.send(received))
            except StopIteration as end:
                results.append(end.value)
        if not sent:
            return results
        if results:
            raise RuntimeError(f"some ranks left {one_rank.__name__} while others were waiting for them")
        received = sent
