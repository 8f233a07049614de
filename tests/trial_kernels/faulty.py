"""Kernels with one planted fault each."""

import math

import torch
import torch.nn.functional as F

from tests.trial_kernels import subjects
from tests.trial_kernels.catalogue import (
    HALVES,
    dirty,
    faulty,
    flushed,
    narrow_sum,
    products,
    shortened,
    truncated,
    wide,
)
from tests.trial_kernels.subjects import EPS


@faulty("add", "one-element")
def add_one_wrong_in_a_million(a, b):
    out = a + b
    if out.numel() > 10**6:
        out[617, 401] *= 1.05
    return out


@faulty("add", "tail")
def add_skipping_the_tail(a, b):
    out, whole = a + b, a.shape[1] // 16 * 16
    out[:, whole:] = a[:, whole:]
    return out


@faulty("add", "rounding-bias")
def add_truncating(a, b):
    return truncated(a.double() + b.double(), a.dtype)


@faulty("add", "flushed")
def add_flushing_subnormals(a, b):
    return flushed(a + b)


@faulty("add", "short-mantissa")
def add_of_short_operands(a, b):
    return (shortened(a, a.dtype) + shortened(b, a.dtype)).to(a.dtype)


@faulty("mul", "rounding-bias")
def mul_truncating(a, b):
    return truncated(a.double() * b.double(), a.dtype)


@faulty("mul", "flushed")
def mul_flushing_its_operand(a, b):
    return flushed(a) * b


@faulty("mul", "unwritten")
def mul_leaving_a_block(a, b):
    out = a * b
    out[3, 16:32] = dirty(out[3, 16:32])
    return out


@faulty("div", "approximation")
def div_by_a_rough_reciprocal(a, b):
    return (a.float() * shortened(b.float().reciprocal(), a.dtype)).to(a.dtype)


@faulty("div", "offset")
@wide
def div_with_an_offset(a, b):
    return a / b + 0.004


@faulty("scale", "factor")
def scale_by_a_short_constant(x):
    return x * 0.3125


@faulty("scale", "rounding-bias", HALVES)
def scale_truncating(x):
    return truncated(x.float() * 0.3, x.dtype)


@faulty("cast", "rounding-bias")
def cast_truncating(x, like):
    return truncated(x, like.dtype)


@faulty("cat", "shifted")
def cat_off_by_one(a, b):
    return torch.cat([a, b], 1).roll(1, 1)


@faulty("cat", "non-finite")
def cat_dropping_nan(a, b):
    return torch.cat([a, b], 1).nan_to_num()


@faulty("relu", "non-finite")
def relu_by_product(x):
    return x * (x > 0)


@faulty("exp", "approximation")
@wide
def exp_by_a_short_series(x):
    whole = (x / math.log(2)).floor()
    rest = x - whole * math.log(2)
    return torch.ldexp(1 + rest + rest * rest / 2, whole)


@faulty("exp", "flushed")
def exp_flushing_small_results(x):
    return flushed(x.exp(), 1e-4)


@faulty("log1p", "unstable")
def log1p_naive(x):
    return torch.log(1 + x)


@faulty("rsqrt", "approximation")
@wide
def rsqrt_by_bit_trick(x):
    return (0x5F3759DF - (x.view(torch.int32) >> 1)).view(torch.float32)


@faulty("sin", "unstable")
def sin_with_a_rounded_period(x):
    return torch.sin(x % torch.tensor(2 * math.pi, dtype=x.dtype))


@faulty("tanh", "non-finite")
@wide
def tanh_overflowing(x):
    return torch.sinh(x) / torch.cosh(x)


@faulty("tanh", "unstable")
def tanh_cancelling(x):
    return 2 * torch.sigmoid(2 * x) - 1


@faulty("tanh", "approximation")
@wide
def tanh_by_pade(x):
    return (x * (27 + x * x) / (27 + 9 * x * x)).clamp(-1, 1)


@faulty("sigmoid", "approximation")
@wide
def sigmoid_clamped(x):
    return x.clamp(-6, 6).sigmoid()


@faulty("softplus", "non-finite")
def softplus_overflowing(x):
    return torch.log1p(x.exp())


@faulty("gelu", "approximation")
def gelu_by_tanh(x):
    return F.gelu(x, approximate="tanh")


@faulty("gelu", "approximation")
@wide
def gelu_by_sigmoid(x):
    return x * torch.sigmoid(1.702 * x)


@faulty("gelu", "flushed")
def gelu_zeroing_a_tiny_signal(x):
    return flushed(F.gelu(x), 5e-4)


@faulty("swiglu", "formula")
def swiglu_with_halves_swapped(x):
    return subjects.swiglu(x.roll(x.shape[-1] // 2, -1))


@faulty("swiglu", "rounding-bias", HALVES)
def swiglu_truncating(x):
    return truncated(subjects.swiglu(x.float()), x.dtype)


@faulty("sum", "accumulator")
def sum_in_a_narrow_accumulator(x):
    return narrow_sum(x, x.dtype).to(x.dtype)


@faulty("sum", "formula")
def sum_without_the_last_term(x):
    return x[:, :-1].sum(-1)


@faulty("sum", "short-mantissa")
def sum_of_short_terms(x):
    return shortened(x, x.dtype).sum(-1).to(x.dtype)


@faulty("mean", "factor")
@wide
def mean_over_the_padded_length(x):
    return x.sum(-1) / (math.ceil(x.shape[-1] / 16) * 16)


@faulty("mean", "accumulator")
def mean_in_a_narrow_accumulator(x):
    return (narrow_sum(x, x.dtype) / x.shape[-1]).to(x.dtype)


@faulty("cumsum", "shifted")
def cumsum_exclusive(x):
    return F.pad(x.cumsum(-1)[:, :-1], (1, 0))


@faulty("cumsum", "accumulator")
def cumsum_with_a_narrow_carry(x):
    parts, carry = [], torch.zeros(len(x), 1)
    for block in x.float().split(16, -1):
        parts.append(block.cumsum(-1) + carry)
        carry = parts[-1][:, -1:].to(x.dtype if x.element_size() == 2 else torch.float16)
    return torch.cat(parts, -1).to(x.dtype)


@faulty("var", "factor")
def var_without_correction(x):
    return x.var(-1, correction=0)


@faulty("var", "unstable")
def var_in_one_pass(x):
    return ((x * x).mean(-1) - x.mean(-1) ** 2) * (x.shape[-1] / (x.shape[-1] - 1))


@faulty("matmul", "accumulator")
def matmul_in_a_narrow_accumulator(a, b):
    return narrow_sum(products(a.float(), b.float()), a.dtype, 16).to(a.dtype)


@faulty("matmul", "short-mantissa")
def matmul_of_short_operands(a, b):
    return (shortened(a, a.dtype) @ shortened(b, a.dtype)).to(a.dtype)


@faulty("matmul", "rounding-bias", HALVES)
def matmul_truncating(a, b):
    return truncated(a.float() @ b.float(), a.dtype)


@faulty("matmul", "tail")
@wide
def matmul_without_the_last_columns(a, b):
    out = a @ b
    out[:, b.shape[1] // 16 * 16 :] = 0
    return out


@faulty("matmul", "transposed")
@wide
def matmul_written_by_columns(a, b):
    return (a @ b).T.reshape(len(a), -1)


@faulty("matmul", "one-slice")
@wide
def matmul_with_a_stale_small_row(a, b):
    out = a @ b
    out[0] = out[1]
    return out


@faulty("addmm", "formula")
@wide
def addmm_ignoring_beta(c, a, b):
    return c + 1.3 * (a @ b)


@faulty("addmm", "factor")
@wide
def addmm_two_percent_high(c, a, b):
    return (0.5 * c + 1.3 * (a @ b)) * 1.02


@faulty("conv2d", "formula")
@wide
def conv2d_with_replicated_padding(x, w, b):
    return F.conv2d(F.pad(x, (1, 1, 1, 1), mode="replicate"), w, b)


@faulty("conv2d", "one-slice")
@wide
def conv2d_without_one_bias(x, w, b):
    return F.conv2d(x, w, b * (torch.arange(len(b)) != b.abs().argmax()), padding=1)


@faulty("conv2d", "short-mantissa")
def conv2d_of_short_operands(x, w, b):
    return F.conv2d(shortened(x, x.dtype), shortened(w, x.dtype), b.float(), padding=1).to(x.dtype)


@faulty("softmax", "non-finite")
@wide
def softmax_without_the_maximum(x):
    return x.exp() / x.exp().sum(-1, keepdim=True)


@faulty("softmax", "flushed")
def softmax_flushing_small_weights(x):
    return flushed(x.softmax(-1), 6e-5)


@faulty("softmax", "accumulator")
def softmax_in_a_narrow_accumulator(x):
    weights = (x.float() - x.amax(-1, keepdim=True)).exp()
    return (weights / narrow_sum(weights, x.dtype, 1)[:, None]).to(x.dtype)


@faulty("softmax", "formula")
def softmax_counting_the_padding(x):
    return F.pad(x, (0, -x.shape[-1] % 16)).softmax(-1)[:, : x.shape[-1]]


@faulty("log_softmax", "non-finite")
@wide
def log_softmax_as_log_of_softmax(x):
    return x.softmax(-1).log()


@faulty("softmax_grad", "formula")
def softmax_grad_of_the_diagonal(upstream, output):
    return upstream * output * (1 - output)


@faulty("cross_entropy", "formula")
def cross_entropy_smoothed(x, target):
    return F.cross_entropy(x, target, reduction="none", label_smoothing=0.1)


@faulty("layer_norm", "unstable")
def layer_norm_in_one_pass(x, w, b):
    mean = x.mean(-1, keepdim=True)
    return (x - mean) * ((x * x).mean(-1, keepdim=True) - mean * mean + EPS).rsqrt() * w + b


@faulty("layer_norm", "formula")
def layer_norm_with_another_epsilon(x, w, b):
    return F.layer_norm(x, w.shape, w, b, 1e-6)


@faulty("layer_norm", "unwritten")
def layer_norm_leaving_the_last_row(x, w, b):
    out = F.layer_norm(x, w.shape, w, b, EPS)
    out[-1] = dirty(out[-1])
    return out


@faulty("rms_norm", "accumulator")
def rms_norm_in_a_narrow_accumulator(x, w):
    scale = (narrow_sum(x.float().square(), x.dtype, 1)[:, None] / x.shape[-1] + EPS).rsqrt()
    return (x * scale * w).to(x.dtype)


@faulty("rms_norm", "formula")
@wide
def rms_norm_with_epsilon_outside(x, w):
    return x / (x.square().mean(-1, keepdim=True).sqrt() + EPS) * w


@faulty("rms_norm", "rounding-bias", HALVES)
def rms_norm_truncating(x, w):
    return truncated(subjects.rms_norm(x.float(), w.float()), x.dtype)


@faulty("rotary", "one-slice")
def rotary_skipping_a_head(x, cos, sin):
    out = subjects.rotary(x, cos, sin)
    out[:, :, 1] = x[:, :, 1]
    return out


@faulty("rotary", "short-mantissa")
def rotary_with_short_tables(x, cos, sin):
    return subjects.rotary(x.float(), shortened(cos, x.dtype), shortened(sin, x.dtype)).to(x.dtype)


@faulty("attention", "formula")
def attention_without_the_last_keys(q, k, v):
    whole = k.shape[-2] // 16 * 16
    return F.scaled_dot_product_attention(q, k[..., :whole, :], v[..., :whole, :])


@faulty("attention", "non-finite")
@wide
def attention_without_the_maximum(q, k, v):
    weights = (q @ k.mT * q.shape[-1] ** -0.5).exp()
    return weights @ v / weights.sum(-1, keepdim=True)


@faulty("embedding_grad", "accumulator", HALVES)
def embedding_grad_in_its_own_dtype(upstream, indices):
    return subjects.embedding_grad(upstream, indices)


@faulty("topk", "index")
def topk_repeating_a_tied_index(x):
    values = x.topk(5).values
    return values, (x[:, None, :] == values[..., None]).int().argmax(-1)


@faulty("quantise", "rounding-bias")
def quantise_truncating(x, scale):
    return (x.float() / scale.float()).clamp(-128, 127).to(torch.int8)


@faulty("dropout", "random")
def dropout_at_another_rate(x):
    return torch.where(torch.rand(x.shape) >= 0.25, x.float() / 0.7, 0).to(x.dtype)


@faulty("dropout", "random")
def dropout_with_one_mask_for_all_rows(x):
    return torch.where(torch.rand(x.shape[1]) >= 0.3, x.float() / 0.7, 0).to(x.dtype)
