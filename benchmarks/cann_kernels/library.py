"""The mathematical functions of the Ascend C library, which users' own kernels call."""

import torch
from torch import Tensor

from benchmarks.cann_kernels.arithmetic import divide, exp, polynomial
from benchmarks.cann_kernels.entry import Call, Data, Entry, Inaccuracy, call


def tanh(x: Tensor) -> Tensor:
    growth = exp(x.float().clamp(-8.8, 8.8) * 2)
    return divide(growth - 1, growth + 1).to(x.dtype)


def erf(x: Tensor) -> Tensor:
    """A ratio of two polynomials."""
    clamped = x.float().clamp(-3.92, 3.92)
    square = clamped * clamped
    above = polynomial(square, (0.053443748819, 7.5517016694, 101.62808918, 1393.8061484, 5063.791506, 29639.384698))
    below = polynomial(square, (1, 31.212858877, 398.56963806, 3023.124815, 13243.365831, 26267.224157))
    return divide(clamped * above, below).to(x.dtype)


def sin(x: Tensor) -> Tensor:
    """Takes away the nearest multiple of pi in four pieces, and evaluates an odd polynomial of what is left."""
    rest = x.float()
    half_turns = (rest * 0.31830987334251404).round()
    for piece_of_pi in (3.140625, 0.0009670257568359375, 6.2771141529083252e-7, 1.2164491636212915e-10):
        rest = rest - half_turns * piece_of_pi
    series = polynomial(rest * rest, (2.604926501e-6, -0.0001980894471, 0.00833304934, -0.1666665792, 1))
    return (series * rest * (1 - 2 * (half_turns % 2))).to(x.dtype)


def sigmoid(x: Tensor) -> Tensor:
    """Every step is in the input's own dtype."""
    return divide(1, exp(-x) + 1)


def elementwise_calls(data: Data) -> list[Call]:
    return [call(data.normal(16, 256)), call(data.normal(7, 333, deviation=2.5))]


_LIBRARY = "cannmirror/asc-devkit impl/adv_api/detail/"
_DTYPES = (torch.float16, torch.float32)

ENTRIES = [
    Entry("torch.tanh", tanh, _DTYPES, _LIBRARY + "math/tanh/tanh_common_impl.h", elementwise_calls,
          inaccurate=Inaccuracy("exp(2x) - 1 cancels near 0, where thousands of ulps are lost", (torch.float32,))),
    Entry("torch.erf", erf, _DTYPES, _LIBRARY + "math/erf/erf_common_impl.h", elementwise_calls),
    Entry("torch.sin", sin, _DTYPES, _LIBRARY + "math/sin/sin_common_impl.h", elementwise_calls, held_out=True),
    Entry("torch.sigmoid", sigmoid, _DTYPES, _LIBRARY + "activation/sigmoid/sigmoid_impl.h", elementwise_calls),
]  # fmt: skip
