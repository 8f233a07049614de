"""The NPU device in this process. Whatever would leave torch_npu unusable is in test_replay.py."""

import contextlib
import os
import time

import pytest
import torch
import torch_npu

from goldenstore.errors import DeviceError, Unsupported
from goldenstore.execution.npu_options import Options
from goldenstore.execution.operators import Operators
from goldenstore.execution.tensors import dtype_name, to_blob
from goldenstore.model.arguments import Constant, Input, Items, Output
from goldenstore.model.case import Buffer, Case, Program, Requirements, Step, View
from goldenstore.model.expectation import Exact, Raises, Stored, Value
from goldenstore.replay.devices import DeviceSpec, NotOnDevice
from goldenstore.replay.devices.npu import NpuDevice
from goldenstore.replay.doctor import diagnose_card
from tests.npu.host import controls
from tests.npu.host.kernels import HostKernels

OLDER_WHEEL = torch_npu.__version__.startswith("2.9.0")
"""`make test-npu-older` runs this file on the wheel for CANN 8.5."""

SQUARE = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
SQUARED = [[7.0, 10.0], [15.0, 22.0]]


@contextlib.contextmanager
def npu(defaults=False):
    with NpuDevice(DeviceSpec("npu", "0", defaults)) as device, HostKernels():
        yield device


def run(
    device, op, *tensors, more=(), kwargs=None, format=None, settings=None, kernel=None, dtype="float32", raises=None
):
    program = Program(
        tuple(Buffer(dtype_name(x.dtype), x.numel(), number) for number, x in enumerate(tensors)),
        tuple(View(tuple(x.shape), buffer=number, format=format) for number, x in enumerate(tensors)),
        (Step(op, (*map(Input, range(len(tensors))), *more), kwargs or {}, name="output"),),
        (Value("output", Output(0, 0), dtype, Stored(dtype, (2, 2), 0), Exact()),),
        raises,
    )
    case = Case("case", op, (program,), settings=settings or {})
    return device.execute(case, program, [to_blob(x) for x in tensors], Operators({op: kernel} if kernel else {}))


@pytest.fixture(autouse=True)
def factory_settings():
    torch.npu.init()
    torch.npu.matmul.allow_hf32, torch.npu.conv.allow_hf32 = False, True


@pytest.mark.parametrize(
    ("settings", "number", "mode"),
    [
        ({}, 0, None),
        ({"matmul_allow_hf32": True}, 3, "hf32"),
        ({"conv_allow_hf32": True}, 0, None),
        ({"precision_mode": "allow_fp32_to_fp16"}, 2, "float16"),
        ({"precision_mode": "allow_fp32_to_fp16", "matmul_allow_hf32": True}, 1, "hf32"),
        ({"cube_math_type": "USE_FP16"}, 2, "float16"),
        ({"cube_math_type": 3}, 3, "hf32"),
        ({"cube_math_type": "KEEP_DTYPE", "matmul_allow_hf32": True}, 0, None),
        ({"cube_math_type": "FORCE_GRP_ACC_FOR_FP32"}, 4, None),
    ],
)
def test_a_setting_reaches_the_kernel_and_the_judge_for_one_case(settings, number, mode):
    with npu() as device:
        seen = run(device, "torch.mm", SQUARE, SQUARE, settings=settings)
        assert (controls.last_cube_math_type.value, seen.mode, seen.saturates) == (number, mode, False)
        assert seen.results[0][0].tolist() == SQUARED
    with npu(defaults=True) as device:
        assert run(device, "torch.mm", SQUARE, SQUARE).mode is None
        assert controls.last_cube_math_type.value == 0


@pytest.mark.parametrize(("defaults", "number", "mode"), [(False, 0, None), (True, 3, "hf32")])
def test_precision_is_pinned_unless_the_devices_defaults_are_asked_for(defaults, number, mode):
    image = SQUARE.reshape(1, 1, 2, 2)
    with npu(defaults) as device:
        assert run(device, "torch.nn.functional.conv2d", image, image).mode == mode
        assert torch.npu.conv.allow_hf32 is defaults
        torch.npu.matmul.allow_hf32 = True
        assert run(device, "torch.mm", SQUARE, SQUARE).mode == mode
        assert controls.last_cube_math_type.value == number


def test_settings_are_restored_after_an_operator_raises():
    def state():
        return torch.npu.is_jit_compile_false(), torch.are_deterministic_algorithms_enabled()

    def kernel(x):
        raise ValueError(state())

    with npu() as device:
        seen = run(device, "torch.neg", SQUARE, kernel=kernel, settings={"jit_compile": True, "deterministic": True})
    assert seen.error.args == ((False, True),)
    assert state() == (True, False)


def test_a_misspelt_setting_is_refused():
    with npu() as device, pytest.raises(Unsupported, match="did you mean 'cube_math_type'"):
        run(device, "torch.mm", SQUARE, SQUARE, settings={"cube_mat_type": 0})


def test_a_chip_that_multiplies_in_float16_is_left_to_do_so():
    options = Options(torch_npu, "Ascend310P")
    with Options(torch_npu, "Ascend910B").applied({"precision_mode": "allow_fp32_to_fp16"}):
        options.pin()
        assert options.rounding(convolution=False) == options.rounding(convolution=True) == "float16"


def test_an_old_release_runs_what_it_can(monkeypatch, tmp_path):
    (tmp_path / "aarch64-linux").mkdir()
    (tmp_path / "aarch64-linux/ascend_toolkit_install.info").write_text("innerversion=V100\nversion=8.0.RC3\n")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.delattr(torch_npu.utils, "get_cann_version")
    monkeypatch.delattr(torch_npu.npu, "CubeMathType")
    with npu() as device:
        assert device.environment()["cann"] == "8.0.RC3"
        assert device.unmet(Requirements(versions={"cann": "8.0.RC2"})) is None
        assert device.unmet(Requirements(versions={"cann": "8.0.0"})).startswith("requires cann 8.0.0 or later")
        assert run(device, "torch.mm", SQUARE, SQUARE).results[0][0].tolist() == SQUARED
        with pytest.raises(Unsupported, match="no cube_math_type USE_HF32"):
            run(device, "torch.mm", SQUARE, SQUARE, settings={"cube_math_type": "USE_HF32"})


@pytest.mark.parametrize(
    ("requires", "met"),
    [
        (Requirements(soc=("Ascend310P", "Ascend910B")), True),
        (Requirements(soc=("Ascend910C",)), False),
        (Requirements(versions={"torch_npu": "2.7.1.post4", "torch": "2.1"}), True),
        (Requirements(versions={"torch_npu": "2.13.0.post1"}), False),
        (Requirements(versions={"driver": "24.1.rc1"}), False),
        (Requirements(devices=("paddle",)), False),
    ],
)
def test_requirements(requires, met):
    with npu() as device:
        assert (device.unmet(requires) is None) == met


@pytest.mark.parametrize("shape", [(4,), (2, 2), (1, 2, 2), (1, 1, 2, 2)])
@pytest.mark.parametrize("format", [0, 2, 3, 29])
def test_the_operator_sees_the_format_that_was_asked_for(monkeypatch, shape, format):
    def kernel(x):
        formats.append((torch_npu.get_npu_format(x), options.read("allow_internal_format")))
        return -x

    formats, options = [], Options(torch_npu, "Ascend910B")
    by_default = options.read("allow_internal_format")
    assert by_default == OLDER_WHEEL
    monkeypatch.setenv("PRETEND_FORMATS", "1")
    with npu() as device:
        if format == 29 and len(shape) == 1:  # torch_npu gives ND instead.
            with pytest.raises(Unsupported, match="did not give format 29"):
                run(device, "torch.neg", SQUARE.reshape(shape), format=format, kernel=kernel)
        else:
            seen = run(device, "torch.neg", SQUARE.reshape(shape), format=format, kernel=kernel)
            assert formats == [(format, format in (3, 29) or by_default)]
            assert seen.results[0][0].flatten().tolist() == [-1, -2, -3, -4]
    assert options.read("allow_internal_format") == by_default


def test_a_format_that_the_device_cannot_give_is_a_skip():
    with npu() as device:
        with pytest.raises(Unsupported, match="did not give format 29"):
            run(device, "torch.neg", SQUARE, format=29)
        assert device.healthy()


BROKEN_COMPILER = (
    f"SetPrecisionMode:LazyInitAclops.cpp:175 NPU function error: {'and so on ' * 60}, error code is 500001\n"
    "EC0010: Failed to import Python module [AttributeError: `np.float_` was removed in the NumPy 2.0 release.]\n"
)


def casts_raise(monkeypatch, message):
    def cast(tensor, format):
        raise RuntimeError(message)

    monkeypatch.setattr(torch_npu, "npu_format_cast", cast)


@pytest.mark.parametrize("message", [BROKEN_COMPILER, "EZ9999: Failed to import Python module tbe"])
def test_a_cast_that_fails_is_an_error_that_starts_with_canns_text(monkeypatch, message):
    casts_raise(monkeypatch, message)
    with npu() as device, pytest.raises(RuntimeError, match=r"^the cast to format 29 failed: E\w+: Failed to import"):
        run(device, "torch.neg", SQUARE, format=29)


def test_a_format_that_a_950_says_it_lacks_is_a_skip(monkeypatch):
    casts_raise(monkeypatch, "NPU function error: aclnnNpuFormatCastCalculateSizeAndFormat, error code is 161002")
    with npu() as device, pytest.raises(Unsupported, match="does not offer this format"):
        run(device, "torch.neg", SQUARE, format=3)


def test_doctor_tries_a_format_cast(monkeypatch):
    with npu() as device:
        assert diagnose_card(device).status == "warning"
        monkeypatch.setenv("PRETEND_FORMATS", "1")
        assert diagnose_card(device).status == "ok"
        real_cast = torch_npu.npu_format_cast
        monkeypatch.setattr(torch_npu, "npu_format_cast", lambda x, format: real_cast(x + x, format))
        assert "changed the values" in diagnose_card(device).detail
        casts_raise(monkeypatch, BROKEN_COMPILER)
        check = diagnose_card(device)
    assert check.status == "problem"
    assert "`np.float_` was removed" in check.detail


@pytest.mark.parametrize(("defaults", "jit", "queue"), [(False, "off", "1"), (True, "on", "2")])
def test_jit_and_the_task_queue_are_pinned_and_reported(monkeypatch, request, defaults, jit, queue):
    request.addfinalizer(lambda: torch.npu.set_compile_mode(jit_compile=False))
    torch.npu.set_compile_mode(jit_compile=True)
    monkeypatch.setenv("TASK_QUEUE_ENABLE", "2")
    with npu(defaults) as device:
        facts = device.environment()
        assert (facts["jit_compile"], facts["task_queue"], os.environ["TASK_QUEUE_ENABLE"]) == (jit, queue, queue)
        assert torch.npu.is_jit_compile_false() == (jit == "off")
        monkeypatch.setenv("ASCEND_LAUNCH_BLOCKING", "1")
        assert device.environment()["task_queue"] == "0"


@pytest.mark.parametrize("raises", [None, Raises("RuntimeError")])
@pytest.mark.parametrize("op", ["torch_npu.npu_rotary_mul", "torch.ops.npu.npu_rotary_mul.default"])
def test_an_argument_that_the_schema_lacks_is_a_skip_and_never_the_expected_error(op, raises):
    x = torch.ones(1, 1, 2, 2)
    with npu() as device, pytest.raises(Unsupported, match=f"this host's {op} has no argument 'later'"):
        run(device, op, x, x, x, kwargs={"later": 1}, raises=raises)


def test_an_argument_that_came_with_a_later_release_is_skipped_only_before_it():
    x = torch.ones(1, 1, 2, 2)
    with npu() as device:
        if OLDER_WHEEL:
            with pytest.raises(Unsupported, match="has no argument 'rotate'"):
                run(device, "torch_npu.npu_rotary_mul", x, x, x, kwargs={"rotate": None})
        else:
            assert not run(device, "torch_npu.npu_rotary_mul", x, x, x, kwargs={"rotate": None}).error


def test_a_silent_cpu_path_is_seen_in_the_calls_that_take_it():
    image, size = torch.ones(1, 1, 2, 256), Items((2, 2))
    op = "torch.nn.functional.interpolate"
    kwargs = {"size": size, "mode": "bilinear", "antialias": True}
    with NpuDevice(DeviceSpec("npu")) as device, controls.rehearsal():
        for _ in range(2):  # Beyond a scale of 50, torch_npu has the CPU do it.
            with pytest.raises(NotOnDevice, match="aten::_upsample_bilinear2d_aa fell back to the CPU"):
                run(device, op, image, kwargs=kwargs)
        assert not run(device, op, image[..., :4].contiguous(), kwargs=kwargs).error
        assert not run(device, "torch.var", SQUARE, more=[0, False]).error
        if not OLDER_WHEEL:
            for op in ("var", "std", "var_mean", "std_mean"):
                with pytest.raises(NotOnDevice, match=f"aten::{op} fell back"):
                    run(device, f"torch.{op}", SQUARE, kwargs={"correction": 0.5})


def test_the_quarter_error_is_the_wheels_own():
    x = torch.ones(1, 1, 2, 2)
    with npu() as device:
        seen = run(device, "torch_npu.npu_rotary_mul", x, x, x, more=["quarter"])
    assert "should be half or interleave, but got quarter" in str(seen.error)
    assert "ERR01001" in str(seen.error)
    assert not seen.faulted


def test_a_kernel_that_turns_to_the_cpu_by_itself_spends_the_process(capfd):
    with npu() as device:
        with pytest.raises(NotOnDevice, match="aten::unfold_backward fell back to the CPU"):
            run(device, "torch.neg", SQUARE, kernel=lambda x: torch.ops.aten.unfold_backward(x, [4], 0, 2, 2))
        assert not device.healthy()
    assert "fallback to run on the CPU" in capfd.readouterr().err


def test_a_dtype_that_aclnn_refuses_is_a_skip_and_another_refusal_is_not(request):
    request.addfinalizer(lambda: setattr(controls.mm_refusal, "value", b""))
    with npu() as device:
        controls.mm_refusal.value = b"EZ1001: self not implemented for DT_DOUBLE, should be in dtype support list"
        with pytest.raises(Unsupported, match="does not take DOUBLE"):
            run(device, "torch.mm", SQUARE.double(), SQUARE.double())
        controls.mm_refusal.value = b"EZ0019: Parameter x1 of Mm has incorrect dtype DT_DOUBLE. It should be DT_FLOAT."
        with pytest.raises(Unsupported, match="does not take DT_DOUBLE"):
            run(device, "torch.mm", SQUARE.double(), SQUARE.double())
        controls.mm_refusal.value = b"EZ1001: the k-axis of the two inputs are different"
        seen = run(device, "torch.mm", SQUARE, SQUARE)
        assert "k-axis" in str(seen.error)
        assert not seen.faulted
        assert device.healthy()


def test_a_dtype_that_torch_npu_lacks_is_a_skip():
    x = SQUARE.to(torch.float8_e4m3fnuz)
    with npu() as device, pytest.raises(Unsupported, match="no dtype Float8_e4m3fnuz"):
        run(device, "torch.mm", x, x)


def test_a_cast_to_float64_that_torch_npu_narrows_is_a_skip_each_time():
    with NpuDevice(DeviceSpec("npu")) as device, controls.rehearsal():
        for _ in range(2):
            with pytest.raises(Unsupported, match="float32 in place of float64"):
                run(device, "torch.Tensor.to", SQUARE, more=[Constant("dtype", "float64")], dtype="float64")


def test_a_request_that_the_case_cannot_explain_is_no_skip():
    with npu() as device:
        seen = run(device, "torch.neg", SQUARE, kernel=lambda x: torch.empty(1 << 40, device=x.device))
        assert "NPU out of memory" in str(seen.error)
        assert device.healthy()


def test_too_little_memory_for_a_large_case_is_a_skip(monkeypatch):
    with npu() as device:
        torch.npu.empty_cache()
        monkeypatch.setenv("PRETEND_MEMORY", str(32 << 20))
        with pytest.raises(Unsupported, match=r"not enough memory.*NPU out of memory"):
            run(device, "torch.neg", torch.ones(16 << 20))
        assert device.healthy()


@pytest.mark.parametrize(
    "message",
    [
        "aclnnMm or aclnnMmGetWorkspaceSize not in libopapi.so, or libopapi.so not found.",
        "The Inner error is reported as above. Failed to allocate memory.",
        "ACL stream synchronize failed, error code:507015",
    ],
)
def test_a_kernels_trouble_with_the_host_is_neither_a_skip_nor_the_error_that_a_case_expects(message):
    def kernel(x):
        raise RuntimeError(message)

    with npu() as device, pytest.raises(RuntimeError, match=message):
        run(device, "torch.neg", SQUARE, kernel=kernel, raises=Raises("RuntimeError"))


def test_a_failed_launch_that_the_synchronise_missed_is_still_a_fault():
    def kernel(x):
        os.write(2, b"[E1225 14:55:34.5 OpParamMaker.cpp:580] NPU function error: call aclnnNeg failed, code 500002\n")
        return -x

    with npu() as device:
        seen = run(device, "torch.neg", SQUARE, kernel=kernel)
        assert seen.faulted
        assert "call aclnnNeg failed" in str(seen.error)
        assert not device.healthy()


def test_a_device_that_is_not_there():
    assert NpuDevice.count() == 1
    with pytest.raises(DeviceError, match="no device npu:1: this host has only npu:0"):
        NpuDevice(DeviceSpec("npu", "1")).acquire()


def test_the_runtimes_events_measure_time():
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    start.record()
    start.synchronize()
    time.sleep(0.02)
    end.record()
    assert start.elapsed_time(end) >= 20
