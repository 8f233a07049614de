import contextlib
import json
import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from goldenstore import capture
from goldenstore.bundle import Bundle
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load, same_bits
from goldenstore.model.result import Result
from goldenstore.recorders.capture.choice import Choice, Place
from goldenstore.recorders.capture.collector import Collector, ObservedCall
from goldenstore.recorders.capture.observer import observing
from goldenstore.recorders.capture.recording import spool_plans
from goldenstore.recorders.capture.spool import Spool
from goldenstore.recorders.pipeline.options import RecordOptions
from goldenstore.recorders.pipeline.plan_recording import record_plan
from tests.support import ROOT, golden, golden_process, replay_case, write


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.up = nn.LayerNorm(8), nn.Linear(8, 8)

    def forward(self, x):
        heads = self.up(self.norm(x)).unflatten(-1, (2, 4)).transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True)
        return x + functional.gelu(mixed.transpose(1, 2).flatten(2))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks, self.head = nn.ModuleList([Block(), Block()]), nn.Linear(8, 3)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


@pytest.fixture
def spool(tmp_path):
    torch.manual_seed(0)
    return Spool(tmp_path)


def watched(spool, **caps):
    return observing(Collector(spool, "run", Choice(**caps)))


def recorded(spool):
    outcomes = [outcome for plan in spool_plans(spool) for outcome in record_plan(plan, RecordOptions())]
    return {(x if isinstance(x, Result) else x.case).id: x for x in outcomes}


def inputs_of(recording):
    return place(recording.case.programs[0], recording.blobs).views


def test_a_planted_fault_is_blamed_on_its_operator_and_module(spool):
    net, x = Net(), torch.randn(2, 5, 8)
    with watched(spool):
        net(x).square().mean().backward()
    cases = recorded(spool)
    assert {replay_case(recording).status for recording in cases.values()} == {"passed"}

    gelu = cases["run/Net.blocks.0/gelu-0"]
    result = replay_case(gelu, lambda x: functional.gelu(x, approximate="tanh"))
    assert (result.status, result.op, result.module) == (
        "failed",
        "torch.nn.functional.gelu",
        "blocks.0",
    )
    gradient = cases["run/Net.blocks.1/backward/gelu_backward-0"]
    assert gradient.case.op == "torch.ops.aten.gelu_backward.default"
    assert replay_case(gradient, lambda upstream, x: upstream * (x > 0)).status == "failed"
    assert "run/Net.blocks.1.norm/backward/native_layer_norm_backward-0" in cases
    assert not [recording.case.op for recording in cases.values() if "cpu" in recording.case.op]


def test_inputs_are_kept_as_they_were_before_the_call(spool):
    base = torch.arange(24.0).reshape(4, 6)
    with watched(spool):
        base[1:3, ::2].mul_(base[1:3, 1::2])
        base.zero_()
    recording = recorded(spool)["run/mul_-0"]
    first, second = inputs_of(recording)
    assert (first.tolist(), first.stride(), first.storage_offset()) == ([[6, 8, 10], [12, 14, 16]], (6, 2), 6)
    assert first.untyped_storage().data_ptr() == second.untyped_storage().data_ptr()
    expected = load(recording.case.programs[0].values()[0].expected, recording.blobs)
    assert expected.tolist() == [[42, 72, 110], [156, 210, 272]]


def test_a_view_of_a_large_buffer_costs_only_its_own_size(spool):
    flat = torch.randn(1 << 20)
    with watched(spool):
        flat[500_003:500_013].neg()
    (recording,) = recorded(spool).values()
    assert torch.equal(inputs_of(recording)[0], flat[500_003:500_013])
    assert recording.case.nbytes < 4096


@pytest.mark.parametrize(("max_calls", "kept"), [(1, 4), (2, 5)])
def test_calls_differ_by_shape_dtype_and_attribute(spool, max_calls, kept):
    x = torch.randn(4, 3)
    operands = [(x, 0), (x + 1, 0), (x + 2, 0), (x, 1), (x[:2], 0), (x.double(), 0)]
    with watched(spool, max_calls=max_calls):
        for operand, dim in operands:
            operand.softmax(dim)
    assert [recording.case.op for recording in recorded(spool).values()] == ["torch.softmax"] * kept


def test_a_scalar_that_changes_every_step_does_not_fill_the_bundle(spool):
    x = torch.randn(3)
    with watched(spool):
        for step in range(100):
            x * (1 + step / 100)
    assert len(spool.entries()) == 16


def test_a_call_over_the_cap_on_bytes_is_listed_and_smaller_ones_still_fit(spool):
    large, small = torch.randn(3000), torch.randn(10)
    with watched(spool, max_bytes=16 << 10):
        large.sin(), small.cos()
    cases = recorded(spool)
    assert (cases["run/sin-0"].status, cases["run/sin-0"].reason) == ("skipped", "over --max-bytes (16 KiB)")
    assert cases["run/cos-0"].case.op == "torch.cos"


def test_views_questions_and_failed_calls_make_no_case(spool):
    x = torch.randn(4, 3)
    with watched(spool):
        x.t(), x.view(12), x[0], x.size(), x.contiguous(), x.float(), x.tolist(), torch.empty(3)
        functional.dropout(x, training=False)
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            x @ x
        x.t().contiguous()
    assert [entry.op for entry in spool.entries()] == ["torch.Tensor.contiguous"]


def test_under_autocast_the_dtypes_that_ran_are_kept(spool):
    layer, x = nn.Linear(8, 8), torch.randn(2, 8)
    with watched(spool), torch.autocast("cpu", torch.bfloat16):
        layer(x)
    assert {x.dtype for x in inputs_of(recorded(spool)["run/Linear/addmm-0"])} == {torch.bfloat16}


def test_one_of_atbs_operators_gets_torch_npus_reference(spool):
    call = ObservedCall("torch.ops.atb._npu_group_topk", [torch.tensor([[1.0, 2, 4, 3]]).half(), 1, 2, 1], {})
    Collector(spool, "run", Choice()).observe(call, Place(), lambda: None)
    (recording,) = recorded(spool).values()
    assert recording.case.op == "torch_npu._npu_group_topk"
    assert load(recording.case.programs[0].values()[0].expected, recording.blobs).tolist() == [[0, 0, 4, 3]]


def test_a_tensor_that_bounds_a_slice_stands_for_its_number(spool):
    x, start = torch.zeros(4), torch.tensor(1)
    with watched(spool):
        x[start:3] = 7
    (recording,) = recorded(spool).values()
    assert load(recording.case.programs[0].values()[0].expected, recording.blobs).tolist() == [0, 7, 7, 0]


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, upstream):
        return 3 * upstream * ctx.saved_tensors[0].square()


def test_a_custom_backward_is_seen_and_nothing_after_the_block(spool):
    x = torch.randn(5, requires_grad=True)
    with watched(spool):
        torch.autograd.backward(Cube.apply(x), torch.ones(5))
        later = x.tanh().sum()
    seen = [entry.id for entry in spool.entries()]
    later.backward()
    assert seen.count("run/backward/pow-0") == 1 and "run/backward/pow-1" not in seen
    assert [entry.id for entry in spool.entries()] == seen


def training():
    net = Net()
    optimiser = torch.optim.AdamW(net.parameters())
    for reentrant in (True, False):
        hidden = functional.dropout(torch.randn(2, 5, 8, requires_grad=True))
        checkpoint(net, hidden, use_reentrant=reentrant).sum().backward()
        optimiser.step()
    return [*net.parameters(), torch.rand(1)]


def fused_attention():
    encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 2).eval()
    with torch.inference_mode():
        return [encoder(torch.randn(2, 5, 8), src_key_padding_mask=torch.arange(10).view(2, 5) > 7)]


def formulas_that_notice_observers():
    x, fill = torch.randn(9, 9, requires_grad=True), torch.tensor(2.0, requires_grad=True)
    results = [x.prod(1), x.cumprod(0), x.masked_fill(x > 0, fill), x.det(), x.max()]
    with torch.autocast("cpu"):
        results += [torch.linalg.svdvals(x.detach()), functional.bilinear(x, x, torch.randn(2, 9, 9))]
    return [*results, *torch.autograd.grad([y.sin().sum() for y in results[:-2]], [x, fill])]


def scripted():
    layer = torch.jit.script(nn.TransformerEncoderLayer(4, 2, 8))
    return [layer(torch.randn(2, 4))]


def transforms():
    x = torch.randn(4, 3)
    return [torch.func.vmap(torch.func.grad(lambda row: row.sin().sum()))(x), (x.to_sparse() * 2).to_dense()]


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors", "ignore:.*torch.jit.script")
@pytest.mark.parametrize("program", [training, fused_attention, formulas_that_notice_observers, scripted, transforms])
def test_the_programs_results_keep_every_bit(spool, program):
    results = []
    for context in (contextlib.nullcontext(), watched(spool)):
        torch.manual_seed(1)
        with context:
            results.append(program())
    assert spool.entries()
    assert [same_bits(actual, expected) for actual, expected in zip(*results, strict=True)] == [True] * len(results[0])


def test_the_context_manager_writes_its_bundle_even_if_the_block_raises(tmp_path):
    x, state = torch.ones(3), torch.get_rng_state()
    with pytest.raises(KeyError), capture(tmp_path / "calls.h5", name="demo") as report:
        x @ x
        raise KeyError
    assert [(x.id, x.op, x.status) for x in report.cases] == [("demo/matmul-0", "torch.matmul", "recorded")]
    assert torch.equal(state, torch.get_rng_state())
    assert [path.name for path in tmp_path.iterdir()] == ["calls.h5"]


SCRIPT = """
    import os, sys
    print({"numpy", "torch"} & set(sys.modules), __name__, __file__, sys.argv, sys.path[0], sorted(os.environ.items()))
    import torch
    torch.manual_seed(0)
    print(torch.randn(3).exp())
    raise ValueError("the program's own")
"""


def test_a_script_cannot_tell_that_it_is_captured(tmp_path, monkeypatch):
    monkeypatch.delenv("TORCH_DEVICE_BACKEND_AUTOLOAD", raising=False)
    script, bundle, report = write(tmp_path / "train.py", SCRIPT), tmp_path / "calls.h5", tmp_path / "calls.json"
    captured = golden_process("capture", "-o", bundle, "--json", report, "--", script, "-o", "--help")
    plain = subprocess.run(
        [sys.executable, script, "-o", "--help"],
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert captured.communicate()[0].startswith(plain.stdout)
    assert captured.returncode == plain.returncode == 1
    assert json.loads(report.read_text())["summary"] == {"recorded": 2}
    with Bundle(bundle) as opened:
        assert [entry.id for entry in opened.entries()] == ["train/randn-0", "train/exp-0"]


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("sys.exit(7)", 7), ("os.kill(os.getpid(), 9)", 137)])
def test_the_exit_status_is_the_programs(tmp_path, ending, status):
    script = write(tmp_path / "quiet.py", f"import os, sys\n{ending}")
    result = golden("capture", "-o", tmp_path / "calls.h5", "--", "python", script)
    assert (result.exit_code, "was not written" in result.output) == (status, True)
    assert list(tmp_path.iterdir()) == [script]


def test_a_missing_script_is_refused(tmp_path):
    result = golden("capture", "-o", tmp_path / "calls.h5", "--", tmp_path / "train.py")
    assert (result.exit_code, "no such script" in result.output) == (2, True)
