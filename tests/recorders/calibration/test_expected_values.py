"""A large output's expected values lose the bits that no verdict needs."""

import pytest
import torch

from goldenstore.execution.tensors import as_integers, load
from goldenstore.recorders.calibration.rules.expected_values import stored_form
from goldenstore.verdict import Context, permitted_error
from tests.support import record_call


@pytest.mark.parametrize(("dtype", "zeros"), [(torch.float16, 0xFF), (torch.bfloat16, 0xFF), (torch.float32, 0xFFFFFF)])
def test_they_round_as_before_and_move_by_a_trifle_of_their_tolerance(dtype, zeros):
    x = (torch.randn(1 << 17, generator=torch.Generator().manual_seed(0)) * 8).to(dtype)
    x[:3] = torch.tensor([torch.nan, torch.inf, -torch.inf])
    case, blobs = record_call("torch.sigmoid", x)
    (value,) = case.programs[0].values()
    stored = load(value.expected, blobs)
    exact = x.double().sigmoid().to(stored.dtype)
    assert (as_integers(stored) & zeros == 0).float().mean() > 0.99
    assert ((stored - exact).abs()[1:] <= permitted_error(value, Context(blobs))[1:] / 32).all()
    assert stored[0].isnan() and torch.equal(stored.to(dtype)[1:], exact.to(dtype)[1:])


def test_a_value_beside_a_tie_stays_on_its_side_and_a_tight_tolerance_keeps_every_bit():
    tie, hair = 1 + 2.0**-11, 2.0**-23
    expected = torch.tensor([tie + hair, tie, -tie - hair, 65519.996]).repeat(1 << 14)
    loose = torch.full(expected.shape, 1000.0, dtype=torch.bfloat16)
    short = stored_form(expected, loose, torch.float16)
    assert torch.equal(short.half(), expected.half()) and not (as_integers(short) & 0xFF).any()
    assert torch.equal(stored_form(expected, loose * 1e-9, torch.float16), expected)
