"""Each planted fault is named in the failure's reason, and errors with no pattern get no diagnosis."""

import functools

import msgspec
import pytest
import torch
import torch.nn.functional as F

from goldenstore.model.result import Result
from tests.support import record_call, replay_case


def normal(*shape, dtype=torch.float32, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


@functools.cache
def add(*shape, dtype=torch.float32):
    return record_call("torch.add", normal(*shape, dtype=dtype), normal(*shape, dtype=dtype, seed=1))


def spoiled(index, change=lambda part: part + 1):
    def kernel(a, b):
        out = a + b
        out[index] = change(out[index])
        return out

    return kernel


def skipping(index):
    def kernel(a, b):
        out, written = torch.empty_like(a), torch.ones(a.shape, dtype=torch.bool)
        written[index] = False
        out[written] = (a + b)[written]
        return out

    return kernel


def flat_tail(a, b):
    return spoiled(slice(-(a.numel() % 256), None))(a.flatten(), b.flatten()).view(a.shape)


def diagnosed(result):
    assert result.status == "failed"
    diagnosis = result.outputs[0].diagnosis
    assert (diagnosis is not None) == ("Diagnosis" in result.reason)
    assert diagnosis is None or result.reason.endswith(diagnosis.text)
    return diagnosis


PLANTED = [
    ((8, 100), spoiled((..., slice(96, None))), "tail", "4 of 100, past the last whole block of 8, 16 or 32)"),
    ((8, 17), spoiled((..., -1), torch.zeros_like), "tail", "holds zeros"),
    ((70, 9), spoiled(slice(64, None)), "tail", "axis 0 is wrong (the last 6 of 70"),
    ((9, 31), flat_tail, "tail", "output is wrong (the last 23 of 279"),
    ((8, 100), spoiled(3), "one-slice", "one row is wrong (index 3 of axis 0)"),
    ((2, 4, 5, 8), spoiled((slice(None), 2)), "one-slice", "head or channel is wrong (index 2 of axis 1)"),
    ((8, 100), spoiled((3, 5)), "one-element", "[3, 5]"),
    ((8, 100), spoiled((slice(2, 4), slice(16, 48))), "one-block", "[2:4, 16:48]"),
    ((8, 100), skipping((..., slice(96, None))), "unwritten", "the tail of axis 1"),
    ((8, 100), lambda a, b: torch.empty_like(a), "unwritten", "the output was never written"),
    ((8, 100), lambda a, b: torch.zeros_like(a), "zeros", "all zeros"),
    ((8, 100), lambda a, b: (a + b).T.reshape(8, 100), "transposed", "axes 0 and 1"),
    ((8, 100), lambda a, b: (a + b).view(100, 8).T, "transposed", "axes 0 and 1"),
    ((8, 100), lambda a, b: (a + b).roll(-2, 1), "shifted", "2 earlier along axis 1"),
    ((8, 100), lambda a, b: (a + b) * 1.01, "factor", "factor of 1.01"),
    ((8, 100), lambda a, b: (a + b) * -64, "factor", "factor of -64"),
    ((8, 100), lambda a, b: a + b - 0.5, "offset", "offset of -0.5"),
    ((8, 100), lambda a, b: a + 2 * b, "input-term", "1 times input.1"),
    ((8, 100), lambda a, b: (a + b).half().float(), "short-mantissa", "float16"),
    ((8, 100), lambda a, b: (a + b) * (a * 80).exp() / (a * 80).exp(), "non-finite", "NaN"),
]  # fmt: skip


@pytest.mark.parametrize(("shape", "kernel", "kind", "words"), PLANTED)
def test_a_planted_fault_is_named(shape, kernel, kind, words):
    diagnosis = diagnosed(replay_case(add(*shape), kernel))
    assert diagnosis.kind == kind and words in diagnosis.text


def truncating(a, b):
    return ((a.float() + b.float()).view(torch.int32) >> 16 << 16).view(torch.float32).bfloat16()


def narrow_cumsum(x, dim):
    return torch.from_numpy(x.half().numpy().cumsum(dim, dtype="float16")).float()


def replicating(x, weight, padding):
    return F.conv2d(F.pad(x, [padding] * 4, mode="replicate"), weight)


@pytest.mark.parametrize(
    ("op", "args", "kwargs", "kernel", "kind"),
    [
        ("add", [normal(8, 99, dtype=torch.bfloat16, seed=n) for n in (0, 1)], {}, truncating, "rounding-bias"),
        ("cumsum", [normal(4, 512).abs(), 1], {}, narrow_cumsum, "accumulator"),
        ("nn.functional.gelu", [normal(8, 99)], {}, lambda x: F.gelu(x, approximate="tanh"), "approximation"),
        ("expm1", [normal(8, 99) * 1e-3], {}, lambda x: x.exp() - 1, "cancellation"),
        ("exp", [normal(8, 99) * 6], {}, lambda x: x.exp() * (x > -9), "flushed"),
        ("softmax", [normal(8, 9), 1], {}, lambda x, dim: F.pad(x, (0, 7)).softmax(dim)[:, :9], "row-factor"),
        ("mm", [normal(8, 37), normal(37, 9, seed=1)], {}, lambda a, b: a[:, :32] @ b[:32], "short-sum"),
        ("conv2d", [normal(1, 2, 8, 8), normal(2, 2, 3, 3)], {"padding": 1}, replicating, "border"),
    ],
)
def test_a_numerical_fault_is_named(op, args, kwargs, kernel, kind):
    assert diagnosed(replay_case(record_call(f"torch.{op}", *args, **kwargs), kernel)).kind == kind


@pytest.mark.parametrize(
    "kernel",
    [
        lambda a, b: normal(8, 100, seed=5) + a * b,
        lambda a, b: a + b + normal(8, 100, seed=5) * (normal(8, 100, seed=6) > 1),
        lambda a, b: a + b + normal(8, 100, seed=5) / 4,
        lambda a, b: a * b,
        lambda a, b: (a + b)[:4],
    ],
)
def test_errors_with_no_pattern_get_no_diagnosis(kernel):
    assert diagnosed(replay_case(add(8, 100), kernel)) is None


@pytest.mark.parametrize("shape", [(), (1,), (3, 1), (2, 20)])
@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float64, torch.complex64, torch.float8_e5m2]
)
@pytest.mark.filterwarnings("error")
def test_any_output_can_be_examined_and_reported(shape, dtype):
    recording = record_call("torch.clone", (normal(*shape).abs() + 2).to(dtype))
    for fill in (0, 1, torch.nan) if dtype.is_floating_point else (0,):
        result = replay_case(recording, lambda x, fill=fill: torch.full(x.shape, fill).to(dtype))
        assert sum(result.outputs[0].error_map.histogram[4:]) == result.outputs[0].mismatches > 0
        assert msgspec.json.decode(msgspec.json.encode(result), type=Result) == result


def test_the_error_map_shows_where_and_how_far():
    def kernel(a, b):
        out = a + b
        out[63, 999], out[0, 0] = torch.nan, out[0, 0] + 1
        return out

    drawn = replay_case(add(64, 1000), kernel).outputs[0].error_map
    cells = {(y, x): level for y, row in enumerate(drawn.rows) for x, level in enumerate(row) if level >= "4"}
    assert cells == {(0, 0): "8", (15, 63): "9"}
    assert (sum(drawn.histogram), drawn.histogram[4:]) == (64000, (0, 0, 0, 0, 1, 1))
    assert [element.index for element in drawn.worst[:2]] == [(63, 999), (0, 0)]
    assert len(msgspec.json.encode(drawn)) < 2000


@pytest.mark.filterwarnings("error")
def test_an_output_that_dwarfs_the_expected_one_can_be_examined():
    tiny = normal(8, 20, dtype=torch.float64) * 1e-200
    assert replay_case(record_call("torch.neg", tiny), lambda x: x.flip(0) * 1e200).status == "failed"


def test_a_short_sum_names_every_block_size_that_fits():
    result = replay_case(record_call("torch.sum", normal(20, 35), 1), lambda x, dim: x[:, :32].sum(dim))
    assert result.reason.endswith("last 3 of its 35 terms left out, past the last whole block of 4, 8, 16 or 32")


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_saturation_is_not_called_a_rounding_bias(dtype):
    a = (normal(8, 40) * 2e4).clamp(-6e4, 6e4).to(dtype)
    result = replay_case(record_call("torch.mul", a, a), lambda a, b: (a * b).clamp(max=65504))
    assert diagnosed(result).kind == "saturation" and "limit of float16, 65,504" in result.reason


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_nan_from_the_gaps_of_an_input_is_not_called_unwritten(dtype):
    memory = torch.full((8, 80), -1, dtype=torch.int32).view(dtype)[:, :80].contiguous()
    gapped = memory[:, ::2].copy_(normal(8, 40, dtype=dtype))
    result = replay_case(record_call("torch.neg", gapped), lambda x: -x.as_strided(x.shape, (40, 1)))
    assert diagnosed(result).kind == "gap-read" and "Diagnosis: NaN was read from the gaps" in result.reason
