"""Matrix products, one row at a time where rows have experts."""

import torch
from torch.nn import functional as F

from tests.recorders.references.torch_npu.oracles.numbers import clip, given, nibbles, nineteen_bits, owners, per_token
from tests.recorders.references.torch_npu.oracles.vectors import npu_fast_gelu, npu_gelu, npu_swiglu


def _mx_product(x1, x2, x1_scale, x2_scale):
    """Sums the products of the blocks of 32, and scales each afterwards."""
    if x1.dtype == torch.uint8:
        codes = nibbles(x1).long(), nibbles(x2.T).T.long()
        sizes = [torch.where(x & 6 == 0, (x & 1) / 2, (2 + (x & 1)) * 2.0 ** (((x & 6) >> 1) - 2)) for x in codes]
        x1, x2 = (torch.where(x < 0, -size, size).double() for x, size in zip(codes, sizes, strict=True))
    blocks = enumerate(zip(x1.split(32, 1), x2.split(32), strict=True))
    return sum(
        left @ right * 2 ** (x1_scale[:, n // 2, n % 2, None].double() + x2_scale[n // 2, :, n % 2] - 254)
        for n, (left, right) in blocks
    )


def npu_quant_matmul(x1, x2, scale, offset=None, pertoken_scale=None, bias=None, output_dtype=torch.int8, **mx):
    if mx:
        return _mx_product(x1, x2, pertoken_scale, scale) + given(bias, 0)
    if x1.dtype == torch.int32:
        x1, x2 = nibbles(x1), nibbles(x2) if x2.is_contiguous() else nibbles(x2.T).T
    late = bias is not None and bias.is_floating_point()
    product = x1.long() @ x2.long() + (0 if late else given(bias, 0))
    if output_dtype == torch.int32:
        return product
    if pertoken_scale is None:
        product = product * (scale if output_dtype == torch.bfloat16 else nineteen_bits(scale))
    else:
        product = product * pertoken_scale.outer(scale) + (bias if late else 0)
    return clip(product + (0 if offset is None else offset.round())) if output_dtype == torch.int8 else product


def npu_quant_matmul_reduce_sum(x1, x2, x1_scale, x2_scale):
    return torch.einsum("bmk,bkn,bm,n->mn", x1.double(), x2.double(), x1_scale, x2_scale)


def _weight(stored, scale, offset, group):
    stored = nibbles(stored) if stored.dtype == torch.int32 else stored
    if not group:
        return (stored + given(offset, 0)) * scale
    return torch.cat([(rows + offset[index]) * scale[index] for index, rows in enumerate(stored.split(group))])


def npu_weight_quant_batchmatmul(x, weight, scale, offset=None, out_scale=None, out_offset=None, bias=None, **more):
    product = F.linear(x, _weight(weight, scale, offset, more.get("antiquant_group_size")).T, bias)
    return product if out_scale is None else clip(product * nineteen_bits(out_scale) + out_offset.round())


def npu_transpose_batchmatmul(x, weight, perm_x1=(0, 1, 2), batch_split_factor=1, **more):
    product = torch.einsum("mbk,bkn->mbn" if perm_x1[0] else "bmk,bkn->mbn", x, weight)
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


def npu_grouped_matmul(x, weight, group_list=None, group_list_type=0, group_type=0, act_type=0, **more):
    if group_list is None:
        return [left @ right for left, right in zip(x, weight, strict=True)]
    groups = owners(group_list, group_list_type == 0)
    if group_type == 2:
        return torch.einsum("mk,kn,kg->gmn", x[0], weight[0], F.one_hot(torch.tensor(groups)).double())
    weights = weight if len(weight) > 1 else weight[0]
    if "antiquant_scale" in more:
        parts = zip(weights, more["antiquant_scale"][0], more["antiquant_offset"][0], strict=True)
        weights = [_weight(w, s, o, len(w) // len(s) if s.dim() == 2 else 0) for w, s, o in parts]
    y = torch.stack([x[0][row].double() @ weights[group].double() for row, group in enumerate(groups)])
    if "bias" in more:
        y = y + more["bias"][0][groups]
    if "scale" in more:
        y = y * more["scale"][0][groups] * more["per_token_scale"][0][:, None]
    return {0: y, 1: F.relu(y), 2: npu_gelu(y, "tanh"), 4: npu_fast_gelu(y), 5: F.silu(y)}[act_type]


def npu_grouped_matmul_swiglu_quant(x, weight, group_list, weight_scale, x_scale):
    used = [x_scale[: group_list[-1]]]
    y = npu_grouped_matmul([x], [weight], group_list, scale=[weight_scale], per_token_scale=used)
    return *per_token(npu_swiglu(y)), None


def npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, group_list_type, dequant_dtype):
    ends = [int(sum(group_list[: n + 1])) for n in range(len(group_list))] if group_list_type else group_list
    return npu_grouped_matmul_swiglu_quant(x, *weight, torch.as_tensor(ends), *weight_scale, x_scale)[:2]
