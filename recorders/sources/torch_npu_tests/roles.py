"""Classifies torch functions by their part in a test: the operator under test, or a helper around it."""

import re
from typing import Any

from goldenstore.execution.allow_list import find_operator
from goldenstore.model.case import GRADIENT_OP, ITEM_OP
from goldenstore.recorders.drafting.operator_names import NPU_LIBRARIES, is_allowed, public_name, short_name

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
ON_DEFAULT_DEVICE = _words(
    "empty empty_strided zeros ones full rand randn randint randperm arange linspace logspace eye tensor as_tensor"
)
"""The functions whose result is on torch's default device, unless the call names another."""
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


def is_custom(op: str) -> bool:
    return op.startswith(("torch_npu.", "torch.ops._C_ascend.", *NPU_LIBRARIES))


def step_name(function: Any) -> str | None:
    """The name by which a step can call the function, if a case may call it at all."""
    name = public_name(function)
    if name is None and getattr(function, "__module__", None) == "torch._C._nn":
        name = f"torch.ops.aten.{function.__name__}"  # Such as `im2col`, which only the dispatcher makes public.
    return name if name and is_allowed(name) else None


def by_schema(op: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Rewrites a call's arguments as `torch.ops` needs them.

    torch's own parser takes `3` for `[3, 3]` and `input` for `self`, where `torch.ops` does not.
    """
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
    name, title = short_name(op).lower().strip("_").removeprefix("npu_"), title.lower()
    if len(name) > 3 and (is_custom(op) or short_name(op) not in CASTS):
        return name.replace("_", "") in title.replace("_", "")
    return name in re.split(r"[\W_]+", title)


def standing(op: str, file: str, method: str) -> tuple[int, int]:
    """Scores how likely a call is to be what the test is about, from the names of its file and method.

    A helper gets 0.
    """
    name = short_name(op)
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
