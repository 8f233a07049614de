"""Matrix products, one row at a time where rows have experts."""

import torch
from torch.nn import functional as F

from tests.recorders.references.torch_npu.oracles.numbers import (
    clip,
    float4,
    given,
    nibbles,
    nineteen_bits,
    owners,
    per_token,
)
from tests.recorders.references.torch_npu.oracles.quantisers import TOPS, mx_after
from tests.recorders.references.torch_npu.oracles.vectors import npu_fast_gelu, npu_gelu, npu_swiglu


def _unpacked(x):
    """A matrix of int4 words or float4 bytes as float64, and any other as it is."""
    unpack = {torch.int32: nibbles, torch.uint8: float4}.get(x.dtype)
    if unpack is None:
        return x.double()
    return (unpack(x) if x.stride(-1) == 1 else unpack(x.mT).mT).double()


def _powers(scale):
    return scale if scale.is_floating_point() else 2.0 ** (scale.double() - 127)


def _floats(packed):
    """The 19 bits that count of the float32 in each int64."""
    return nineteen_bits(torch.from_numpy(packed.numpy().astype("uint32").view("float32")).double())


def _mx_product(x1, x2, x1_scale, x2_scale):
    """Sums the products of the blocks of 32, and scales each afterwards."""
    blocks = enumerate(zip(x1.split(32, -1), x2.split(32, -2), strict=True))
    return sum(
        left @ right * _powers(x1_scale[..., n // 2, n % 2, None]) * _powers(x2_scale[..., None, n // 2, :, n % 2])
        for n, (left, right) in blocks
    )


def _block_product(x1, x2, x1_scale, x2_scale):
    blocks = enumerate(zip(x1.split(128, -1), x2.split(128), strict=True))
    return sum(
        left @ right * x1_scale[..., n, None] * x2_scale[n].repeat_interleave(128)[: x2.shape[1]]
        for n, (left, right) in blocks
    )


def _int4_weight(weight, scale):
    scale = torch.atleast_2d(_floats(scale))
    return weight * scale.repeat_interleave(len(weight) // len(scale), 0)


def npu_quant_matmul(x1, x2, scale, offset=None, pertoken_scale=None, bias=None, output_dtype=torch.int8, **more):
    is_w4a8, is_float8 = (x1.dtype, x2.dtype) == (torch.int8, torch.int32), x1.is_floating_point()
    x1, x2 = _unpacked(x1), _unpacked(x2)
    if is_w4a8:
        return ((x1 - 8) @ _int4_weight(x2, scale) + offset) * pertoken_scale.reshape(-1, 1)
    if "scale_dtype" in more:
        return _mx_product(x1, x2, pertoken_scale, scale) + given(bias, 0)
    if "group_sizes" in more:
        return _block_product(x1, x2, pertoken_scale, scale)
    late = bias is not None and bias.is_floating_point() and pertoken_scale is not None
    product = x1 @ x2 + (0 if late else given(bias, 0))
    if output_dtype == torch.int32:
        return product.long()
    if pertoken_scale is None:
        product = product * (scale if output_dtype == torch.bfloat16 and not is_float8 else nineteen_bits(scale))
    else:
        both = pertoken_scale.outer(scale)
        product = product * (nineteen_bits(both) if both.numel() == 1 else both) + (bias if late else 0)
    return clip(product + (0 if offset is None else offset.round())) if output_dtype == torch.int8 else product


def npu_quant_matmul_reduce_sum(x1, x2, x1_scale, x2_scale):
    return torch.einsum("bmk,bkn,bm,n->mn", x1.double(), x2.double(), x1_scale, x2_scale)


def npu_transpose_quant_batchmatmul(x1, x2, dtype, x1_scale, x2_scale, perm_x2, **more):
    if x1_scale.dim() == 1:
        return torch.einsum("mbk,bkn,m,n->mbn", x1, x2, x1_scale, x2_scale)
    if perm_x2[1] == 2:
        x2, x2_scale = x2.mT, x2_scale.transpose(1, 2)
    return torch.stack([_mx_product(x1[:, b], x2[b], x1_scale[:, b], x2_scale[b]) for b in range(len(x2))], 1)


def _weight(stored, scale, offset, group):
    is_float4 = stored.is_floating_point() and scale.shape[-1] == 8 * stored.shape[-1]
    stored, scale = float4(stored.float()) if is_float4 else _unpacked(stored), _powers(scale)
    offset = given(offset, torch.zeros_like(scale))
    if not group:
        return (stored + offset) * scale
    return torch.cat([(rows + offset[index]) * scale[index] for index, rows in enumerate(stored.split(group))])


def npu_weight_quant_batchmatmul(x, weight, scale, offset=None, out_scale=None, out_offset=None, bias=None, **more):
    product = F.linear(x, _weight(weight, scale, offset, more.get("antiquant_group_size")).T, bias)
    return product if out_scale is None else clip(product * nineteen_bits(out_scale) + out_offset.round())


def npu_transpose_batchmatmul(x, weight, perm_x1=(0, 1, 2), perm_x2=(0, 1, 2), batch_split_factor=1, **more):
    product = torch.einsum(f"{'mbk' if perm_x1[0] else 'bmk'},{'bkn' if perm_x2[1] == 1 else 'bnk'}->mbn", x, weight)
    return product if batch_split_factor == 1 else torch.stack(product.flatten(1).chunk(batch_split_factor, 1))


def _npu_matmul_add_fp32(x, weight, total):
    for left, right in zip(x, weight, strict=True):
        total.addr_(left, right)


def npu_ffn(x, weight1, weight2, activation, expert_tokens=None, bias1=(0, 0, 0), bias2=(0, 0, 0), **more):
    activate = {
        "relu": F.relu,
        "silu": F.silu,
        "gelu": npu_gelu,
        "fastgelu": npu_fast_gelu,
        "swiglu": npu_swiglu,
        "reglu": lambda y: F.relu(y[..., : len(weight2)]) * y[..., len(weight2) :],
    }[activation]
    groups = more.get("expert_tokens_index", expert_tokens)
    if groups is None:
        return activate(x @ weight1) @ weight2
    experts = enumerate(owners(groups, expert_tokens is None))
    return torch.stack([activate(x[row] @ weight1[e] + bias1[e]) @ weight2[e] + bias2[e] for row, e in experts])


def _row_product(x, weight, token, bias=0, scale=None, offset=0, antiquant_scale=None, antiquant_offset=None):
    """One row, as a matrix, times its expert's weight. `token` is the row's own scale."""
    if antiquant_scale is not None and token is None:
        group = x.shape[1] // len(antiquant_scale) if antiquant_scale.dim() == 2 else 0
        return x @ _weight(weight, antiquant_scale, antiquant_offset, group) + bias
    is_int8, is_int4_weight = x.dtype == torch.int8, weight.dtype == torch.int32
    x, weight, scale = _unpacked(x), _unpacked(weight), given(scale, antiquant_scale)
    if scale is None:
        return x @ weight + bias
    if is_int4_weight:
        # The terms of an int8 row's two halves are added up in float16, a group at a time.
        halves = torch.cat((x // 16, x % 16 - 8)) if is_int8 else x
        depth, total = len(weight) // len(torch.atleast_2d(scale)), 0
        for left, right in zip(halves.split(depth, 1), _int4_weight(weight, scale).split(depth), strict=True):
            total = total + (left @ right).half()
        product = total.double()[-1:] + 16 * is_int8 * total.double()[:1]
        return (product + bias + x.sum() * offset) * token
    if scale.dim() == 3:
        return _mx_product(x, weight, token, scale) + bias
    if scale.dim() == 2:
        return _block_product(x, weight, token, scale)
    return (x @ weight + bias) * (scale * token if scale.dim() else nineteen_bits(scale * token))


def npu_grouped_matmul(x, weight, group_list=None, group_list_type=0, group_type=0, act_type=0, **more):
    if group_list is None:
        return [left @ right for left, right in zip(x, weight, strict=True)]
    if group_list_type == 2:
        groups = [expert for expert, count in group_list.tolist() for _ in range(count)]
    else:
        groups = owners(group_list, group_list_type == 0)
    if group_type == 2:
        return torch.einsum("mk,kn,kg->gmn", x[0], weight[0], F.one_hot(torch.tensor(groups)).double())
    weights, (tokens,) = weight if len(weight) > 1 else weight[0], more.pop("per_token_scale", [None])
    tables = {name: value[0] for name, value in more.items() if isinstance(value, list)}
    rows = []
    for row, e in enumerate(groups):
        token = None if tokens is None else tokens[row if len(tokens) == len(x[0]) else e]
        rows.append(
            _row_product(x[0][row, None], weights[e], token, **{name: table[e] for name, table in tables.items()})
        )
    y = torch.cat(rows)
    return {0: y, 1: F.relu(y), 2: npu_gelu(y, "tanh"), 4: npu_fast_gelu(y), 5: F.silu(y)}[act_type]


def npu_grouped_matmul_swiglu_quant(x, weight, group_list, weight_scale, x_scale, bias=None):
    corrections = None if bias is None else [bias]
    results = npu_grouped_matmul_swiglu_quant_v2(x, [weight], [weight_scale], x_scale, group_list, corrections)
    return *results, None


def npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, weight_assist_matrix=None, **more):
    if weight[0].dim() == 5:
        weight = [torch.cat([tiles.flatten(1, 2) for tiles in weight[0].unbind(1)], -1)]
    list_type, dtype = more.get("group_list_type", 0), more.get("quant_dtype")
    tables = {"scale": weight_scale, "per_token_scale": [x_scale], "bias": weight_assist_matrix}
    y = npu_swiglu(npu_grouped_matmul([x], weight, group_list, list_type, **tables))
    if more.get("quant_mode") == 2:
        return mx_after(y, torch.bfloat16, dtype)
    if "smooth_scale" in more:
        y = y * more["smooth_scale"][owners(group_list, list_type == 0)]
    if dtype not in TOPS:
        return per_token(y)
    values, scale = per_token(y.to(more["dequant_dtype"]).double(), TOPS[dtype])
    return values.to(dtype).double(), scale


def npu_quant_grouped_matmul_dequant(x, weight, weight_scale, group_list, smooth_scale=1, x_scale=None, **more):
    x = x * smooth_scale
    steps = (x.half().abs().amax(1).double() / 127 if x_scale is None else x_scale).expand(len(x))
    rows = zip(x, steps, owners(group_list, True), strict=True)
    return torch.stack(
        [weight[e].double() @ clip((row / step).round()) * step * weight_scale[e] for row, step, e in rows]
    )
