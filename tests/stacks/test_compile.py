import json

import pytest
import torch

from goldenstore.recorders.references import all_references
from goldenstore.replay.compiling import CompiledOperators, find_backend
from goldenstore.replay.devices import DeviceSpec
from goldenstore.replay.devices.cpu import CpuDevice
from goldenstore.replay.runner import CaseRunner
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.support import golden, record_suite, write_bundle

SUITE = """
    op: torch.mul
    cases:
      - {name: a, args: [&x {shape: [5, 9], dtype: float16, normal: [0, 1]}, *x], forms: [call, inplace], grad: true}
      - {name: refusal, args: [*x, {shape: [2], fill: 1}], raises: {type: RuntimeError}}
"""


@pytest.fixture(scope="module")
def recordings():
    return record_suite(SUITE)


def replayed(recording, backend, **kernels):
    with CpuDevice(DeviceSpec("cpu")) as device:
        operators = CompiledOperators({f"torch.{name}": kernel for name, kernel in kernels.items()}, backend=backend)
        return CaseRunner(device, operators, Judge(Judging())).run(recording)


def test_inductor_passes(tmp_path, recordings):
    outcome = golden(
        "replay", write_bundle(tmp_path / "b.h5", recordings), "--device", "cpu", "--compile", "--json", "-"
    )
    report = json.loads(outcome.stdout)
    assert [case["status"] for case in report["cases"]] == ["passed", "passed", "skipped"]
    assert report["environment"]["compile"] == "inductor"


def test_it_is_the_compiled_graph_that_is_judged(recordings):
    def miscompile(graph, inputs):
        return lambda *args: [output * 1.01 for output in graph(*args)]

    assert replayed(recordings[0], find_backend("aot_eager")).status == "passed"
    assert replayed(recordings[0], miscompile).status == "failed"


def test_a_step_that_ran_eagerly_does_not_pass(recordings, monkeypatch):
    def breaks_the_graph(x, y):
        torch._dynamo.graph_break()
        return x * y

    assert replayed(recordings[0], find_backend("eager"), mul=breaks_the_graph).status == "error"
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    result = replayed(recordings[0], find_backend("eager"))
    assert (result.status, "no compiled graph ran" in result.reason) == ("error", True)


def test_the_reference_of_a_float32_stage_is_one_graph():
    reference, x = all_references()["torch_npu.npu_rotary_mul"], torch.ones(1, 2, 1, 4)
    compiled = torch.compile(lambda *args: reference(*args), backend="eager", fullgraph=True)
    assert torch.equal(compiled(x, x, x), reference(x, x, x))
