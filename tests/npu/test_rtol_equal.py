"""`--standard torch-npu` against the wheel's own `assertRtolEqual`."""

import math
import random
from collections import Counter

import pytest
import torch
from torch_npu.testing.testcase import TestCase as NpuTestCase

from goldenstore.verdict.standards.torch_npu_rule import rtol_equal


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.int8, torch.int64])
def test_the_verdicts_agree(dtype):
    chance, generator, verdicts = random.Random(0), torch.Generator().manual_seed(0), Counter()
    for _ in range(200):
        count = chance.choice([1, 300, 12_000])
        expected = torch.randn(count, generator=generator) * 10 ** chance.uniform(-4, 2)
        actual = expected * (1 + torch.randn(count, generator=generator) * 10 ** chance.uniform(-7, -1))
        for place in chance.choices(range(count), k=chance.choice([0, 0, 1, 2, 20])):
            actual[place] = chance.choice([0, -128] + [math.inf, math.nan] * dtype.is_floating_point)
            expected[place] = chance.choice([actual[place], expected[place]])
        actual, expected = actual.to(dtype), expected.to(dtype)
        try:
            NpuTestCase().assertRtolEqual(expected, actual)
            passed = True
        except AssertionError:
            passed = False
        assert (rtol_equal(actual, expected).problem is None) == passed
        verdicts[passed] += 1
    assert min(verdicts[True], verdicts[False]) > 20
