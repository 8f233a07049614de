"""Rewrites a call's device arguments, so that a call written for one device runs on whichever is under test."""

from collections.abc import Mapping, Sequence
from typing import Any

from goldenstore.model.arguments import Constant

HOST, TARGET = Constant("device", "host"), Constant("device", "target")

_SECOND_ON_HOST = (".tensor_split", "._pack_padded_sequence", "._pad_packed_sequence")
_RECURRENT = frozenset({"torch.gru", "torch.lstm", "torch.rnn_relu", "torch.rnn_tanh"})


def on_target(
    op: str, args: Sequence[Any], kwargs: Mapping[str, Any], is_factory: bool
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments with `TARGET` for each device that they name. `is_factory` says that the call has no tensors."""
    args = [TARGET if isinstance(x, str) and op == "torch.Tensor.to" else x for x in args]
    # Without a device, one of torch's factories would run on the host and test nothing.
    takes_device = is_factory and op.startswith("torch.") and (".ops." not in op or ".ops.aten." in op)
    if isinstance(kwargs.get("device"), Constant) or (kwargs.get("device") is None and not takes_device):
        return args, dict(kwargs)
    return args, {**kwargs, "device": TARGET}


def host_argument(op: str, args: Sequence[Any]) -> Any:
    """The argument, if there is one, that torch wants on the host whatever the device: indices or batch sizes."""
    return args[1] if len(args) > 1 and (op in _RECURRENT or op.endswith(_SECOND_ON_HOST)) else None
