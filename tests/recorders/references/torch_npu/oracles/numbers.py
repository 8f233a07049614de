"""Integers as the oracles need them."""

import numpy as np
import torch

QUINT4X2 = 16


def nibbles(packed):
    octets = packed.contiguous().numpy().view(np.int8)
    return torch.from_numpy(np.stack([(octets << 4) >> 4, octets >> 4], -1).reshape(*packed.shape[:-1], -1))


def float4(packed, dtype=296):
    """The values of E2M1 codes or, for the dtype 297, of E1M2 codes."""
    codes = nibbles(packed).long()
    fraction, exponent = codes & 1, (codes & 6) >> 1
    e2m1 = torch.where(exponent == 0, fraction / 2, (2 + fraction) * 2.0 ** (exponent - 2))
    size = (codes & 7) / 4 if dtype == 297 else e2m1
    return torch.where(codes < 0, -size, size).double()


def clip(x, dtype=None):
    return x.clamp(-8, 7) if dtype == QUINT4X2 else x.clamp(-128, 127)


def per_token(x, top=127):
    scale = torch.linalg.vector_norm(x, float("inf"), dim=-1) / top
    return x / scale[..., None], scale


def owners(groups, cumulative):
    """The group of each row."""
    found = []
    for group, number in enumerate(map(int, groups)):
        found += [group] * (number - len(found) if cumulative else number)
    return found


def nineteen_bits(scale):
    mantissa, exponent = torch.frexp(scale)
    return torch.ldexp((mantissa * 2**11).trunc() / 2**11, exponent)


def given(value, default):
    return default if value is None else value
