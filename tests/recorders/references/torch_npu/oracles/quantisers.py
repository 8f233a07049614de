"""Quantisers, one block or one value at a time."""

import math
import struct

import torch

from tests.recorders.references.torch_npu.oracles.numbers import QUINT4X2, clip, given, nibbles, owners, per_token


def npu_quantize(x, scales, zero_points, dtype, axis=1, div_mode=True):
    y = x.movedim(axis, -1) * scales ** (-1 if div_mode else 1) + given(zero_points, 0)
    limits = {12: (-128, 127), 13: (0, 255), 14: (-math.inf, math.inf), QUINT4X2: (-8, 7)}[dtype]
    return y.clamp(*limits).movedim(-1, axis)


def npu_group_quant(x, scale, group_index, offset=0, dst_dtype=None):
    return clip(x * scale[owners(group_index, True)] + offset, dst_dtype)


def _smoothed(x, smooth_scales=1, group_index=None):
    return x * (smooth_scales if group_index is None else smooth_scales[owners(group_index, True)])


def npu_dynamic_quant(x, dst_type=None, **smoothing):
    if top := {torch.float8_e4m3fn: 448, torch.float8_e5m2: 57344}.get(dst_type):
        values, scale = per_token(x, top)
        return values.to(dst_type).double(), scale
    return per_token(_smoothed(x, **smoothing), 7 if dst_type == QUINT4X2 else 127)


def npu_dynamic_quant_asymmetric(x, dst_type=None, **smoothing):
    x, levels = _smoothed(x, **smoothing), 16 if dst_type == QUINT4X2 else 256
    low, high = x.aminmax(dim=-1, keepdim=True)
    step = (high - low) / (levels - 1)
    return (x - low) / step - levels / 2, step[..., 0], (-low / step - levels / 2)[..., 0]


def npu_anti_quant(x, scale, offset=0, dst_dtype=None, src_dtype=None):
    return (nibbles(x) if src_dtype == QUINT4X2 else x) * scale + offset * scale


def npu_trans_quant_param(scale, offset=None):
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


def npu_dynamic_block_quant(x, min_scale=0.0):
    blocks = x.split(128, -1)
    multipliers = [(127 / block.abs().amax(-1, keepdim=True)).clamp(min=min_scale) for block in blocks]
    y = torch.cat([block * multiplier for block, multiplier in zip(blocks, multipliers, strict=True)], -1)
    return y.clamp(-128, 127), 1 / torch.cat(multipliers, -1)


def npu_convert_weight_to_int4pack(weight):
    return weight
