"""Each NumPy function gives on followed arrays what it gives on real ones, in the same shape and dtype."""

import math

import numpy as np
import pytest
import torch

from goldenstore.recorders.calibration.outside import functions
from goldenstore.recorders.calibration.outside.results import as_tensor_if_array
from goldenstore.recorders.calibration.precision import Observations, Precision
from goldenstore.recorders.calibration.tracing.shadows import Untraceable
from goldenstore.recorders.calibration.tracing.tracer import trace
from tests.trial_kernels.trial import Function

EXPRESSIONS = """
x + i; x * 0.3; 0.3 * x; 1 - x; 2 / x; 2 ** x; x ** 2; x // 0.3; x % 0.7; -x; abs(x); i / 3; i // 2; i % -3; i * 0.5
i << 2; ~i; i & 6; i < 300; i.astype(np.int8) < 300; (x > 0) & (y < 0); (x > 0) + (y > 0); x == y; x / np.sqrt(8)
x * np.float32(3); x + np.arange(4); x + [1, 2, 3, 4]; x.astype(np.float16) + y; x * True; np.add(x, y, dtype='f8')
x.sum(); x.sum(1, keepdims=True); np.sum(x, (0, 2)); (x > 0).sum(-1); i.astype(np.int8).sum(0); x.sum(dtype=np.float64)
x.mean(0); i.mean(); x.prod((0, 1)); x.var(-1, ddof=1); x.std(); x.cumsum(); x.cumsum(1); np.cumprod(x, -1)
x.max(); np.min(x, (0, 1), keepdims=True); (x > 0).all(0); (x > 1).any(); np.count_nonzero(i, axis=0)
x.argmax(); np.argmin(x, 1); np.sort(x); np.sort(x, None); x.argsort(0); np.argsort(i, kind='stable')
np.diff(x, axis=1)
np.add.reduce(x); np.maximum.reduce(x, axis=-1); np.add.accumulate(x, 1); np.linalg.norm(x); np.linalg.norm(x, 1, -1)
x @ y.swapaxes(1, 2); np.dot(x, y.swapaxes(1, 2)); x[0, 0].dot(y[0, 0]); np.dot(x, x[0, 0, 0]); i @ i[0, 0]
np.einsum('abc,abd->cd', x, y); np.tensordot(x, y, ([0, 2], [0, 2])); np.outer(x[0], y[0, 0])
np.where(x > 0, x, 0); np.where(i, 1.0, -1.0); np.where(x > y, i, y); np.clip(x, -0.5, None); x.clip(y, 1)
i.clip(-1, 2)
np.round(x * 3); x.round(1); i.round(); np.nan_to_num(np.log(x)); np.sign(np.log(x)); x.real; x.imag
x[1]; x[1, 2, 3]; x[..., None, 1:3]; x[::-1]; x[..., ::-2]; x[x > 0]; x[[1, 0]]; x[0, :, [1, 3]]; x[:, [0, 1], [1, 3]]
x[x.argmax() % 2]; x[:, 3:]; x.ravel()[i]; np.take(x, [2, 0], axis=1); x.take(5); np.take_along_axis(x, i % 4 - 2, 2)
x.T; x.T.reshape(4, -1); x.reshape(6, 4)[1:]; x.transpose(1, 0, 2).flatten(); x.ravel('F'); np.moveaxis(x, 0, -1)
np.expand_dims(x, 1).squeeze(); np.broadcast_to(x[0], (5, 3, 4)); np.flip(x, 1); np.split(x, 2, -1)[1]; x.diagonal()
np.concatenate([x, i], 1); np.stack((x, y), -1); np.hstack([x, np.ones((2, 1, 4))]); np.tile(x, 2); x.repeat(2, 1)
np.roll(x, 1, 2); np.triu(x, 1); np.pad(x, 1); np.pad(x, (0, 2), constant_values=-np.inf); np.pad(x, 1, 'reflect')
np.zeros_like(x); np.ones_like(x, bool); np.full_like(i, 7); np.full((2, 2), x.max()); x.copy(); x.view(np.int32)
np.array([x.min(), x.max()]); np.asarray(x, np.float64); np.array(x[0], ndmin=4); np.float16(x.max()); np.float64(x)
x + np.triu(np.ones((3, 4), np.float32), 1); x.astype('float16'); x.astype(int); x.astype(y.dtype); sum(x); max(x[0, 0])
x * x.max().item(); x * math.sqrt(abs(x.sum().item())); np.array(x[0].tolist()); x * math.floor(y.max().item())
x * isinstance(x, np.ndarray) * (x.dtype == np.float32) * len(x) * x.size; x * np.finfo(np.float16).eps
x * int(x.max())
"""
STATEMENTS = [
    "x += y",
    "import torch; x = np.asarray(torch.from_numpy(y) * 3) + np.array(torch.tensor(x), np.float64)",
    "x += np.random.default_rng(0).random(4, dtype=np.float32) + np.random.RandomState(0).rand(3, 4)",
    "x[0] = 1",
    "x[x > 0] = 0",
    "x[x > 0] = y[x > 0]",
    "x[:, 1:] = x[:, :-1]",
    "x[[1, 0], 0] *= 2",
    "x.reshape(-1)[3] = 9",
    "x.T.reshape(-1)[3] = 9",
    "first = x[0, 0, 0]; first += 1",
    "np.exp(y, out=x)",
    "np.divide(1, y, out=x, where=y > 0)",
    "x.sort()",
    "np.put_along_axis(x, y.argmax(-1)[..., None], 5, -1)",
    "np.add.at(x, [0, 0, 1], y[0])",
    "x = np.empty((2, 4), np.float16); x[0] = y[0, 0]; x[1] = y.sum((0, 1))",
    "x = np.zeros(4, np.float32); x += y[0, 0]",
]
CALLS = [
    f"np.{name}({', '.join(['abs(x) / 4', 'y'][: getattr(np, name).nin])})"
    for name in sorted(functions._UFUNCS)
    if hasattr(np, name) and name not in ("i0", "matmul") and "d->" in "".join(getattr(np, name).types)
]


def reference(code):
    def run(*inputs):
        names = dict(zip("xyi", (x.numpy() for x in inputs), strict=True), np=np, math=math, __name__="users_module")
        with np.errstate(all="ignore"):
            exec(code, names)
        return as_tensor_if_array(names["x"])

    generator = torch.Generator().manual_seed(0)
    x, y = torch.randn(2, 2, 3, 4, generator=generator)
    return Function(run, [x, y, torch.randint(-5, 6, x.shape, generator=generator, dtype=torch.int32)])


def followed(function):
    return trace(function, function.inputs(), Precision(Observations(), 2.0**-24, runs=2)).estimates[0]


@pytest.mark.parametrize(
    "code",
    [*STATEMENTS, *(f"x = {x.strip()}" for x in [*EXPRESSIONS.strip().replace("\n", ";").split(";"), *CALLS])],
)
def test_a_followed_array_behaves_as_a_real_one(code):
    function = reference(code)
    (real,), found = function(function.inputs()), followed(function)
    assert found.dtype == real.dtype
    rtol = 2e-3 if real.dtype == torch.float16 else 1e-5
    torch.testing.assert_close(found.value.double(), real.double(), rtol=rtol, atol=1e-6, equal_nan=True)


@pytest.mark.parametrize(
    "code",
    [
        "x = np.fft.fft(x).real",
        "x = x.sum(0, where=y > 0)",
        "x = np.vectorize(math.erf)(x)",
        "x = x * float(x.sum())",
        "x[::-1][0] = 1",
        "z = np.random.rand(2, 3, 4); z[:] = x * 3; x = z",
        "from numpy import asarray; x = asarray(x) * 3",
        "x = np.frombuffer(x.tobytes(), np.float32) * 3",
        "x = np.frombuffer(x, np.float32) * 3",
        "x = np.fft.fft(i).real",
        "try: x = np.fft.fft(x).real\nexcept Exception: pass",
    ],
)
def test_no_arithmetic_escapes_unnoticed(code):
    with pytest.raises(Untraceable):
        followed(reference(code))
    assert type(np) is type(math) is type(pytest)
