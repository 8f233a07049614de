import functools

import pytest
import torch

from goldenstore.execution.operators import Operators
from goldenstore.model.case import Recording
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.paddle import PaddleDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.support import golden, record_call, record_source, write_bundle

paddle = pytest.importorskip("paddle", reason="needs the paddle extra")


@functools.cache
def small_cases(name):
    return [one for one in record_source(f"builtin:{name}", max_case_bytes=300_000) if isinstance(one, Recording)]


def replayed(recordings, **kernels):
    with PaddleDevice(DeviceSpec("paddle", "cpu")) as device:
        runner = CaseRunner(device, Operators(kernels, stock=device.operator), Judge(Judging()))
        return {one.case.id: runner.run(one) for one in recordings}


@pytest.mark.parametrize(("name", "passes"), [("mm", 10), ("addmm", 5), ("cat", 20), ("paddle_mm", 6)])
def test_each_built_in_case_passes_or_is_skipped(name, passes):
    results = replayed(small_cases(name)).values()
    assert [(one.id, one.reason) for one in results if one.status not in ("passed", "skipped")] == []
    assert sum(one.status == "passed" for one in results) >= passes


def test_a_skip_says_what_this_build_lacks():
    results = replayed(small_cases("mm"))
    assert "mm has no out=" in results["mm/basic[form=out]"].reason
    assert "mm has no out_dtype=" in results["mm/out-dtype[form=call]"].reason
    assert "CPU has no float16 matmul" in results["mm/long-sum[dtype=float16]"].reason


def test_a_build_with_out_and_out_dtype_runs_those_cases(monkeypatch):
    def mm(input, mat2, out_dtype=None, name=None, *, out=None):
        if out_dtype is not None:
            if not paddle.in_dynamic_mode():
                raise NotImplementedError
            if (input.dtype, out_dtype) != (paddle.bfloat16, paddle.float32) or (
                out is not None and out.dtype != out_dtype
            ):
                raise TypeError
            if input.ndim != 2:
                raise ValueError
            input, mat2 = input.astype(out_dtype), mat2.astype(out_dtype)
        return paddle.matmul(input, mat2, out=out)

    monkeypatch.setattr(paddle, "mm", mm)
    results = replayed(small_cases("paddle_mm")).values()
    assert [(one.id, one.reason) for one in results if one.status != "passed"] == []


def test_a_paddle_kernel_with_a_fault_fails():
    recording = record_call("torch.sub", torch.arange(12.0)[2:8].view(2, 3).T, torch.ones(3, 2))
    assert replayed([recording])["call"].status == "passed"
    assert replayed([recording], **{"torch.sub": paddle.add})["call"].status == "failed"


def test_the_command_line_reaches_paddle(tmp_path):
    outcome = golden("replay", write_bundle(tmp_path / "b.h5", small_cases("addmm")), "--device", "paddle:cpu")
    assert (outcome.exit_code, f"paddle {paddle.__version__}" in outcome.stdout) == (0, True)
