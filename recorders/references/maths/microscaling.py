"""The microscaling (MX) formats of the Open Compute Project: blocks of small floats that share a power of two.

Encoding works on the bits of float32, in integers. It is therefore exact, and a device must match it bit for bit.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified

_FRACTION_BITS = 23
_FRACTION = (1 << _FRACTION_BITS) - 1


class Element(NamedTuple):
    """The format of a block's elements. Its codes count the magnitudes upwards from zero, below a sign bit."""

    bits: int
    fraction_bits: int
    lowest_exponent: int
    highest_exponent: int
    highest_code: int
    storage: torch.dtype


E4M3 = Element(8, 3, -6, 8, 0x7E, torch.float8_e4m3fn)
E5M2 = Element(8, 2, -14, 15, 0x7B, torch.float8_e5m2)
E2M1 = Element(4, 1, 0, 2, 7, torch.uint8)
E1M2 = Element(4, 2, 0, 0, 7, torch.uint8)


def encode(blocks: Tensor, element: Element, round_mode: str, round_scale_up: bool) -> tuple[Tensor, Tensor]:
    """The code of each finite value, and the biased exponent that each block shares. A block is the last dimension.

    The scale puts a block's largest value in the format's top binade, where it may saturate. With `round_scale_up`,
    which is for float8 alone, it is the least scale at which nothing does.
    """
    bits = blocks.float().contiguous().view(torch.int32).long()
    negative, magnitude = bits < 0, bits & 0x7FFFFFFF
    largest = magnitude.amax(-1, keepdim=True)
    scale = (largest >> _FRACTION_BITS) - element.highest_exponent
    if round_scale_up:  # The largest value of both float8 formats is 1.75 times a power of two.
        scale = scale + ((largest & _FRACTION) > 3 << (_FRACTION_BITS - 2)).long()
    scale = scale.clamp(min=0)

    exponent = (magnitude >> _FRACTION_BITS) - scale
    stored_exponent = exponent.clamp(min=element.lowest_exponent)
    dropped = (_FRACTION_BITS - element.fraction_bits + stored_exponent - exponent).clamp(max=32)
    significand, unit = (magnitude & _FRACTION) | 1 << _FRACTION_BITS, torch.ones_like(dropped) << dropped
    carry = {
        "rint": (unit >> 1) - 1 + ((significand >> dropped) & 1),
        "round": unit >> 1,
        "floor": (unit - 1) * negative,
    }[round_mode]
    codes = ((stored_exponent - element.lowest_exponent) << element.fraction_bits) + ((significand + carry) >> dropped)
    codes = codes.clamp(max=element.highest_code) * (magnitude > 0) + negative * (1 << element.bits - 1)
    # Whether a kernel flushes the very smallest values to zero is not documented.
    tiny = (magnitude > 0) & ((magnitude <= _FRACTION) | (scale == 0))
    return unspecified(codes, tiny), scale.squeeze(-1)


def stored(codes: Tensor, element: Element) -> Tensor:
    """Codes as an operator returns them. Two float4 codes share a byte, the first in its low half."""
    if element.bits == 4:
        codes = codes[..., ::2] + 16 * codes[..., 1::2]
    return codes.to(torch.uint8).contiguous().view(element.storage)


def float4_values(packed: Tensor) -> Tensor:
    """The E2M1 values in a tensor of bytes, two for each along the last dimension."""
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    octets = packed.view(torch.uint8).long()
    return torch.cat((magnitudes, -magnitudes))[torch.stack((octets & 0xF, octets >> 4), -1).flatten(-2)]


def scale_values(scales: Tensor) -> Tensor:
    """The powers of two in a tensor of E8M0 bytes. The last code is NaN."""
    return torch.tensor([*(2.0 ** (code - 127) for code in range(255)), torch.nan])[scales.view(torch.uint8).long()]
