"""Quantisers, one block or one value at a time."""

import math
import struct

import torch
from torch.nn import functional as F

from tests.recorders.references.torch_npu.oracles.numbers import (
    QUINT4X2,
    clip,
    float4,
    given,
    nibbles,
    owners,
    per_token,
)

TOPS = {torch.float8_e4m3fn: 448, torch.float8_e5m2: 57344}


def npu_quantize(x, scales, zero_points, dtype, axis=1, div_mode=True):
    y = x.movedim(axis, -1) * scales ** (-1 if div_mode else 1) + given(zero_points, 0)
    if dtype in TOPS:
        return y.to(dtype).double()
    limits = {12: (-128, 127), 13: (0, 255), 14: (-math.inf, math.inf), QUINT4X2: (-8, 7)}[dtype]
    return y.clamp(*limits).movedim(-1, axis)


def npu_group_quant(x, scale, group_index, offset=0, dst_dtype=None):
    return clip(x * scale[owners(group_index, True)] + offset, dst_dtype)


def _smoothed(x, smooth_scales=1, group_index=None, quant_mode="pertoken"):
    """The smoothed values, and the dimensions over which they share a scale."""
    if quant_mode == "perchannel":
        return x * smooth_scales[:, None], [-2]
    x = x * (smooth_scales if group_index is None else smooth_scales[owners(group_index, True)])
    return x, [-1] if quant_mode == "pertoken" else list(range(x.dim()))


def _stored(values, dtype):
    return values.to(dtype).double() if dtype in TOPS else values


def npu_dynamic_quant(x, dst_type=None, **smoothing):
    x, dims = _smoothed(x, **smoothing)
    step = x.abs().amax(dims, keepdim=True) / TOPS.get(dst_type, 7 if dst_type == QUINT4X2 else 127)
    return _stored(x / step, dst_type), torch.atleast_1d(step.squeeze(dims))


def npu_dynamic_quant_asymmetric(x, dst_type=None, **smoothing):
    x, dims = _smoothed(x, **smoothing)
    top = TOPS.get(dst_type, 7 if dst_type == QUINT4X2 else 127)
    bottom = -top if dst_type in TOPS else -top - 1
    low, high = x.amin(dims, keepdim=True), x.amax(dims, keepdim=True)
    step = (high - low) / (top - bottom)
    parameters = (torch.atleast_1d(one.squeeze(dims)) for one in (step, bottom - low / step))
    if dst_type in TOPS:
        # 16-bit data often lands exactly between two float8 values, where float32's own rounding decides.
        x, high, step = x.float(), high.float(), step.float()
        return _stored(x / step + (top - high / step), dst_type), *parameters
    return (x - low) / step + bottom, *parameters


def npu_anti_quant(x, scale, offset=0, dst_dtype=None, src_dtype=None):
    return (nibbles(x) if src_dtype == QUINT4X2 else x) * scale + offset * scale


def npu_trans_quant_param(scale, offset=None, round_mode=0):
    if round_mode:
        fraction, exponent = torch.frexp(scale)
        scale = torch.ldexp((fraction * 2**11).round(), exponent - 11)
    scale, offset = torch.broadcast_tensors(scale, given(offset, torch.zeros(1)))
    words = []
    for one, shift in zip(scale.flatten().tolist(), offset.flatten().tolist(), strict=True):
        bits = f"{int.from_bytes(struct.pack('>f', one), 'big'):032b}"
        words.append(int(f"1{min(max(round(shift), -256), 255) % 512:09b}00000{bits[:19]}{'0' * 13}", 2))
    return torch.tensor(words).reshape(scale.shape)


def _finite_values(dtype):
    values = torch.arange(128, dtype=torch.uint8).view(dtype).double()
    return values[values.isfinite()].tolist()


E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]
GRIDS = {
    291: _finite_values(torch.float8_e5m2),
    292: _finite_values(torch.float8_e4m3fn),
    296: E2M1,
    297: [n / 4 for n in range(8)],
}


def _nearest(grid, value, mode):
    """The place in the grid of the value's rounded magnitude, found by search."""
    size = min(abs(value), grid[-1])
    below, above = max(n for n, x in enumerate(grid) if x <= size), min(n for n, x in enumerate(grid) if x >= size)
    if mode == "floor":
        return above if value < 0 else below
    return min((below, above), key=lambda n: (abs(grid[n] - size), -n if mode == "round" else n % 2))


def npu_dynamic_mx_quant(x, axis=-1, round_mode="rint", dst_type=296, block_size=32, scale_alg=0):
    grid = GRIDS[{torch.float8_e5m2: 291, torch.float8_e4m3fn: 292}.get(dst_type, dst_type)]
    rows = x.transpose(axis, -1)
    results, scales = [], []
    for row in rows.reshape(-1, rows.shape[-1]):
        for block in row.split(block_size):
            top = block.abs().max().item()
            power = math.frexp(top)[1] - math.frexp(grid[-1])[1] if top else -127
            power += bool(scale_alg) and top > grid[-1] * 2.0**power
            scales.append(power + 127)
            for value in block.tolist():
                place, sign = _nearest(grid, value / 2.0**power, round_mode), math.copysign(1, value)
                results.append(place + 8 * (sign < 0) if len(grid) == 8 else sign * grid[place])
        scales += [0] * (len(scales) % 2)
    y = torch.tensor(results, dtype=torch.float64).reshape(rows.shape).transpose(axis, -1)
    scale = torch.tensor(scales).reshape(*rows.shape[:-1], -1, 2).transpose(axis % x.dim(), -2)
    return (y.long().unflatten(-1, (-1, 2)) @ torch.tensor([1, 16]) if len(grid) == 8 else y), scale


def npu_anti_mx_quant(x, mxscale, src_type, dst_type=None, axis=-1):
    values = (float4(x, src_type) if x.dtype == torch.uint8 else x).movedim(axis, -1)
    powers = 2.0 ** (mxscale.movedim(axis % x.dim(), -2).double() - 127)
    blocks = [block * powers[..., n // 2, n % 2, None] for n, block in enumerate(values.split(32, -1))]
    return torch.cat(blocks, -1).movedim(-1, axis)


def npu_dynamic_block_quant(x, min_scale=0.0, dst_type=None, row_block_size=1, col_block_size=128):
    top = TOPS.get(dst_type, 127)
    rows, scales = [], []
    for band in x.split(row_block_size, -2):
        blocks = band.split(col_block_size, -1)
        steps = [1 / (top / block.abs().amax((-2, -1), keepdim=True)).clamp(min=min_scale) for block in blocks]
        # 16-bit data often lands exactly between two float8 values, where float32's own rounding decides.
        rows.append(torch.cat([block.float() / step.float() for block, step in zip(blocks, steps, strict=True)], -1))
        scales.append(torch.cat(steps, -1))
    y = torch.cat(rows, -2).double()
    return (y.clamp(-128, 127) if dst_type is None else _stored(y, dst_type)), torch.cat(scales, -2)


def npu_convert_weight_to_int4pack(weight):
    if not weight.is_floating_point():
        return weight
    codes = []
    for value in weight.flatten().tolist():
        fraction, exponent = math.frexp(abs(value))
        size = math.ldexp(math.floor(4 * fraction) / 4, exponent)
        codes.append(E2M1.index(size) - 8 * (value < 0) if size in E2M1 else 0)
    return torch.tensor(codes).reshape(weight.shape)


def _half_dtype(x):
    """The dtype that a float64 copy was made from."""
    return torch.bfloat16 if torch.equal(x.bfloat16().double(), x) else torch.float16


def mx_after(y, dtype, dst_type=296, **options):
    """MX quantisation of values that a kernel has stored in `dtype`."""
    y = y.to(dtype).bfloat16() if dst_type in (296, 297) else y.to(dtype)
    return npu_dynamic_mx_quant(y.double(), dst_type=dst_type, **options)


def npu_rms_norm_dynamic_mx_quant(x, gamma, **options):
    y, _, scale, _ = npu_add_rms_norm_dynamic_mx_quant(x, 0, gamma, **options)
    return y, scale, None


def npu_add_rms_norm_dynamic_mx_quant(x1, x2, gamma, beta=0, epsilon=1e-6, **options):
    total = x1 + x2
    normalised = total * gamma / (total.square().mean(-1, keepdim=True) + epsilon).sqrt() + beta
    y, scale = mx_after(normalised, _half_dtype(x1), **options)
    return y, total, scale, None


def npu_swiglu_mx_quant(x, group_index=None, activate_left=False, swiglu_mode=0, **options):
    dtype, x = _half_dtype(x), x if group_index is None else x[: sum(group_index)]
    if swiglu_mode:
        limit, alpha, bias = (options.pop(name) for name in ("clamp_limit", "glu_alpha", "glu_bias"))
        gate, linear = x.unflatten(-1, (-1, 2)).clamp(max=limit).unbind(-1)
        y = gate / (1 + torch.exp(-alpha * gate)) * (linear.clamp(min=-limit) + bias)
    else:
        gate, linear = x.chunk(2, -1)[:: 1 if activate_left else -1]
        y = F.silu(gate) * linear
    return mx_after(y, dtype, **options)


def npu_kronecker_quant(x, p1, p2, clip_ratio=1.0, dst_dtype=None):
    y = torch.einsum("im,tmn->tin", p1, (x @ p2).to(_half_dtype(x)).double())
    if dst_dtype:
        return mx_after(y.flatten(1), torch.bfloat16)
    values, scale = per_token(y.flatten(1), 7 / clip_ratio)
    return values.clamp(-8, 7).reshape(y.shape), scale
