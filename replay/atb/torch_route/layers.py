"""torch's and torch_npu's counterparts of ATB's products, norms, rotary embedding, attention and caches."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from goldenstore.execution.tensors import torch_dtype
from goldenstore.replay.atb.card import Card
from goldenstore.replay.atb.step import NZ, AtbCall, require
from goldenstore.replay.atb.torch_route.movement import Nearest, untiled

_NORM, _PRE_NORM, _POST_NORM = 1, 2, 3
_SECTIONS = {_NORM: "normParam", _PRE_NORM: "preNormParam", _POST_NORM: "postNormParam"}
_PA_ENCODER = 3


def _require_plain(call: AtbCall, inputs: str, *unset: str) -> None:
    """Skips a call that has an input not named in `inputs`, or that sets any of the parameters `unset`."""
    name = call.operation.removesuffix("Operation")
    more = [*(one for one in call.named if one not in inputs.split()), *filter(call.integer, unset)]
    require(not more, f"no operator is near enough to {name} with {', '.join(more)}")


def _linear(card: Card, call: AtbCall) -> Any:
    x, weight, *_ = call.tensors
    bias = call.named.get("bias")
    weight = untiled(weight).squeeze(0) if weight.dim() == 4 else weight
    x = x.mT if call.integer("transposeA") else x
    weight = weight.mT if call.integer("transposeB", 1) else weight
    if x.dtype == torch.int8:
        require(weight.dim() == 2, "npu_quant_matmul has one scale for all batches")
        require("token_scale" not in call.named or x.dim() == 2, "npu_quant_matmul shares no token scale among batches")
        return card.operator("torch_npu.npu_quant_matmul")(
            x,
            weight,
            call.named["scale"].flatten(),
            pertoken_scale=call.named.get("token_scale"),
            bias=None if bias is None else bias.flatten(),
            output_dtype=torch_dtype(call.output.dtype),
        )
    _require_plain(call, "x weight bias")
    if call.integer("matmulType"):
        return (x.transpose(0, 1) @ weight).transpose(0, 1).contiguous()
    if bias is None:
        return x @ weight
    require(bias.dtype == x.dtype, "matmul cannot keep its product in float32 for a float32 bias")
    return x @ weight + (bias.unsqueeze(1) if bias.dim() == 2 and len(bias) > 1 else bias)


def _rms_norm(card: Card, call: AtbCall) -> Any:
    kind = call.integer("layerType")
    _require_plain(call, "x gamma residual", *["normParam.precisionMode"] * (kind == _NORM))
    x, gamma, epsilon = call.named["x"], call.named["gamma"], call.number(f"{_SECTIONS[kind]}.epsilon", 1e-5)
    if kind != _NORM:
        y, _, total = card.operator("torch_npu.npu_add_rms_norm")(x, call.named["residual"], gamma.flatten(), epsilon)
        return (y, total) if kind == _PRE_NORM else y
    if call.integer("normParam.rstd"):
        return card.operator("torch_npu.npu_rms_norm")(x, gamma, epsilon)
    name = "npu_gemma_rms_norm" if call.integer("normParam.modelType") else "npu_rms_norm"
    return card.operator(f"torch_npu.{name}")(x, gamma.flatten(), epsilon)[0]


def _layer_norm(card: Card, call: AtbCall) -> Any:
    kind = call.integer("layerType")
    _require_plain(call, "x gamma beta residual")
    require(call.output.dtype != "int8", "no operator is near enough to a quantised LayerNorm")
    x, gamma, beta = (call.named[name] for name in ("x", "gamma", "beta"))
    epsilon = call.number(f"{_SECTIONS[kind]}.epsilon", 1e-5)
    if kind == _NORM:
        return functional.layer_norm(x, gamma.shape, gamma, beta, epsilon)
    require(call.number(f"{_SECTIONS[kind]}.zoomScaleValue", 1.0) == 1, "npu_add_layer_norm does not scale a residual")
    add_layer_norm = card.operator("torch_npu.npu_add_layer_norm")
    y, _, _, total = add_layer_norm(x, call.named["residual"], gamma.flatten(), beta.flatten(), epsilon, True)
    return (y, total) if kind == _PRE_NORM else y


def _rope(card: Card, call: AtbCall) -> list[Tensor]:
    q, k, cos, sin, _ = call.tensors
    tokens, size = cos.shape
    parts = call.integer("rotaryCoeff", 4)
    require(not call.integer("cosFormat"), "npu_rotary_mul takes one row of its tables for each token")
    require(cos.dtype == q.dtype, "npu_rotary_mul takes tables in the dtype of q")
    # With four parts, each half of a head is rotated as if it were a head of its own.
    block = (2, size // 2) if parts == 4 else (1, size)
    tables = [table.view(tokens, 1, *block) for table in (cos, sin)]
    mode = ["interleave"] * (parts > 4)
    rotate = card.operator("torch_npu.npu_rotary_mul")
    return [rotate(x.view(tokens, -1, *block), *tables, *mode).view(x.shape) for x in (q, k)]


def _heads(call: AtbCall) -> tuple[int, int, float]:
    heads = call.integer("headNum")
    return heads, call.integer("kvHeadNum") or heads, call.number("qkScale", 1.0)


def _self_attention(card: Card, call: AtbCall) -> Tensor:
    require(call.integer("calcType") == _PA_ENCODER, "no operator is near enough to SelfAttention with a cache")
    _require_plain(call, "q k v lengths", "maskType", "clampType", "inputLayout", "mlaVHeadSize")
    q, k, v, lengths = call.tensors
    require(lengths.dim() == 1, "_npu_flash_attention_unpad takes one length for each sequence")
    heads, groups, scale = _heads(call)
    q, k, v = q.view(len(q), heads, -1), k.view(len(k), groups, -1), v.view(len(v), groups, -1)
    out = q.new_zeros(len(q), heads, v.shape[-1])
    card.operator("torch_npu._npu_flash_attention_unpad")(q, k, v, lengths.cpu(), scale, heads, groups, out)
    return out.view(call.output.shape)


def _paged_attention(card: Card, call: AtbCall) -> Tensor:
    _require_plain(
        call, "query key_cache value_cache block_tables lengths", "compressType", "inputLayout", "mlaVHeadSize"
    )
    require(call.number("qScale", 0.0) in (0, 1), "_npu_paged_attention has no qScale")
    query, keys, values, tables, lengths = call.tensors
    require(call.inputs[1].format != NZ and lengths.cpu().all(), "_npu_paged_attention takes plain, busy caches")
    heads, groups, scale = _heads(call)
    out = query.new_zeros(call.output.shape)
    card.operator("torch_npu._npu_paged_attention")(
        query, keys, values, groups, heads, scale, tables, lengths.cpu(), out
    )
    return out


def _reshape_and_cache(card: Card, call: AtbCall) -> list[Tensor]:
    _require_plain(call, "key value key_cache value_cache slots")
    require(call.output.format != NZ, "_npu_reshape_and_cache is used for plain caches only")
    name = "_npu_reshape_and_cache" if "value" in call.named else "_npu_reshape_and_cache_siso"
    card.operator(f"torch_npu.{name}")(*call.tensors)
    return [x for name, x in call.named.items() if name.endswith("_cache")]


def _group_topk(card: Card, call: AtbCall) -> Tensor:
    best = call.integer("n", 1) if call.integer("groupMultiFlag") else 1
    card.operator("torch_npu._npu_group_topk")(call.tensors[0], call.integer("k"), call.integer("groupNum", 1), best)
    return call.tensors[0]


def _fa_update(card: Card, call: AtbCall) -> Any:
    return card.operator("torch_npu.npu_attention_update")(*(list(x.unbind()) for x in call.tensors), 0)[0]


LAYERS: dict[str, Nearest] = {
    "FaUpdate": _fa_update,
    "GroupTopk": _group_topk,
    "LayerNorm": _layer_norm,
    "Linear": _linear,
    "PagedAttention": _paged_attention,
    "ReshapeAndCache": _reshape_and_cache,
    "RmsNorm": _rms_norm,
    "Rope": _rope,
    "SelfAttention": _self_attention,
}
