"""Keeps the edge cases that `record --edges` derives from an ATB row to calls that ATB takes.

Edge cases are found by trying variants on a case's CPU reference, which knows one chip and trusts its inputs' values.
So a row's case gets a stricter reference, and a contract that leaves out the families which ATB cannot be given.
"""

from collections.abc import Sequence

from torch import Tensor

from goldenstore.model.contract import Contract
from goldenstore.model.edge_families import FAMILIES
from goldenstore.recorders.references.atb.checking import Verdict, means_the_same
from goldenstore.recorders.references.atb.operation import AcceptedCall, Operation

NO_EDGES = Contract(skip=tuple(FAMILIES))

# ATB's bindings copy a tensor that is not dense, so no kernel would see its layout and a write to it would be lost.
# Parameters choose among modes that need other data, so they are left to `golden generate`.
_DENSE_AND_SAME_MODE = Contract(skip=("layouts", "scalars"))


def contract_for(operation: Operation, call: AcceptedCall) -> Contract:
    """Returns the contract for a row's case. It allows no edge case if new values could make the call meaningless."""
    return NO_EDGES if operation.has_structured_inputs(call) else _DENSE_AND_SAME_MODE


def check_variant(socs: Sequence[str], from_files: set[str], verdict: Verdict, inputs: Sequence[Tensor]) -> None:
    """Raises unless a call that is valid on its own chip is valid on all of `socs`, and its indices are in range.

    The inputs that are named in `from_files` hold the user's own data, which is taken as it is.
    """
    assert verdict.call is not None
    for soc in socs:
        if soc != verdict.call.soc and not means_the_same(verdict, soc):
            raise ValueError(f"the call does not mean the same on {soc}")
    for operand, tensor in zip(verdict.call.inputs.values(), inputs, strict=True):
        if operand.legal and operand.name not in from_files and not tensor.is_floating_point():
            low, high = operand.legal
            if ((tensor.long() < low) | (tensor.long() >= high)).any():
                raise ValueError(f"{operand.name} must hold values from {low} to {high - 1}")
