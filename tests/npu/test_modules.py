"""Judging a model's modules on the NPU against a recording from the CPU."""

import pytest
import torch
from torch import nn

from goldenstore.errors import UsageError
from tests.goldenstore.modules.ports import blamed, decoding, record, replay, tiny_lm
from tests.npu.host.kernels import HostKernels


@pytest.fixture(scope="module")
def decoded(tmp_path_factory):
    path = tmp_path_factory.mktemp("modules") / "decoding.h5"
    record(path, tiny_lm(torch.float16), decoding)
    return path


def test_a_model_that_the_program_leaves_on_the_cpu_is_judged_on_the_npu(decoded):
    model = tiny_lm(torch.float16)
    with HostKernels():
        report = replay(decoded, model, decoding, device="npu:0")
    assert model.head.weight.is_npu and report.environment["device"].startswith("npu:0")
    assert report.summary == {"passed": 84}


def test_a_wrong_kernel_blames_the_modules_that_call_it(decoded, monkeypatch):
    def kernel(op):
        return nn.functional.gelu if op is torch.ops.aten.silu.default else op

    monkeypatch.setattr("tests.npu.host.kernels.cpu_kernel", kernel)
    with HostKernels():
        report = replay(decoded, tiny_lm(torch.float16), decoding, device="npu:0")
    assert blamed(report) == {"layers.0.mlp.act", "layers.1.mlp.act"}


def test_a_model_on_the_npu_is_neither_recorded_nor_taken_for_one_on_the_cpu(decoded, tmp_path):
    with HostKernels():
        model = tiny_lm(torch.float16).npu()
        with pytest.raises(UsageError, match="recorded on the CPU"):
            record(tmp_path / "b.h5", model, decoding)
        with pytest.raises(UsageError, match="give --device npu"):
            replay(decoded, model, decoding)
