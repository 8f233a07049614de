"""MX quantisation is exact, so it is held to its oracle on every kind of value, ties included."""

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.recorders.references.torch_npu.block_quantisation import npu_dynamic_mx_quant
from tests.recorders.references.torch_npu.oracles import quantisers
from tests.support import record_call, replay_case

# Every bfloat16 significand, in a block's top binade and in lower ones, down to where float8 underflows.
SIGNIFICANDS = (1 + torch.arange(128) / 128).reshape(4, 32)
BLOCKS = torch.cat([SIGNIFICANDS * 2.0**power for power in (0, -1, -2, -3, -15, -18, -31)]).index_fill(
    1, torch.tensor([31]), 1.0
)
VALUES = torch.cat((BLOCKS, -BLOCKS, torch.zeros(1, 32), torch.full((1, 32), 1.75))).bfloat16()


@pytest.mark.parametrize(
    ("dst_type", "options"),
    [(dst_type, {"scale_alg": alg}) for dst_type in (291, 292) for alg in (0, 1)]
    + [(dst_type, {"round_mode": mode}) for dst_type in (296, 297) for mode in ("rint", "round", "floor")],
)
def test_every_code_is_the_oracles(dst_type, options):
    ours = npu_dynamic_mx_quant(VALUES, dst_type=dst_type, **options)
    theirs = quantisers.npu_dynamic_mx_quant(VALUES.double(), dst_type=dst_type, **options)
    assert [x.double().tolist() for x in ours] == [x.tolist() for x in theirs]


def test_a_kernel_that_breaks_ties_the_other_way_fails():
    recording = record_call("torch_npu.npu_dynamic_mx_quant", VALUES)
    assert replay_case(recording).status == "passed"
    assert replay_case(recording, lambda x: npu_dynamic_mx_quant(x, round_mode="round")).status == "failed"


def test_one_wrong_float8_code_fails():
    def kernel(x, dst_type):
        y, scale = npu_dynamic_mx_quant(x, dst_type=dst_type)
        y.view(torch.uint8)[0, 8] += 1
        return y, scale

    recording = record_call("torch_npu.npu_dynamic_mx_quant", VALUES, dst_type=torch.float8_e4m3fn)
    assert (replay_case(recording).status, replay_case(recording, kernel).status) == ("passed", "failed")


def test_an_infinity_is_not_modelled():
    with pytest.raises(Unsupported, match="infinities"):
        npu_dynamic_mx_quant(torch.full((1, 32), torch.inf))
