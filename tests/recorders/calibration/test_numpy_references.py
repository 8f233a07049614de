"""A reference in NumPy or on Python numbers is as sound and as sharp as one in torch, or else it is refused."""

import math

import numpy as np
import pytest
import torch
from numpy import asarray as hidden  # Taken by name, it gives a real array, as a C extension would get.

from goldenstore import assert_calibrated
from goldenstore.errors import UsageError
from goldenstore.execution.tensors import load
from goldenstore.recorders.calibration.outside.results import returning_tensors
from tests.trial_kernels import numpy_twins
from tests.trial_kernels.catalogue import entries, serial_sum
from tests.trial_kernels.numpy_twins import TWINS, in_numpy
from tests.trial_kernels.subjects import FLOATS, SUBJECTS, Data
from tests.trial_kernels.trial import Trial

HALF = Data(torch.float16, 0)


def trial(reference, *inputs):
    return Trial(returning_tensors(reference), *inputs)


def near_whole_numbers(dtype, *shape):
    """Whole numbers, and the values next to them."""
    data = Data(dtype, 0)
    return ((data.integers(7, *shape) - 3) * (1 + (data.integers(3, *shape) - 1) * torch.finfo(dtype).eps)).to(dtype)


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_gives_the_verdicts_of_its_torch_reference(name):
    kernels = [x for x in entries() if x.subject == name and torch.float16 in x.dtypes]
    failed = {SUBJECTS[name].reference: set(), TWINS[name]: set()}
    for case, inputs in SUBJECTS[name].cases(Data(torch.float16, 0)).items():
        for reference, names in failed.items() if case != "million" else ():
            judged = Trial(reference, *inputs)
            names.update(x.name for x in kernels if x.name not in names and judged.problems(x.kernel))
    in_torch, twin = failed.values()
    # This kernel takes log(1 + y), and loses digits that the twin's log1p keeps. F.softplus has room for either.
    assert twin - {"softplus_stepwise"} == in_torch


STEPS = {
    "comparison": (lambda x: x >= 1, lambda x: x >= 1, lambda x: x > 1),
    "floor": (np.floor, torch.floor, lambda x: x.ceil() - 1),
    "sign": (np.sign, torch.sign, lambda x: torch.where(x < 0, -1, 1).to(x.dtype)),
    "where": (lambda x: np.where(x >= 2, x, -x), lambda x: x.where(x >= 2, -x), lambda x: x.where(x > 2, -x)),
    "cast": (lambda x: x.astype(np.int32), lambda x: x.int(), lambda x: x.round().int()),
    "argmax": (lambda x: x.argmax(-1), lambda x: 39 - x.flip(-1).argmax(-1), lambda x: x.round().argmax(-1)),
    "sort": (lambda x: x.argsort(-1), lambda x: x.argsort(-1, True).flip(-1), lambda x: x.round().argsort(-1)),
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", STEPS)
def test_a_step_on_exact_inputs_is_exact(name, dtype):
    formula, right, wrong = STEPS[name]
    judged = Trial(in_numpy(formula), near_whole_numbers(dtype, 16, 40))
    assert not judged.problems(right)
    assert judged.problems(wrong)


def test_a_step_on_computed_values_gets_room_only_near_its_edge():
    x = HALF.normal(64, 64, deviation=20)
    judged = trial(lambda x: np.floor(x.numpy().astype(np.float32) / 0.7).astype(np.float16), x)
    stepwise, wide = (x * (1 / 0.7)).floor(), (x.double() / 0.7).floor().half()
    assert not torch.equal(stepwise, wide)
    assert judged.problems(lambda _: stepwise) == judged.problems(lambda _: wide) == []
    assert judged.problems(lambda _: wide * 1.002)
    assert judged.problems(lambda x: (x.double() / 0.7 + 0.1).floor().half())


def summed_in_a_loop(x):
    total = np.zeros(x.shape[1], np.float16)
    for row in x.numpy():
        total += row
    return total


@pytest.mark.parametrize(
    ("reference", "x"),
    [
        (lambda x: x.numpy().sum(0), HALF.uniform(4096, 8)),
        (lambda x: np.cumsum(x.numpy(), 0, dtype=np.float16)[-1], HALF.uniform(4096, 8)),
        (lambda x: x.numpy().sum(0), torch.full((1 << 17, 2), 0.1)),
        (summed_in_a_loop, torch.cat([torch.full((1, 8), 2048), torch.ones(40, 8)]).half()),
    ],
)
def test_a_narrow_accumulator_does_not_become_the_truth(reference, x):
    judged, right = trial(reference, x), x.double().sum(0).to(x.dtype)
    assert not judged.problems(lambda _: right)
    assert not torch.allclose(judged.plain[0], right, rtol=1e-4)
    assert torch.allclose(load(judged.values[0].expected, judged.blobs).double(), x.double().sum(0), rtol=1e-6)
    assert judged.problems(lambda _: right * 1.02)


@pytest.mark.parametrize(("dtype", "gain"), [(torch.float16, 1.01), (torch.bfloat16, 1.08), (torch.float32, 1.0001)])
def test_a_deep_reference_is_sharp(dtype, gain):
    def layers(x, weights):
        for query, key, value, out in weights:
            normed = numpy_twins.rms_norm(x, 1)
            x = x + numpy_twins.attention(normed @ query, normed @ key, normed @ value) @ out
        return x

    def kernel(x, weights):
        for query, key, value, out in weights:
            normed = (x.float() / (x.float().square().mean(-1, keepdim=True) + 1e-5).sqrt()).to(x.dtype)
            x = x + ((normed @ query) @ (normed @ key).T / math.sqrt(32)).softmax(-1) @ (normed @ value) @ out
        return x

    data = Data(dtype, 0)
    judged = Trial(in_numpy(layers), data.normal(48, 32), data.normal(4, 4, 32, 32, deviation=32**-0.5))
    assert not judged.problems(kernel)
    assert judged.problems(lambda *inputs: kernel(*inputs) * gain)


def test_python_numbers_carry_their_errors():
    x = HALF.normal(500, mean=50)
    judged = trial(lambda x: (x - x.float().mean().item()) / math.sqrt(x.float().var().item()), x)
    assert not judged.problems(lambda x: (x - x.mean()) / x.std())
    assert not judged.problems(lambda x: ((x.double() - x.double().mean()) / x.double().std()).half())
    assert judged.problems(lambda x: (x - x.mean()) / x.std() * 1.2)


def test_a_scale_may_be_taken_as_a_python_number():
    def quantise(x, scale, offset):
        return np.where(x.numpy() < -2, 0, np.rint(x.numpy() / scale.item()) + float(offset)).astype(np.int8)

    judged = trial(quantise, HALF.normal(999), torch.tensor(0.07), torch.tensor([3.0]))
    assert not judged.problems(lambda x, scale, offset: ((x * (1 / scale)).round() + 3).where(x >= -2, 0).char())
    assert judged.problems(lambda x, scale, offset: ((x / scale).floor() + 3).where(x >= -2, 0).char())


@pytest.mark.parametrize("number", [lambda x: float(x), lambda x: x.item()])
def test_a_lone_input_that_becomes_a_python_number_gets_a_budget(number):
    judged = trial(lambda x: torch.tensor(math.tanh(number(x))), torch.tensor(0.3))
    assert not judged.problems(lambda x: x.tanh() * (1 + 2**-22))
    assert judged.problems(lambda x: x.tanh() * 1.0001)


def test_python_numbers_from_exact_inputs_are_exact():
    x = near_whole_numbers(torch.float16, 40)
    judged = trial(lambda x: torch.tensor([math.floor(v) for v in x.tolist()]), x)
    assert not judged.problems(lambda x: x.floor().long())
    assert judged.problems(lambda x: x.ceil().long() - 1)


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_smooth_reference_that_cannot_be_followed_is_judged_from_outside(dtype):
    def reference(x):
        return torch.from_numpy(np.maximum(hidden(x.float().numpy()), 0).sum(-1)).to(x.dtype)

    judged = trial(reference, Data(dtype, 0).normal(32, 100))
    assert not judged.problems(lambda x: serial_sum(x.relu().float()).to(dtype))
    assert judged.problems(lambda x: x.relu().sum(-1) * (1 + 16 * torch.finfo(dtype).eps))


@pytest.mark.parametrize(
    ("formula", "x", "message"),
    [
        (lambda x: x >= 1, near_whole_numbers(torch.float16, 99), "jumps"),
        (np.floor, near_whole_numbers(torch.float32, 99), "jumps"),
        (lambda x: np.where(x >= 1, x, 0.5), torch.cat([HALF.normal(999), torch.ones(1).half()]), "jumps"),
        (lambda x: x.astype(np.float16).sum(0), HALF.uniform(4096, 8), "float64"),
        (lambda x: x.astype(np.float16).sum(0).astype(np.float64), HALF.uniform(500, 8), "float64"),
        (lambda x: x.astype(np.float16).sum(0).astype(np.float64), HALF.uniform(8192, 8), "float64"),
        (lambda x: x.astype(np.float16).sum(0).astype(np.float64), torch.full((8192, 2), 0.1).half(), "float64"),
        (lambda x: x.astype(np.float32).sum(0), Data(torch.float32, 0).uniform(4096, 8), "float64"),
    ],
)
def test_what_cannot_be_judged_from_outside_is_refused(formula, x, message):
    with pytest.raises(UsageError, match=message):
        Trial(in_numpy(lambda x: formula(hidden(x))), x)


def test_bfloat16_given_to_numpy_is_explained():
    with pytest.raises(UsageError, match=r"x\.float\(\)\.numpy\(\)"):
        trial(lambda x: x.numpy(), torch.ones(3, dtype=torch.bfloat16))


def test_a_reference_may_return_bare_arrays():
    x = HALF.normal(8, 50)

    def reference(x):
        return np.exp(x.numpy())[::-1], x.numpy().max()

    assert_calibrated((x.float().exp().half().flip(0), x.max()), reference, x)
    with pytest.raises(AssertionError):
        assert_calibrated((x.float().exp().half().flip(0) * 1.01, x.max()), reference, x)
