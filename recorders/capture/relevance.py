"""Tells the calls that run a kernel from those that only make views, move data or read metadata.

Only the former are worth a case.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from goldenstore.recorders.drafting.operator_names import short_name

_BOOKKEEPING = re.compile(
    r"(new_)?empty\w*|(as_)?tensor|new_tensor|requires_grad_|pin_memory|_pin_memory|nelement|ndimension|is_\w+|_?m?[TH]"
)
_MAY_COPY = frozenset({"contiguous", "flatten", "ravel", "reshape", "reshape_as", "to", "resolve_conj", "resolve_neg"})
_TRANSFERS = frozenset({"to", "type_as", "_to_copy", "copy_"})
_WRITES = re.compile(r".*[a-z0-9]_|__(setitem|i(add|sub|mul|\w*div|mod|pow|matmul|and|or|xor|[lr]shift))__")


@functools.cache
def may_run_kernel(op: str) -> bool:
    """Judges from the operator's name alone, before the call, so that no inputs are copied for a view or a query."""
    name = short_name(op)
    if _BOOKKEEPING.fullmatch(name) or op.startswith(("torch.ops.profiler.", "torch.ops.prim.", "torch.ops.c10d.")):
        return False
    # torch.nn.functional.unfold computes, though the operator of that name is a view.
    if name in _MAY_COPY or name.startswith("__") or op.startswith("torch.nn."):
        return True
    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return not overloads or any(map(_computes, overloads))


def only_allocates(op: str) -> bool:
    """Whether the operator returns memory that nothing has written to yet, as `torch.empty` does."""
    return short_name(op).removeprefix("new_").startswith("empty")


def reads_only_layout(op: str) -> bool:
    """Whether the operator takes only the shape or dtype of its input, as `torch.zeros_like` does."""
    return short_name(op).endswith("_like") or short_name(op).startswith("new_")


def writes_first(op: str) -> bool:
    """Whether the operator's name says that it works in place."""
    return _WRITES.fullmatch(short_name(op)) is not None


def _computes(overload: Any) -> bool:
    """Returns whether an ATen overload's schema says that it writes values or returns a new tensor."""
    schema = overload._schema
    if schema.is_mutable:
        return torch.Tag.inplace_view not in overload.tags
    return any("Tensor" in str(result.type) and result.alias_info is None for result in schema.returns)


def ran_kernel(
    op: str, kwargs: Mapping[str, Any], inputs: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
) -> bool:
    """Judges after the call. It is false if the call only returned views of its inputs, or changed their device."""
    name = short_name(op)
    if name in _TRANSFERS and len({x.device for x in (*inputs, *results)}) > 1:
        return False
    writes_keyword = op.startswith("torch.ops.") and any(
        x is given for x in results for given in kwargs.values() if isinstance(given, torch.Tensor)
    )
    if writes_first(op) or kwargs.get("inplace") or kwargs.get("out") is not None or writes_keyword:
        return True
    if not op.startswith(("torch.ops.", "torch_npu.")) or op.startswith("torch.ops.aten."):
        given = {x.untyped_storage()._cdata for x in inputs}
        return any(x.layout != torch.strided or x.untyped_storage()._cdata not in given for x in results)
    return True  # Other libraries' operators write to their arguments without saying so.
