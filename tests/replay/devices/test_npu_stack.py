"""What the NPU device makes of messages. tests/npu runs it against torch_npu itself."""

import pytest

from goldenstore.errors import DeviceError
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.npu import NpuDevice
from goldenstore.replay.devices.npu_fallback import fallbacks_in
from goldenstore.replay.devices.npu_stack import explain_import_error, load_torch_npu


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("libhccl.so: cannot open shared object file: No such file or directory", "/set_env.sh` in this shell"),
        ("libascend_hal.so: cannot open shared object file", "Install the driver"),
        ("libtorch_npu.so: undefined symbol: _ZN3c105ErrorC2E", "does not match this torch"),
        ("libtorch_npu.so: undefined symbol: aclrtMapMem", "does not match this CANN"),
        ("Two accelerators cannot be used at the same time in PyTorch: npu and cuda.", "CPU build of torch"),
    ],
)
def test_import_errors_come_with_a_remedy(monkeypatch, tmp_path, message, remedy):
    (tmp_path / "set_env.sh").touch()
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path / "latest"))
    assert remedy in explain_import_error(ImportError(message))


def test_a_torch_npu_for_another_torch_is_not_imported(monkeypatch, tmp_path):
    (tmp_path / "torch_npu.py").write_text("raise SystemExit('imported')")
    (tmp_path / "torch_npu-1.11.0.post8.dist-info").mkdir()
    (tmp_path / "torch_npu-1.11.0.post8.dist-info/METADATA").write_text("Name: torch_npu\nVersion: 1.11.0.post8\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(DeviceError, match=r"torch_npu 1\.11\.0\.post8 needs torch 1\.11, but torch is 2"):
        load_torch_npu()


@pytest.mark.parametrize(
    ("text", "operators"),
    [
        ("The operator 'aten::put_' is not supported and will fall back to run on the CPU.", ["aten::put_"]),
        ("The operator aten::logit is not supported. It will fallback to run on the CPU", ["aten::logit"]),
        ("kernel [gcd.out] is not supported by NPU currently.Now this kernel is running on CPU.", ["gcd.out"]),
        ("adaptive_max_pool3d is not supported by NPU currently. It is running on CPU.", ["adaptive_max_pool3d"]),
        ("kernel [ArgSort] can not support int64 on AiCore, Now this kernel is running on AiCpu.", []),
    ],
)
def test_each_wording_of_a_fallback(text, operators):
    assert fallbacks_in(f"other output\n{text}\n") == operators


@pytest.mark.parametrize(
    ("message", "fault"),
    [
        ("The Inner error is reported as above. The process exits for this inner error", True),
        ("ACL stream synchronize failed, error code:507018", True),
        ("NPU function error: AclrtSynchronizeDeviceWithTimeout, error code is 507035", True),
        ("call aclnnMm failed, error code is 161002", False),
        ("call aclnnInplaceCopy failed, error code is 561103", False),
        ("index 507015 is out of bounds", False),
    ],
)
def test_faults_are_told_from_refusals(message, fault):
    assert NpuDevice(DeviceSpec("npu")).is_fault(RuntimeError(message)) == fault
