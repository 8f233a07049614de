"""The public name of each torch function, and what part it plays in a test."""

import functools
import re
from typing import Any

import torch

from goldenstore.case import GRADIENT_OP, ITEM_OP
from goldenstore.errors import Unsupported
from goldenstore.execution.allow_list import Forbidden, find_operator

TO = "torch.Tensor.to"
FORMAT_CAST = "torch_npu.npu_format_cast"


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


CASTS = _words("to type type_as float half double bfloat16 int long short char byte bool npu_dtype_cast")
COPIES = _words("clone contiguous detach npu_format_cast")
RESHAPES = _words("view reshape view_as reshape_as flatten ravel squeeze unsqueeze")
SELECTIONS = _words(
    "__getitem__ t T mT transpose permute select narrow expand expand_as split chunk unbind real imag view_as_real"
)
BLANKS = _words("empty empty_like empty_strided new_empty new_empty_strided")
FACTORIES = BLANKS | _words(
    "zeros ones full rand randn randint randperm arange linspace eye zeros_like ones_like full_like rand_like "
    "randn_like randint_like new_zeros new_ones new_full new_tensor"
)
FILLS = _words("uniform_ normal_ random_ bernoulli_ exponential_ fill_ zero_ copy_ __setitem__")

NEUTRAL = CASTS | COPIES | RESHAPES
"""What tests do to a result on its way to the comparison."""
PREPARING = CASTS | COPIES | FACTORIES | FILLS
"""What tests do to make an input."""
QUERIES = _words(
    "size dim ndimension numel nelement stride storage_offset element_size item data_ptr get_device retain_grad "
    "requires_grad_ detach_ result_type _has_compatible_shallow_copy_type _version"
)

_AUXILIARY = NEUTRAL | PREPARING | SELECTIONS
_LOSSES = _words("sum mean")
_OWNERS = {
    "torch": torch,
    "torch.nn.functional": torch.nn.functional,
    "torch.linalg": torch.linalg,
    "torch.special": torch.special,
    "torch.fft": torch.fft,
    "torch.Tensor": torch.Tensor,
}


def short(op: str) -> str:
    parts = op.split(".")
    return parts[3] if op.startswith("torch.ops.") else parts[-1]


def is_custom(op: str) -> bool:
    return op.startswith(("torch_npu.", "torch.ops.npu.", "torch.ops.atb."))


@functools.cache
def public_name(function: Any) -> str | None:
    """The name by which a step can call the function, if a case may call it at all."""
    if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return _allowed(f"torch.ops.{function}")
    own = getattr(function, "__name__", "")
    # One function may go by several names, as `mm` and `spmm` do.
    for name in sorted(_aliases().get(id(function), []), key=lambda name: short(name) != own):
        if _allowed(name):
            return name
    # Such as `torch._C._nn.im2col`, which only the dispatcher makes public.
    return _allowed(f"torch.ops.aten.{own}") if getattr(function, "__module__", None) == "torch._C._nn" else None


def by_schema(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """torch's own parser takes `3` for `[3, 3]` and `input` for `self`, where `torch.ops` does not."""
    packet: Any = find_operator(op)
    parameters = getattr(
        packet, "default" if "default" in packet.overloads() else packet.overloads()[0]
    )._schema.arguments
    lengths = {one.name: one.N for one in parameters}

    def full(name: str, value: Any) -> Any:
        return [value] * lengths[name] if type(value) is int and lengths.get(name) else value

    positional = tuple(full(name, value) for name, value in zip([*lengths, *[""] * len(args)], args, strict=False))
    renamed = {"input": "self"} if "self" in lengths else {}
    return positional, {renamed.get(name, name): full(name, value) for name, value in kwargs.items()}


def is_named_by(op: str, title: str) -> bool:
    """Whether the name of a test or of its file speaks of the operator."""
    name, title = short(op).lower().strip("_").removeprefix("npu_"), title.lower()
    if len(name) > 3 and (is_custom(op) or short(op) not in CASTS):
        return name.replace("_", "") in title.replace("_", "")
    return name in re.split(r"[\W_]+", title)


def standing(op: str, file: str, method: str) -> tuple[int, int]:
    """Higher for a call that is more likely to be what a test is about, and zero for one that only helps."""
    name = short(op)
    if op in (GRADIENT_OP, ITEM_OP) or name in BLANKS:
        return 0, 0
    by_file = is_named_by(op, file)
    if name in _AUXILIARY:
        # Methods mention dtypes and formats in passing.
        by_method = name not in CASTS | COPIES and is_named_by(op, method)
        return (2, len(name)) if by_file or by_method else (0, 0)
    named = by_file or is_named_by(op, method)
    if is_custom(op):
        return 4, len(name) * named
    return (3, len(name)) if named else (1, name not in _LOSSES)


@functools.cache
def _aliases() -> dict[int, list[str]]:
    aliases: dict[int, list[str]] = {}
    for prefix, owner in _OWNERS.items():
        members = {name: getattr(owner, name, None) for name in dir(owner)} if isinstance(owner, type) else vars(owner)
        for name, member in members.items():
            aliases.setdefault(id(member), []).append(f"{prefix}.{name}")
    return aliases


def _allowed(name: str) -> str | None:
    try:
        find_operator(name)
    except (Forbidden, Unsupported):
        return None
    return name
