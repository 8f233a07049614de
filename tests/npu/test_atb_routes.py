"""ATB cases on the NPU device: the nearest operators against the wheel's schemas, and the wheel's formats."""

import sys
from types import SimpleNamespace

import pytest
import torch

from goldenstore.execution.operators import Operators
from goldenstore.replay.atb.torch_route.route import NEAREST
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.npu import NpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.npu.host import controls, kernels
from tests.npu.test_replay import HOST_KERNELS, replay, statuses
from tests.recorders.references.atb.rows import record_row, recordings, written_row
from tests.replay.atb.doubles import bindings, library
from tests.support import write_bundle

OWN_CHECKS = {
    "npu_add_layer_norm", "npu_add_rms_norm", "npu_attention_update", "npu_dynamic_quant", "npu_fast_gelu", "npu_gelu",
    "npu_gemma_rms_norm", "npu_quant_matmul", "npu_rms_norm", "npu_swiglu",
}  # fmt: skip


def on_npu(route, cases):
    with NpuDevice(DeviceSpec("npu", "0", atb_route=route)) as device, kernels.HostKernels():
        runner = CaseRunner(device, Operators(stock=device.operator), Judge(Judging()))
        results = [runner.run(case) for case in cases]
    assert [(one.id, one.reason, one.traceback) for one in results if one.status not in ("passed", "skipped")] == []
    assert any(one.status == "passed" for one in results), {one.reason for one in results}


@pytest.mark.parametrize("name", [name for name in NEAREST if name != "Onehot"])
def test_the_wheel_takes_the_nearest_operators_arguments(monkeypatch, name):
    monkeypatch.setattr(kernels, "REHEARSED", kernels.REHEARSED | OWN_CHECKS)
    on_npu("torch_npu", recordings(name))


def test_the_wheel_takes_one_hot():
    """Its kernel is launched from above any dispatch mode, so there are no values to judge."""
    with NpuDevice(DeviceSpec("npu", "0")) as device, controls.rehearsal():
        inputs = [torch.tensor(values).to(device.device) for values in ([2, 0], [1], [0])]
        facts = [{"name": name, "format": 2, "host": False} for name in ("x", "one", "zero")]
        output = {"name": "y", "dtype": "int64", "shape": [2, 5], "format": 2, "alias": None}
        described = {"soc": "Ascend910B", "inputs": facts, "outputs": [output], "last_stage": None}
        result = device.operator("atb.OnehotOperation")(*inputs, axis=-1, depth=5, atb=described)
    assert (result.shape, result.dtype) == ((2, 5), torch.int64)


def test_the_test_library_sees_five_axes_as_nd(monkeypatch, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libatb_test_framework.so").touch()
    monkeypatch.setenv("ATB_HOME_PATH", str(tmp_path))
    monkeypatch.setattr(torch, "classes", SimpleNamespace(load_library=str, OperationTorch=library))
    x = ("float16", [2, 1, 2, 1, 4])
    on_npu("test-library", [record_row(written_row("Concat", {}, x, x))])


def test_torch_atb_gets_lengths_on_the_host_and_the_rest_on_the_card(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_atb", bindings)
    monkeypatch.setattr(NpuDevice, "synchronize", lambda device: bindings.synchronize())
    on_npu("torch_atb", recordings("PagedAttention"))


def test_the_report_names_the_route_and_one_card_skips_two_ranks(tmp_path):
    two_ranks = record_row(written_row("AllGather", {"rank": 0, "rankSize": 2}, ("float16", [3])))
    _, report = replay(write_bundle(tmp_path / "atb.h5", [recordings("Concat")[0], two_ranks]), *HOST_KERNELS)
    assert (statuses(report), report["environment"]["atb_route"]) == (["passed", "skipped"], "torch_npu")
    assert report["cases"][1]["reason"] == "needs 2 cards, and --device npu:0 gives 1"
