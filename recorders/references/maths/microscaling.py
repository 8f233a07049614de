"""The microscaling (MX) formats of the Open Compute Project: blocks of small floats that share a power of two.

There are two encoders, which give the same codes. `encode` is for an operator's input. It works on the bits of float32,
so a device must match it bit for bit. `quantise_computed` is for values that a kernel has itself computed, and may
have rounded either way. It works in floating point, so that calibration can tell which codes are in doubt.
"""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from goldenstore.recorders.calibration import unspecified
from goldenstore.recorders.references.maths import widen
from goldenstore.recorders.references.maths.quantisation import in_blocks, to_float8

BLOCK = 32
"""How many values share a scale, unless an operator lets its caller choose."""

_SCALE_BIAS = 127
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

FLOAT4_MAGNITUDES = {E2M1: [0, 0.5, 1, 1.5, 2, 3, 4, 6], E1M2: [0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 1.75]}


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


def quantise_computed(
    x: Tensor, element: Element, round_mode: str = "rint", round_scale_up: bool = False
) -> tuple[Tensor, Tensor]:
    """Quantises finite values along the last dimension. Returns the elements and scales as an operator stores them."""
    blocks = in_blocks(widen(x), BLOCK)
    largest = blocks.abs().amax(-1, keepdim=True)
    # Every block whose largest value is below this one gets the lowest scale.
    lowest = 1.25 * 2.0 ** (element.highest_exponent - _SCALE_BIAS)
    if round_scale_up:
        exponent = (largest.clamp(min=lowest) / torch.finfo(element.storage).max).log2().ceil()
    else:
        exponent = largest.clamp(min=lowest).log2().floor() - element.highest_exponent
    scales = exponent.long() + _SCALE_BIAS
    # With a look-up, the values of a block whose scale is in doubt are not judged. No single range would fit them.
    scaled = blocks * torch.tensor([2.0 ** (_SCALE_BIAS - code) for code in range(255)])[scales]
    # Whether a kernel flushes the very smallest values to zero is not documented.
    scaled = unspecified(scaled, (scales == 0) & (largest > 0)).flatten(-2)[..., : x.shape[-1]]
    if element.bits == 8:
        elements = to_float8(scaled, element.storage).contiguous()
    else:
        elements = stored(_float4_codes(scaled, element, round_mode), element)
    return elements, paired(scales.squeeze(-1))


def _float4_codes(x: Tensor, element: Element, round_mode: str) -> Tensor:
    """A magnitude's code is the number of rounding boundaries that it has passed."""
    size, negative = x.abs(), x.signbit()
    codes = 8 * negative.long()
    for code, (lower, upper) in enumerate(pairwise(FLOAT4_MAGNITUDES[element])):
        if round_mode == "floor":
            passed = (x >= upper) | (x < -lower)
        elif round_mode == "round" or code % 2:
            passed = size >= (lower + upper) / 2
        else:
            passed = size > (lower + upper) / 2
        codes = codes + passed.long()
    return codes


def paired(scales: Tensor) -> Tensor:
    """Scales as an operator returns them: those of two neighbouring blocks side by side, in a new last dimension."""
    return in_blocks(scales, 2).to(torch.uint8)


def stored(codes: Tensor, element: Element) -> Tensor:
    """Codes as an operator returns them. Two float4 codes share a byte, the first in its low half."""
    if element.bits == 4:
        codes = codes[..., ::2] + 16 * codes[..., 1::2]
    return codes.to(torch.uint8).contiguous().view(element.storage)


def float4_values(packed: Tensor, element: Element = E2M1) -> Tensor:
    """The float4 values in a tensor of any dtype, two to a byte along the last dimension."""
    magnitudes = torch.tensor(FLOAT4_MAGNITUDES[element])
    octets = packed.reshape(-1).contiguous().view(torch.uint8).long()
    octets = octets.reshape(*packed.shape[:-1], packed.shape[-1] * packed.element_size())
    return torch.cat((magnitudes, -magnitudes))[torch.stack((octets & 0xF, octets >> 4), -1).flatten(-2)]


def scale_values(scales: Tensor) -> Tensor:
    """The powers of two in a tensor of E8M0 bytes. The last code is NaN."""
    powers = [2.0 ** (code - _SCALE_BIAS) for code in range(255)]
    return torch.tensor([*powers, torch.nan])[scales.view(torch.uint8).long()]
