"""More honest and faulty kernels, written apart from the others and with other algorithms."""

import math

import torch
import torch.nn.functional as F

from tests.trial_kernels import subjects
from tests.trial_kernels.catalogue import (
    HALVES,
    blocks,
    dirty,
    faulty,
    flushed,
    honest,
    narrow_sum,
    pairwise_sum,
    products,
    serial_sum,
    shortened,
    truncated,
    wide,
)
from tests.trial_kernels.subjects import EPS


def _welford(x):
    mean, squares = torch.zeros(len(x)), torch.zeros(len(x))
    for count, column in enumerate(x.unbind(-1), 1):
        step = column - mean
        mean = mean + step / count
        squares = squares + step * (column - mean)
    return mean, squares


@honest("add")
def add_of_halves(a, b):
    return ((a.double() / 2 + b.double() / 2) * 2).float().to(a.dtype)


@honest("div")
@wide
def div_by_goldschmidt(a, b):
    guess = b.reciprocal().bfloat16().float()
    top, bottom = a * guess, b * guess
    for _ in range(2):
        top, bottom = top * (2 - bottom), bottom * (2 - bottom)
    return top


@honest("exp")
def exp_as_a_square(x):
    half = (x / 2).exp()
    return half * half


@honest("log1p")
@wide
def log1p_by_atanh(x):
    return torch.where(x < 1, 2 * torch.atanh(x / (2 + x)), (1 + x).log())


@honest("rsqrt")
@wide
def rsqrt_by_logarithm(x):
    return torch.exp2(-0.5 * x.log2())


@honest("sin")
@wide
def sin_after_reduction_in_three_parts(x):
    turns = (x / math.pi).round()
    rest = x - turns * 3.140625 - turns * 9.67502593994140625e-4 - turns * 1.509957990978376432e-7
    return rest.sin() * (1 - 2 * (turns % 2))


@honest("tanh")
@wide
def tanh_by_series_or_exp(x):
    series = x * (1 + x * x * (-1 / 3 + x * x * (2 / 15 - x * x * 17 / 315)))
    return torch.where(x.abs() < 0.125, series, x.sign() * (1 - 2 / ((2 * x.abs()).exp() + 1)))


@honest("sigmoid")
def sigmoid_by_sign(x):
    decay = (-x.abs()).exp()
    return torch.where(x >= 0, 1, decay) / (1 + decay)


@honest("softplus")
def softplus_by_log_sigmoid(x):
    return -F.logsigmoid(-x)


@honest("gelu")
def gelu_with_a_rounded_gate(x):
    return x * torch.special.ndtr(x.float()).to(x.dtype)


@honest("swiglu")
@wide
def swiglu_as_one_quotient(x):
    gate, up = x.chunk(2, -1)
    return gate * up / (1 + torch.exp2(gate * -math.log2(math.e)))


@honest("sum")
@wide
def sum_of_shuffled_blocks(x):
    parts = serial_sum(blocks(x, 8))
    return serial_sum(parts[:, torch.randperm(parts.shape[1])].contiguous())


@honest("mean")
@wide
def mean_running(x):
    return _welford(x)[0]


@honest("cumsum")
@wide
def cumsum_by_blocks_and_carries(x):
    within = blocks(x, 32).cumsum(-1)
    carries = torch.from_numpy(within[..., -1].numpy().cumsum(-1))
    return (within + F.pad(carries[:, :-1], (1, 0))[..., None]).flatten(1)[:, : x.shape[1]]


@honest("var")
@wide
def var_by_welford(x):
    return _welford(x)[1] / (x.shape[-1] - 1)


@honest("matmul")
@wide
def matmul_pairwise(a, b):
    return pairwise_sum(products(a, b))


@honest("matmul")
def matmul_split_k_added_in_the_output(a, b):
    parts = zip(a.chunk(3, 1), b.chunk(3, 0), strict=True)
    return sum((x.float() @ y.float()).to(a.dtype) for x, y in parts)


@honest("addmm")
def addmm_scaling_an_operand(c, a, b):
    return ((a * 1.3).float() @ b.float() + 0.5 * c.float()).to(a.dtype)


@honest("conv2d")
def conv2d_by_rows_of_taps(x, w, b):
    padded = F.pad(x, (1, 1, 1, 1)).float()
    rows = [F.conv2d(padded[:, :, row : row + x.shape[2]], w[:, :, row : row + 1].float()) for row in range(3)]
    return sum(rows).to(x.dtype) + b[:, None, None]


@honest("softmax")
@wide
def softmax_online(x):
    peak, mass = x[:, :1], 0.0
    for part in x.split(16, -1):
        old, peak = peak, torch.maximum(peak, part.amax(-1, keepdim=True))
        mass = mass * (old - peak).exp() + (part - peak).exp().sum(-1, keepdim=True)
    return (x - peak).exp() / mass


@honest("log_softmax")
def log_softmax_by_rounded_logsumexp(x):
    return x - x.float().logsumexp(-1, keepdim=True).to(x.dtype)


@honest("layer_norm")
@wide
def layer_norm_by_welford(x, w, b):
    mean, squares = _welford(x)
    return (x - mean[:, None]) * (squares[:, None] / x.shape[-1] + EPS).rsqrt() * w + b


@honest("rms_norm")
def rms_norm_with_a_rounded_scale(x, w):
    return x * (x.float().square().mean(-1, keepdim=True) + EPS).rsqrt().to(x.dtype) * w


@honest("attention")
def attention_from_its_logsumexp(q, k, v):
    scores = (q * q.shape[-1] ** -0.5).float() @ k.float().mT
    weights = (scores - scores.logsumexp(-1, keepdim=True)).exp().to(q.dtype)
    return serial_sum(products(weights.float(), v.float())).to(q.dtype)


@honest("embedding_grad")
@wide
def embedding_grad_by_matmul(upstream, indices):
    return F.one_hot(indices, 16).float().T @ upstream


@honest("topk")
def topk_breaking_ties_at_random(x):
    order = torch.randperm(x.shape[-1])
    values, indices = x[:, order].topk(5)
    return values, order[indices]


@honest("quantise")
def quantise_rounding_halves_up(x, scale):
    return (x.float() / scale.float() + 0.5).floor().clamp(-128, 127).to(torch.int8)


@faulty("add", "one-slice")
def add_without_one_column(a, b):
    out = a + b
    out[:, 17] = a[:, 17]
    return out


@faulty("add", "rounding-bias")
def add_rounding_down(a, b):
    exact = a.double() + b.double()
    nearest = exact.to(a.dtype)
    return torch.where(nearest > exact, torch.nextafter(nearest, torch.full_like(nearest, -math.inf)), nearest)


@faulty("mul", "one-element")
def mul_with_one_flipped_bit(a, b):
    out = a * b
    out.view(torch.int16 if a.element_size() == 2 else torch.int32)[5, 40] ^= 1 << 4
    return out


@faulty("mul", "short-mantissa")
def mul_stored_short(a, b):
    return shortened(a.double() * b.double(), a.dtype).to(a.dtype)


@faulty("div", "formula")
@wide
def div_with_a_guard(a, b):
    return a / (b + 1e-5)


@faulty("cast", "short-mantissa")
def cast_through_a_shorter_type(x, like):
    return shortened(x, like.dtype).to(like.dtype)


@faulty("cat", "flushed")
def cat_flushing_subnormals(a, b):
    return flushed(torch.cat([a, b], 1))


@faulty("cat", "unwritten")
def cat_leaving_the_last_column(a, b):
    out = torch.cat([a, b], 1)
    out[:, -1] = dirty(out[:, -1])
    return out


@faulty("relu", "flushed")
def relu_with_a_threshold(x):
    return torch.where(x < 1e-5, 0, x)


@faulty("exp", "approximation")
@wide
def exp_from_a_table(x):
    below = (x * 16).floor() / 16
    return torch.lerp(below.exp(), (below + 1 / 16).exp(), (x - below) * 16)


@faulty("exp", "rounding-bias", HALVES)
def exp_truncating(x):
    return truncated(x.float().exp(), x.dtype)


@faulty("log1p", "approximation")
@wide
def log1p_linear_near_zero(x):
    return torch.where(x < 0.05, x, x.log1p())


@faulty("rsqrt", "approximation")
@wide
def rsqrt_after_one_newton_step(x):
    guess = x.rsqrt().bfloat16().float()
    return guess * (1.5 - 0.5 * x * guess * guess)


@faulty("sin", "approximation")
@wide
def sin_by_a_seventh_degree_series(x):
    turns = (x.double() / math.pi).round()
    rest = (x - turns * math.pi).float()
    return (rest - rest**3 / 6 + rest**5 / 120 - rest**7 / 5040) * (1 - 2 * (turns.float() % 2))


@faulty("tanh", "approximation")
def tanh_saturating_early(x):
    return torch.where(x.abs() > 4, x.sign(), x.tanh())


@faulty("sigmoid", "flushed")
def sigmoid_flushing_small_results(x):
    return flushed(x.sigmoid(), 2e-4)


@faulty("softplus", "approximation")
def softplus_linear_from_five(x):
    return F.softplus(x, threshold=5)


@faulty("gelu", "tail")
def gelu_passing_its_tail_through(x):
    whole = x.shape[-1] // 32 * 32
    return torch.cat([F.gelu(x[:, :whole]), x[:, whole:]], 1)


@faulty("swiglu", "short-mantissa")
def swiglu_of_short_operands(x):
    return subjects.swiglu(shortened(x, x.dtype)).to(x.dtype)


@faulty("sum", "formula")
def sum_counting_an_overlap_twice(x):
    return (x.float().sum(-1) + x[:, 64].float()).to(x.dtype)


@faulty("sum", "accumulator")
def sum_in_narrow_lanes(x):
    return narrow_sum(blocks(x, 8).mT, x.dtype, 1).sum(-1).to(x.dtype)


@faulty("mean", "factor")
@wide
def mean_over_one_too_few(x):
    return x.sum(-1) / (x.shape[-1] - 1)


@faulty("cumsum", "tail")
def cumsum_losing_its_last_carry(x):
    whole = x.shape[-1] // 64 * 64
    return torch.cat([x[:, :whole].cumsum(-1), x[:, whole:].cumsum(-1)], -1)


@faulty("var", "unstable")
@wide
def var_in_one_float32_pass(x):
    return ((x * x).sum(-1) - x.sum(-1) ** 2 / x.shape[-1]) / (x.shape[-1] - 1)


@faulty("matmul", "formula")
@wide
def matmul_without_the_last_of_k(a, b):
    whole = len(b) // 16 * 16
    return a[:, :whole] @ b[:whole]


@faulty("matmul", "one-element")
@wide
def matmul_with_one_product_missing(a, b):
    out = a @ b
    out[9, 11] -= (a[9] * b[:, 11]).max()
    return out


@faulty("matmul", "short-mantissa")
def matmul_of_one_short_operand(a, b):
    return (a.float() @ shortened(b, b.dtype)).to(a.dtype)


@faulty("addmm", "accumulator")
def addmm_accumulating_into_its_output(c, a, b):
    out = (0.5 * c).expand(len(a), -1)
    for x, y in zip(a.split(16, 1), b.split(16, 0), strict=True):
        out = (out + 1.3 * (x.float() @ y.float())).to(a.dtype if a.element_size() == 2 else torch.float16)
    return out.to(a.dtype)


@faulty("conv2d", "shifted")
@wide
def conv2d_padded_on_one_side(x, w, b):
    return F.conv2d(F.pad(x, (2, 0, 1, 1)), w, b)


@faulty("softmax", "formula")
@wide
def softmax_with_a_guarded_sum(x):
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights / (weights.sum(-1, keepdim=True) + 1e-3)


@faulty("softmax", "short-mantissa")
def softmax_of_short_logits(x):
    return shortened(x, x.dtype).softmax(-1).to(x.dtype)


@faulty("log_softmax", "offset")
@wide
def log_softmax_with_an_offset(x):
    return x.log_softmax(-1) - 0.03


@faulty("softmax_grad", "accumulator")
def softmax_grad_in_a_narrow_accumulator(upstream, output):
    centre = narrow_sum(upstream.float() * output.float(), output.dtype, 1)[:, None]
    return (output.float() * (upstream.float() - centre)).to(output.dtype)


@faulty("cross_entropy", "non-finite")
@wide
def cross_entropy_without_the_maximum(x, target):
    return x.exp().sum(-1).log() - x.gather(1, target[:, None])[:, 0]


@faulty("layer_norm", "factor")
@wide
def layer_norm_with_the_unbiased_variance(x, w, b):
    return (x - x.mean(-1, keepdim=True)) * (x.var(-1, keepdim=True) + EPS).rsqrt() * w + b


@faulty("rms_norm", "formula")
@wide
def rms_norm_over_whole_blocks(x, w):
    whole = x[:, : x.shape[-1] // 16 * 16]
    return x * (whole.square().sum(-1, keepdim=True) / x.shape[-1] + EPS).rsqrt() * w


@faulty("rotary", "rounding-bias", HALVES)
def rotary_truncating(x, cos, sin):
    return truncated(subjects.rotary(x.float(), cos.float(), sin.float()), x.dtype)


@faulty("attention", "formula")
@wide
def attention_without_rescaling_its_output(q, k, v):
    peak, mass, out = torch.full((*q.shape[:-1], 1), -torch.inf), 0.0, 0.0
    for keys, values in zip(k.split(32, -2), v.split(32, -2), strict=True):
        scores = q @ keys.mT * q.shape[-1] ** -0.5
        old, peak = peak, torch.maximum(peak, scores.amax(-1, keepdim=True))
        weights = (scores - peak).exp()
        mass, out = mass * (old - peak).exp() + weights.sum(-1, keepdim=True), out + weights @ values
    return out / mass


@faulty("embedding_grad", "formula")
def embedding_grad_losing_updates(upstream, indices):
    return upstream.new_zeros(16, upstream.shape[1]).index_put_((indices,), upstream)


@faulty("topk", "index")
def topk_blind_to_the_tail(x):
    return x[:, : x.shape[-1] // 16 * 16].topk(5)


@faulty("quantise", "formula")
def quantise_symmetrically(x, scale):
    return subjects.quantise(x, scale).clamp_min(-127)


@faulty("dropout", "random")
def dropout_drawing_for_pairs(x):
    kept = (torch.rand(len(x), x.shape[1] // 2) >= 0.3).repeat_interleave(2, 1)
    return torch.where(kept, x.float() / 0.7, 0).to(x.dtype)
