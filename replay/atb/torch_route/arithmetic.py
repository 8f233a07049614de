"""torch's and torch_npu's counterparts of ATB's elementwise operations and reductions.

A mode that would need several kernels is left out, because each would round and the tolerance allows for only one.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.execution.tensors import torch_dtype
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.step import AtbCall, require
from goldenstore.replay.atb.torch_route.movement import Nearest

_CAST, _MULS, _DYNAMIC_QUANT = 1, 2, 19
_ELEMENTWISE: dict[int, Callable[..., Tensor]] = {
    3: torch.cos, 4: torch.sin, 5: torch.neg, 7: torch.logical_not, 8: torch.add, 9: torch.mul, 10: torch.div,
    11: torch.logical_and, 12: torch.logical_or, 13: torch.lt, 14: torch.gt, 15: torch.sub, 16: torch.eq,
    20: torch.tanh,
}  # fmt: skip
_RELU, _GELU, _FAST_GELU, _SWISH, _LOG, _SWIGLU, _SWIGLU_BACKWARD, _SIGMOID, _FASTER_GELU = range(1, 10)


def _elewise(card: Card, call: AtbCall) -> Any:
    kind, x = call.integer("elewiseType"), call.tensors[0]
    if kind == _CAST:
        return x.to(torch_dtype(call.output.dtype))
    if kind == _MULS:
        return x * call.number("mulsParam.varAttr", 0.0)
    if kind == _DYNAMIC_QUANT and call.output.dtype == "int8":
        return card.operator("torch_npu.npu_dynamic_quant")(x)
    require(kind in _ELEMENTWISE, f"no operator is near enough to this use of elewiseType {kind}")
    z = _ELEMENTWISE[kind](*call.tensors)
    return z.to(torch.int8) if z.dtype == torch.bool else z


def _activation(card: Card, call: AtbCall) -> Any:
    kind, x = call.integer("activationType"), call.tensors[0]
    if kind == _GELU:
        # On an NPU, torch's own gelu may ignore `approximate`.
        return card.operator("torch_npu.npu_gelu")(x, approximate="none" if call.integer("geluMode") else "tanh")
    if kind in (_FAST_GELU, _FASTER_GELU):
        return card.operator("torch_npu.npu_fast_gelu")(x)
    if kind == _SWIGLU:
        return card.operator("torch_npu.npu_swiglu")(x)
    plain: dict[int, Callable[[Tensor], Tensor]] = {_RELU: torch.relu, _LOG: torch.log, _SIGMOID: torch.sigmoid}
    if call.number("scale", 1.0) == 1:
        plain[_SWISH] = functional.silu
    require(kind in plain, f"no operator is near enough to this use of activationType {kind}")
    return plain[kind](x)


def _reduce(card: Card, call: AtbCall) -> Tensor:
    reductions: dict[int, Callable[..., Tensor]] = {1: torch.amax, 2: torch.amin, 3: torch.sum}
    axes = sorted(set(call.integers("axis")))
    return reductions[call.integer("reduceType")](call.tensors[0], axes).view(call.output.shape)


def _softmax(card: Card, call: AtbCall) -> Tensor:
    (x,), axes = call.tensors, call.integers("axes")
    return x.flatten(axes[0], axes[-1]).softmax(axes[0]).view(x.shape)


def _packed_softmax(card: Card, call: AtbCall) -> Tensor:
    lengths, heads = call.integers("qSeqLen"), call.integer("headNum")
    parts = call.tensors[0].split([heads * length**2 for length in lengths])
    return torch.cat([part.view(-1, length).softmax(-1).flatten() for part, length in zip(parts, lengths, strict=True)])


def _sort(card: Card, call: AtbCall) -> tuple[Tensor, Tensor]:
    values, indices = call.tensors[0].topk(call.integers("num")[0])
    return values, indices.int()


def _index_add(card: Card, call: AtbCall) -> Tensor:
    target, indices, updates, last = call.tensors
    if call.integer("indexType") == 1:
        return target.index_add_(call.integer("axis"), indices, updates, alpha=float(last))
    return target.index_add_(0, indices[: int(last)], updates[: int(last)])


ARITHMETIC: dict[str, Nearest] = {
    "Activation": _activation,
    "Cumsum": lambda card, call: call.tensors[0].cumsum(call.integers("axes")[0]),
    "Elewise": _elewise,
    "FastSoftMax": _packed_softmax,
    "IndexAdd": _index_add,
    "Reduce": _reduce,
    "Softmax": _softmax,
    "Sort": _sort,
}
