import json
import os
import sys
from pathlib import Path

import pytest
import torch

from goldenstore.bundle import Bundle
from goldenstore.execution.operators import Operators
from goldenstore.execution.tensors import load
from goldenstore.model.result import Result
from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from goldenstore.recorders.sources.listing import list_plans
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.support import golden, record_source, replay_case, write, write_bundle

pytestmark = pytest.mark.filterwarnings("ignore:torch.range is deprecated")

OPERATORS = Path(__file__).with_name("npu_test_files") / "operators.py"
HEADER = "import os, signal, time, torch, torch_npu, numpy\nfrom torch_npu.testing.testcase import TestCase\n"
SOUND = "x = torch.tensor(numpy.random.rand(3)); self.assertRtolEqual(x.sin(), x.npu().sin())"


def record(source, **options):
    asked = RecordOptions(SourceOptions(**options))
    outcomes = (one for plan in list_plans([str(source)], asked.source) for one in record_plan(plan, asked))
    return {(one if isinstance(one, Result) else one.case).id.removeprefix("operators/"): one for one in outcomes}


def file_of(folder, name="test_file.py", **methods):
    body = "".join(f"    def test_{title}(self):\n        {code}\n" for title, code in methods.items())
    return write(folder / name, f"{HEADER}class T(TestCase):\n{body}")


def steps(recording):
    return [step.op for step in recording.case.programs[0].steps]


@pytest.fixture(scope="module")
def cases():
    return record(OPERATORS)


def test_each_comparison_is_a_case_of_the_operator_under_test(cases):
    assert {name: one.case.op for name, one in cases.items() if not isinstance(one, Result)} == {
        "Stock.test_addmm[0]": "torch.addmm",
        "Stock.test_addmm[1]": "torch.addmm",
        "Stock.test_allclose[0]": "torch.Tensor.tanh",
        "Stock.test_asks_for_the_chip[0]": "torch.pow",
        "Stock.test_batch_norm_statistics[0]": "torch.nn.functional.batch_norm",
        "Stock.test_dropout_twice[0]": "torch.nn.functional.dropout",
        "Stock.test_errors[0]": "torch.sum",
        "Stock.test_errors[1]": "torch.cos",
        "Stock.test_exp_of_device_draws[0]": "torch.Tensor.exp",
        "Stock.test_linear_backward[0]": "torch.nn.functional.linear",
        "Stock.test_linear_backward[1]": "torch.nn.functional.linear",
        "Stock.test_out_and_inplace[0]": "torch.sub",
        "Stock.test_out_and_inplace[1]": "torch.Tensor.mul_",
        "Stock.test_own_comparison[0]": "torch.Tensor.cumsum",
        "Stock.test_settings[0]": "torch.mm",
        "Stock.test_sort[0]": "torch.sort",
        "Stock.test_sort[1]": "torch.sort",
        "Stock.test_unfold[0]": "torch.Tensor.unfold",
        "Stock.test_functions_that_torch_hides[0]": "torch.ops.aten.slow_conv_transpose2d",
        "Stock.test_functions_that_torch_hides[1]": "torch.range",
        "Fused.test_private_dtype[0]": "torch_npu.npu_private_square",
        "Stock.test_masked_log[0]": "torch.Tensor.log",
        "Fused.test_private_changed[0]": "torch_npu.npu_private_square",
        "Stock.test_wrong_expectation[0]": "torch.ceil",
        "Typed.test_neg_float16[0]": "torch.neg",
        "Typed.test_neg_int32[0]": "torch.neg",
        "Fused.test_private_gradient[0]": "torch_npu.npu_private_square",
        "Fused.test_private_pair[0]": "torch_npu.npu_private_pair",
        "Fused.test_private_pair[1]": "torch_npu.npu_private_pair",
        "Fused.test_private_shape[0]": "torch_npu.npu_private_pair",
        "Fused.test_private_write[0]": "torch_npu.npu_private_accumulate",
        "Fused.test_rotary_mul_against_small_operators[0]": "torch_npu.npu_rotary_mul",
    }


def test_what_gives_no_case_is_listed_with_the_reason(cases):
    reasons = {name: (one.status, one.reason) for name, one in cases.items() if isinstance(one, Result)}
    assert reasons == {
        "Stock.test_host_only": ("skipped", "the test runs no operator on the device"),
        "Stock.test_skipped": ("skipped", "the test is marked as skipped; --include-skipped takes it in"),
        "Stock.test_two_devices": ("skipped", "the test needs several devices"),
        "Fused.test_private_value": (
            "skipped",
            "the test needs the values of a result, and there is no CPU reference for torch_npu.npu_private_square",
        ),
    }


def test_the_self_check_passes_what_it_can_run_and_skips_the_rest(cases, tmp_path):
    recordings = [one for one in cases.values() if not isinstance(one, Result)]
    with Bundle(write_bundle(tmp_path / "b.h5", recordings)) as bundle:
        for stored in map(bundle.read, range(len(recordings))):
            name = stored.case.id
            lacking = "private" in name or name.endswith("test_errors[1]")
            assert replay_case(stored).status == ("skipped" if lacking else "passed"), name
            own = replay_case(stored, standards=["torch-npu"]).status
            assert own == ("skipped" if lacking else "failed" if "wrong_expectation" in name else "passed"), name


def test_only_a_wrong_test_is_flagged_and_only_a_lost_expectation_is_tagged(cases):
    def tagged(tag):
        return {name for name, one in cases.items() if not isinstance(one, Result) and tag in one.case.tags}

    assert tagged("test-disagrees") == {"Stock.test_wrong_expectation[0]"}
    assert "10 of 10 elements" in cases["Stock.test_wrong_expectation[0]"].case.notes["disagreement"]
    assert tagged("no-test-expectation") == {"Stock.test_own_comparison[0]", "Stock.test_dropout_twice[0]"}
    assert tagged("no-reference") == {name for name in cases if "private" in name and name.endswith("]")}


def test_views_formats_requirements_and_settings_are_kept(cases):
    plain, blocked = cases["Stock.test_addmm[0]"].case, cases["Stock.test_addmm[1]"].case
    assert steps(cases["Stock.test_addmm[1]"]) == ["torch.Tensor.t", "torch.addmm"]
    assert [view.format for case in (plain, blocked) for view in case.programs[0].views] == [None] * 3 + [29] * 3
    assert (plain.requires.soc, plain.requires.versions) == (("Ascend910B", "Ascend910_93"), {"cann": "8.5.0"})
    assert cases["Stock.test_settings[0]"].case.settings == {"matmul_allow_hf32": True, "jit_compile": True}
    assert cases["Stock.test_asks_for_the_chip[0]"].case.requires.soc == ("Ascend910B",)


def test_the_making_of_inputs_and_the_fetching_of_results_are_no_steps(cases):
    recording = cases["Stock.test_exp_of_device_draws[0]"]
    (program,) = recording.case.programs
    assert (steps(recording), program.describe_inputs()) == (["torch.Tensor.exp"], ("float16[5,7]",))
    assert (program.values()[0].dtype, program.values()[0].stated.expected.dtype) == ("float16", "float32")


@pytest.mark.parametrize(
    ("name", "sound", "tolerated", "refused"),
    [("Stock.test_addmm[0]", torch.addmm, 1.03, 1.2), ("Stock.test_allclose[0]", torch.tanh, 1.105, 0.905)],
)
def test_torch_npu_gives_the_tests_own_verdict_and_calibrated_a_stricter_one(cases, name, sound, tolerated, refused):
    def verdicts(factor):
        def kernel(*args, **kwargs):
            return sound(*args, **kwargs) * factor

        return replay_case(cases[name], kernel, standards=["calibrated", "torch-npu"]).standards

    assert verdicts(tolerated) == {"calibrated": False, "torch-npu": True}
    assert verdicts(refused) == {"calibrated": False, "torch-npu": False}


def test_a_wrong_gradient_fails(cases):
    def halved_gradient(x, weight, bias):
        return torch.nn.functional.linear(x, (weight + weight.detach()) / 2, bias)

    assert replay_case(cases["Stock.test_linear_backward[0]"], halved_gradient).status == "failed"
    assert replay_case(cases["Stock.test_linear_backward[1]"], halved_gradient).status == "passed"


def test_what_a_test_does_after_fetching_an_unknown_result_stays_on_the_host(cases):
    program = cases["Fused.test_private_pair[0]"].case.programs[0]
    assert [step.op for step in program.steps[1:]] == ["golden.item", "torch.Tensor.to", "torch.Tensor.__mul__"]
    assert program.steps[2].args[1].name == "host"
    assert [buffer.host for buffer in program.buffers] == [False, True]


def accumulate(x, y):
    y += x


@pytest.mark.parametrize(
    ("name", "sound", "faulty"),
    [
        ("pair[0]", lambda x, mode: (2.01 * x, x.sum(1)), lambda x, mode: (2.1 * x, x.sum(1))),
        ("pair[0]", lambda x, mode: (2 * x, None), lambda x, mode: (2 * x.double(), None)),
        ("pair[1]", lambda x, mode: (x, x.sum(1).double()), lambda x, mode: (x, x.sum(1) + 1e-4)),
        ("shape[0]", lambda x, mode: (x[:, :1].int(), mode), lambda x, mode: (x[:, :2].int(), mode)),
        ("shape[0]", lambda x, mode: (x[:, :1].int() + 9, mode), lambda x, mode: (x[:, :1].long(), mode)),
        ("dtype[0]", lambda x: x.double() ** 2, torch.abs),
        ("changed[0]", torch.square, lambda x: x * x + 1),
        ("write[0]", accumulate, lambda x, y: x + y),
        ("gradient[0]", torch.square, lambda x: x * x.detach()),
    ],
)
def test_without_a_reference_the_tests_own_rule_decides(cases, name, sound, faulty):
    recording = cases[f"Fused.test_private_{name}"]
    assert replay_case(recording, sound).status == ("inconclusive" if name == "shape[0]" else "passed")
    assert replay_case(recording, faulty).status == "failed"


def test_expected_errors_keep_their_type_and_text(cases):
    shared, own = cases["Stock.test_errors[0]"], cases["Stock.test_errors[1]"]
    assert replay_case(shared, lambda x, dim: x).status == "failed"
    assert (shared.case.requires.devices, own.case.requires.devices) == ((), ("npu",))

    def status(message):
        def refuse(x):
            raise RuntimeError(message)

        with CpuDevice(DeviceSpec("cpu")) as device:
            device.unmet = lambda requires: None
            return CaseRunner(device, Operators({"torch.cos": refuse}), Judge(Judging())).run(own).status

    assert (status("cos: rank (2) is refused here"), status("out of luck")) == ("passed", "failed")


def test_options_take_in_skipped_tests_choose_the_chip_and_stop_early():
    found = record(OPERATORS, include_skipped=True, soc="Ascend310P", max_comparisons=1)
    assert "skipped-upstream" in found["Stock.test_skipped[0]"].case.tags
    chosen = found["Stock.test_asks_for_the_chip[0]"].case
    assert (chosen.requires.soc, chosen.programs[0].steps[0].args[1]) == (("Ascend310P",), 3)
    assert not [name for name in found if name.endswith("[1]")]


def test_derived_edge_cases_are_not_held_to_the_tests_expectation(tmp_path):
    private = "x = torch.ones(3); self.assertRtolEqual(x, torch_npu.npu_private(x.npu()))"
    found = record_source(file_of(tmp_path, a=SOUND, b=private), edges=True)
    derived = [one.case for one in found if not isinstance(one, Result) and not one.case.id.endswith("[0]")]
    assert derived
    assert not [case.id for case in derived if case.op != "torch.Tensor.sin" or case.programs[0].values()[0].stated]
    assert not [one for one in found if isinstance(one, Result) and one.status == "error"]


def test_an_operator_has_the_name_that_other_sources_give_it(tmp_path):
    call = "x = torch.ones(1, 1, 2, 2); self.assertEqual(x[..., :1, :1] * 4, torch.conv2d(x.npu(), x.npu()))"
    (recording,) = record(file_of(tmp_path, a=call)).values()
    assert recording.case.op == "torch.nn.functional.conv2d"


def test_numpy_is_seeded_for_each_test_alone(tmp_path):
    def drawn(seed, **methods):
        case, blobs = record(file_of(tmp_path, **methods), seed=seed)["test_file/T.test_b[0]"]
        return load(case.programs[0].values()[0].stated.expected, blobs).tolist()

    assert drawn(0, b=SOUND) == drawn(0, a=SOUND, b=SOUND) != drawn(1, b=SOUND)


def test_a_crash_or_an_exception_costs_one_test(tmp_path):
    found = record(file_of(tmp_path, a="os.kill(os.getpid(), signal.SIGKILL)", b=f"{SOUND}; 1 / 0", c=SOUND))
    assert list(found) == [f"test_file/T.test_{name}" for name in ("a", "b[0]", "b", "c[0]")]
    crashed, _, raised, _ = found.values()
    assert (crashed.status, "signal 9" in crashed.reason) == ("error", True)
    assert raised.reason == "the test raised ZeroDivisionError: division by zero"
    assert raised.notes == {"test": "test_file.py:7"}


def test_a_hang_costs_the_rest_of_its_file(tmp_path):
    file_of(tmp_path, "test_a.py", a="time.sleep(600)", b=SOUND)
    found = record(tmp_path, file_timeout=1)
    assert {(one.status, one.reason) for one in found.values()} == {
        ("error", "the file ran past its time limit of 1 s; --file-timeout raises it")
    }


@pytest.mark.parametrize(
    ("text", "status", "reason"),
    [
        ("def broken(:", "error", "importing the file raised SyntaxError"),
        ("import sys; sys.exit(3)", "error", "importing the file raised SystemExit"),
        ("import os; os._exit(3)", "error", "the process that ran the test exited with status 3"),
        ("import no_such_package", "skipped", "no_such_package is not installed"),
        ("from torch_npu.contrib.module import Mish", "skipped", "the stand-in for torch_npu lacks"),
        ("from torch_npu.testing.common_utils import get_cycles", "skipped", "the stand-in for torch_npu lacks"),
        ("\ufeffx = 1\r\n", "skipped", "the file has no test"),
    ],
)
def test_a_file_that_cannot_be_run_says_why(tmp_path, text, status, reason):
    (result,) = record(write(tmp_path / "test_file.py", text)).values()
    assert (result.id, result.status) == ("test_file", status)
    assert result.reason.startswith(reason)


def test_recording_leaves_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = record(file_of(tmp_path, a=f"open('litter', 'w').close(); {SOUND}"))
    assert list(found) == ["test_file/T.test_a[0]"]
    assert [path.name for path in tmp_path.iterdir()] == ["test_file.py"]
    assert "torch_npu" not in sys.modules


def test_the_command_records_a_folder_where_torch_npu_is_installed_and_broken(tmp_path, monkeypatch):
    site, folder = tmp_path / "site", tmp_path / "tests" / "ops"
    (site / "torch_npu-1.dist-info").mkdir(parents=True)
    write(site / "torch_npu.py", "raise ImportError('libhccl.so: cannot open shared object file')")
    write(site / "torch_npu-1.dist-info" / "METADATA", "Name: torch_npu\nVersion: 1\n")
    write(site / "torch_npu-1.dist-info" / "entry_points.txt", "[torch.backends]\ntorch_npu = torch_npu:load\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(site), os.environ.get("PYTHONPATH", "")]))
    folder.mkdir(parents=True)
    file_of(folder, wanted=SOUND, other=SOUND)
    write(folder / "test_unrelated.py", "raise SystemExit('must not run')")
    report = tmp_path / "report.json"
    result = golden("record", folder.parent, "-o", tmp_path / "b.h5", "-k", "wanted", "--json", report)
    assert result.exit_code == 0, result.output
    assert [one["id"] for one in json.loads(report.read_text())["cases"]] == ["ops/test_file/T.test_wanted[0]"]
