"""The base class of collectives: operations that several ranks run together, such as AllReduce."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from goldenstore.recorders.references.atb.operation import REQUIRED, AcceptedCall, Operation, Rules
from goldenstore.recorders.references.atb.rules.row import A2, A5, P310


class Collective(Operation):
    """An operation whose result on one rank depends on the inputs of the others.

    Its `reference` is called once for each rank, with that rank's number in `call["rank"]`. Each input is a sequence
    with one tensor for every rank.
    """

    def compute_ranks(self, call: AcceptedCall, inputs: Sequence[Sequence[Tensor]]) -> list[list[Tensor]]:
        """Returns each rank's results. `inputs[rank]` holds that rank's input tensors in order."""
        by_input = list(zip(*inputs, strict=True))
        calls = [replace(call, values={**call.values, "rank": rank}) for rank in range(len(inputs))]
        return [self.compute(own, by_input) for own in calls]


def group_rules(
    c: Rules, default_backend: str = "hccl", backends: Sequence[str] = ("hccl", "lccl"), draw: Sequence[str] = ()
) -> tuple[int, str]:
    """States the parameters that all collectives share, and returns the number of ranks and the backend."""
    # ATB's tester starts two processes unless told otherwise, and skips rows for any other number.
    ranks = c.integer("rankSize", REQUIRED, low=1, draw=[2, 2, 2, 4])
    c.integer("rank", REQUIRED, range(ranks), draw=[0])
    c.integer("rankRoot", 0, range(ranks))
    c.integer("commMode", 0, [0, 1], draw=[0])
    c.since("9.1", on=A5)
    usable = ["hccl"] if c.chip in (P310, A5) else backends
    backend = c.text("backend", default_backend, usable, draw=draw if c.chip == A2 else ["hccl"])
    if backend != "hccl":
        c.kernel_only_on(A2, what=f"the backend {backend}")
    domain = c.text("commDomain", "")
    if backend != "hccl" and domain:
        c.require(
            domain.isdecimal() and len(domain) < 9 and int(domain) <= 65535, "commDomain must be a number up to 65535"
        )
    return ranks, backend
