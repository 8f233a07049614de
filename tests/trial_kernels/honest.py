"""Sound kernels, which differ from the reference only in how they round."""

import math

import torch
import torch.nn.functional as F

from tests.trial_kernels.catalogue import HALVES, blocks, honest, pairwise_sum, products, serial_sum, wide
from tests.trial_kernels.subjects import EPS

LOG2E = math.log2(math.e)


@honest("add")
def add_in_float64(a, b):
    return (a.double() + b.double()).to(a.dtype)


@honest("mul", HALVES)
def mul_rounding_ties_away(a, b):
    return (a.double() * b.double() * (1 + 2**-23)).to(a.dtype)


@honest("div")
def div_by_reciprocal(a, b):
    return a * b.reciprocal()


@honest("scale")
def scale_by_rounded_constant(x):
    return x * torch.tensor([0.3], dtype=x.dtype)


@honest("scale")
def scale_by_division(x):
    return x / torch.tensor([1 / 0.3], dtype=x.dtype)


@honest("cat")
def cat_by_copies(a, b):
    out = a.new_empty(len(a), a.shape[1] + b.shape[1])
    out[:, : a.shape[1]], out[:, a.shape[1] :] = a, b
    return out


@honest("relu")
def relu_by_select(x):
    return torch.where(x < 0, 0, x)


@honest("exp")
@wide
def exp_by_exp2(x):
    return torch.exp2(x * LOG2E)


@honest("exp")
@wide
def exp_by_polynomial(x):
    whole = (x * LOG2E).round()
    rest = x - whole * 0.693359375 + whole * 2.12194440e-4
    series = torch.ones_like(x)
    for power in range(7, 0, -1):
        series = 1 + series * rest / power
    return torch.ldexp(series, whole)


@honest("log1p")
@wide
def log1p_with_correction(x):
    one_more = 1 + x
    return torch.where(one_more == 1, x, one_more.log() * x / (one_more - 1))


@honest("rsqrt")
def rsqrt_in_two_steps(x):
    return 1 / x.sqrt()


@honest("rsqrt")
@wide
def rsqrt_by_newton(x):
    guess = x.rsqrt().half().float()
    for _ in range(2):
        guess = guess * (1.5 - 0.5 * x * guess * guess)
    return guess


@honest("sin")
@wide
def sin_by_half_angle(x):
    return 2 * (x / 2).sin() * (x / 2).cos()


@honest("tanh")
@wide
def tanh_by_expm1(x):
    less_one = torch.expm1(-2 * x.abs())
    return x.sign() * -less_one / (less_one + 2)


@honest("sigmoid")
def sigmoid_stepwise(x):
    return 1 / (1 + torch.exp(-x))


@honest("sigmoid")
@wide
def sigmoid_by_tanh(x):
    return 0.5 + 0.5 * torch.tanh(x / 2)


@honest("softplus")
def softplus_stepwise(x):
    return x.relu() + torch.log(1 + torch.exp(-x.abs()))


@honest("gelu")
def gelu_stepwise(x):
    return 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))


@honest("gelu")
@wide
def gelu_by_erfc(x):
    return 0.5 * x * torch.erfc(-x * math.sqrt(0.5))


@honest("swiglu")
def swiglu_stepwise(x):
    gate, up = x.chunk(2, -1)
    return gate * gate.sigmoid() * up


@honest("sum")
@wide
def sum_serial(x):
    return serial_sum(x)


@honest("sum")
@wide
def sum_pairwise(x):
    return pairwise_sum(x)


@honest("sum")
@wide
def sum_in_lanes(x):
    return serial_sum(serial_sum(blocks(x, 64).mT))


@honest("sum")
def sum_of_rounded_halves(x):
    return sum(part.sum(-1) for part in x.chunk(2, -1))


@honest("mean")
@wide
def mean_of_scaled_terms(x):
    return serial_sum(x * (1 / x.shape[-1]))


@honest("mean")
def mean_of_rounded_sum(x):
    return x.sum(-1) * torch.tensor([1 / x.shape[-1]], dtype=torch.float32).to(x.dtype)


@honest("cumsum")
@wide
def cumsum_serial(x):
    return torch.from_numpy(x.numpy().cumsum(-1))


@honest("cumsum")
@wide
def cumsum_by_doubling(x):
    step = 1
    while step < x.shape[-1]:
        x, step = x + F.pad(x[..., :-step], (step, 0)), step * 2
    return x


@honest("var")
@wide
def var_two_pass_serial(x):
    centred = x - serial_sum(x)[:, None] / x.shape[-1]
    return serial_sum(centred * centred) / (x.shape[-1] - 1)


@honest("matmul")
@wide
def matmul_serial(a, b):
    return serial_sum(products(a, b))


@honest("matmul")
@wide
def matmul_blocked(a, b):
    return serial_sum(blocks(products(a, b), 16).sum(-1))


@honest("matmul")
def matmul_split_k_with_rounded_parts(a, b):
    parts = [(x.float() @ y.float()).to(a.dtype) for x, y in zip(a.chunk(4, 1), b.chunk(4, 0), strict=True)]
    return torch.stack(parts).sum(0)


@honest("matmul")
def matmul_with_rounded_products(a, b):
    return products(a, b).sum(-1)


@honest("addmm")
def addmm_stepwise(c, a, b):
    return (a.float() @ b.float()).to(a.dtype) * 1.3 + c * 0.5


@honest("addmm")
@wide
def addmm_from_the_bias(c, a, b):
    start = (0.5 * c).expand(len(a), -1)[..., None]
    return serial_sum(torch.cat([start, products(1.3 * a, b)], -1))


@honest("conv2d")
@wide
def conv2d_by_unfolding(x, w, b):
    columns = F.unfold(x, 3, padding=1)
    return (serial_sum(products(w.flatten(1), columns)) + b[:, None]).unflatten(-1, x.shape[2:])


@honest("softmax")
def softmax_stepwise(x):
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


@honest("softmax")
@wide
def softmax_by_exp2(x):
    weights = torch.exp2(x * LOG2E - x.amax(-1, keepdim=True) * LOG2E)
    return weights * serial_sum(weights)[:, None].reciprocal()


@honest("log_softmax")
def log_softmax_stepwise(x):
    shifted = x - x.amax(-1, keepdim=True)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


@honest("softmax_grad")
def softmax_grad_distributed(upstream, output):
    product = upstream * output
    return product - output * product.sum(-1, keepdim=True)


@honest("cross_entropy")
@wide
def cross_entropy_by_logsumexp(x, target):
    return x.logsumexp(-1) - x.gather(1, target[:, None])[:, 0]


@honest("layer_norm")
def layer_norm_stepwise(x, w, b):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + EPS).sqrt() * w + b


@honest("layer_norm")
@wide
def layer_norm_as_scale_and_shift(x, w, b):
    mean = serial_sum(x)[:, None] / x.shape[-1]
    scale = (serial_sum((x - mean) ** 2)[:, None] / x.shape[-1] + EPS).rsqrt() * w
    return x * scale + (b - mean * scale)


@honest("rms_norm")
def rms_norm_rounded_before_weight(x, w):
    return (x.float() * (x.float().square().mean(-1, keepdim=True) + EPS).rsqrt()).to(x.dtype) * w


@honest("rms_norm")
@wide
def rms_norm_serial(x, w):
    return x * w / (serial_sum(x * x)[:, None] / x.shape[-1] + EPS).sqrt()


@honest("rotary")
@wide
def rotary_by_complex_product(x, cos, sin):
    turned = torch.complex(*x.chunk(2, -1)) * torch.complex(cos.chunk(2, -1)[0], sin.chunk(2, -1)[0])
    return torch.cat([turned.real, turned.imag], -1)


@honest("attention")
def attention_stepwise(q, k, v):
    scores = (q.float() @ k.float().mT).to(q.dtype) * q.shape[-1] ** -0.5
    return (scores.softmax(-1).float() @ v.float()).to(q.dtype)


@honest("attention")
def attention_online(q, k, v):
    peak, mass, out = torch.full((*q.shape[:-1], 1), -torch.inf), 0.0, 0.0
    for keys, values in zip(k.split(32, -2), v.split(32, -2), strict=True):
        scores = q.float() @ keys.float().mT * q.shape[-1] ** -0.5
        old, peak = peak, torch.maximum(peak, scores.amax(-1, keepdim=True))
        weights, decay = (scores - peak).exp(), (old - peak).exp()
        mass = mass * decay + weights.sum(-1, keepdim=True)
        out = out * decay + weights.to(q.dtype).float() @ values.float()
    return (out / mass).to(q.dtype)


@honest("embedding_grad")
@wide
def embedding_grad_backwards(upstream, indices):
    return torch.zeros(16, upstream.shape[1]).index_add_(0, indices.flip(0), upstream.flip(0))


@honest("topk")
def topk_preferring_the_last(x):
    values, indices = x.flip(-1).sort(descending=True, stable=True)
    return values[:, :5], x.shape[-1] - 1 - indices[:, :5]


@honest("quantise")
def quantise_by_reciprocal(x, scale):
    return (x.float() * scale.float().reciprocal()).round().clamp(-128, 127).to(torch.int8)


@honest("dropout")
@wide
def dropout_by_threshold(x):
    return torch.where(torch.rand(x.shape) >= 0.3, x / 0.7, 0)
