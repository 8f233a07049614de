"""Recording leaves a program as it is, and replay follows programs of other kinds than a plain decoder."""

import pytest
import torch
from torch import nn

from examples.tiny_lm.model import WIDTH
from goldenstore.modules.blocks import capture_modules, replay_modules
from tests.goldenstore.modules.ports import Experts, Residual, blamed, override, record, replay


def seeded(make, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return make().to(dtype)


def data(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, generator=torch.Generator().manual_seed(1)).to(dtype)


class Counter(nn.Module):
    """Keeps its state in its own attributes."""

    def __init__(self):
        super().__init__()
        self.linear, self.dropout, self.calls = nn.Linear(WIDTH, WIDTH), nn.Dropout(), 0
        self.register_buffer("total", torch.zeros(WIDTH))

    def forward(self, x):
        self.calls += 1
        self.total += self.linear(x).sum(0)
        return self.dropout(x + self.total / self.calls)


def test_recording_changes_no_result_no_state_and_no_random_draw(tmp_path):
    def program(model):
        outputs = [model(data(4, WIDTH)) for _ in range(2)]
        return torch.cat([*outputs, model.total[None] * model.calls, torch.rand(1, WIDTH)])

    torchs_call, expected = nn.Module.__call__, program(seeded(Counter))
    with capture_modules(tmp_path / "b.h5"):
        assert torch.equal(program(seeded(Counter)), expected)
    assert nn.Module.__call__ is torchs_call

    port = seeded(Counter)
    torch.manual_seed(5)
    assert replay(tmp_path / "b.h5", port, program).summary == {"passed": 6}
    port = seeded(Counter)
    port.calls = 1
    assert blamed(replay(tmp_path / "b.h5", port, program)) == {""}


def test_experts_follow_the_recording_at_a_tie_and_nowhere_else(tmp_path):
    def tied():
        model = seeded(Experts)
        model.gate.weight.data[1] = model.gate.weight.data[2]
        return model

    @torch.no_grad()
    def program(model):
        model(data(12, WIDTH))

    record(tmp_path / "b.h5", tied(), program)
    for lean in ([0, 1e-5, 0, 0], [0, 0, 1e-5, 0]):
        override(port := tied(), route=lambda _, scores, lean=lean: (scores + torch.tensor(lean)).topk(2))
        assert replay(tmp_path / "b.h5", port, program, both=True).summary == {"passed": 6}
    override(port := tied(), route=lambda _, scores: scores.topk(2, largest=False))
    assert blamed(replay(tmp_path / "b.h5", port, program)) == {""}


@pytest.mark.parametrize(("gain", "wrong"), [(1.0, set()), (1.2, {""})])
def test_a_fused_router_may_break_a_tie_otherwise_and_is_still_judged(tmp_path, gain, wrong):
    @torch.no_grad()
    def program(model):
        model(data(48, WIDTH))

    def fused(self, x):
        scores = (x @ self.gate.weight.T).float().softmax(-1)
        chosen = (scores + torch.tensor([0, 0, 1e-4, 0])).argsort(descending=True)[:, :2]
        shares = torch.zeros_like(scores).scatter(1, chosen, scores.gather(1, chosen))
        outputs = torch.stack([nn.Linear.forward(expert, x) for expert in self.experts], 1)
        return (gain * (shares[..., None] * outputs).sum(1)).to(x.dtype)

    model = seeded(Experts)
    model.gate.weight.data[1] = model.gate.weight.data[2]
    override(model, route=lambda _, scores: (scores + torch.tensor([0, 1e-4, 0, 0])).topk(2))
    record(tmp_path / "b.h5", model, program)
    override(model, forward=fused)
    assert blamed(replay(tmp_path / "b.h5", model, program, both=True)) == wrong


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_modules_that_work_in_place_or_are_called_twice(tmp_path, dtype):
    def program(model):
        model(data(2, 4, 6, 6, dtype=dtype).requires_grad_()).square().sum().backward()

    record(tmp_path / "b.h5", seeded(Residual, dtype), program)
    # The norm takes the mean out, so the gradient of the bias before it is nothing but rounding, and proves nothing.
    report = replay(tmp_path / "b.h5", seeded(Residual, dtype), program, both=True)
    assert [x.id for x in report.cases if x.status != "passed"] == ["model/step0/backward/conv1"]
    port = seeded(Residual, dtype)
    override(port, forward=lambda self, x: self.relu(self.conv2(self.norm(self.conv1(x)).relu()) + x))
    assert replay(tmp_path / "b.h5", port, program).summary == {"passed": 9, "inconclusive": 1, "skipped": 2}
    port.conv2.padding_mode = "circular"
    assert blamed(replay(tmp_path / "b.h5", port, program)) == {"conv2"}


class PaddedAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(WIDTH, WIDTH)

    def attend(self, x, mask):
        return (x @ x.mT / WIDTH).masked_fill(~mask[:, 0], -1e9).softmax(-1) @ x

    def forward(self, x, mask):
        return self.out(self.attend(x, mask))


@pytest.mark.parametrize(("zeroed", "wrong"), [(2, set()), (3, {""})])
def test_only_padding_may_have_any_value(tmp_path, zeroed, wrong):
    mask = torch.ones(1, 1, 5, 5, dtype=torch.bool).tril()
    mask[..., :2] = False

    @torch.no_grad()
    def program(model):
        model(data(1, 5, WIDTH), mask)

    record(tmp_path / "b.h5", port := seeded(PaddedAttention), program)
    kept = (torch.arange(5) >= zeroed)[:, None]
    override(port, attend=lambda self, x, mask: PaddedAttention.attend(self, x, mask) * kept)
    assert blamed(replay(tmp_path / "b.h5", port, program, both=True)) == wrong


def test_a_part_that_is_called_directly_has_its_full_path(tmp_path):
    report = record(tmp_path / "b.h5", seeded(Experts), lambda model: model.experts[2](data(1, WIDTH)))
    assert [result.id for result in report.cases] == ["model/step0/experts.2"]


def test_recording_stops_when_the_weights_change(tmp_path):
    def program(model):
        for _ in range(2):
            model(data(2, WIDTH))
            model.weight.data += 1

    first, second = record(tmp_path / "b.h5", seeded(lambda: nn.Linear(WIDTH, WIDTH)), program).cases
    assert (first.status, second.status) == ("recorded", "skipped") and "weights have changed" in second.reason


def test_a_warm_up_is_let_through_and_a_missing_step_leaves_no_verdict(tmp_path):
    model = seeded(lambda: nn.Linear(WIDTH, WIDTH))
    record(tmp_path / "b.h5", model, lambda model: [model(data(rows, WIDTH)) for rows in (2, 1)])
    with replay_modules(tmp_path / "b.h5", device="cpu") as report:
        model(data(7, WIDTH))
        model(data(2, WIDTH))
    assert report.summary == {"passed": 1, "skipped": 1}
    assert not report.complete and "did not finish step 1" in report.stopped_by


def test_an_exception_blames_the_innermost_module(tmp_path):
    model = seeded(Experts)
    record(tmp_path / "b.h5", model, lambda model: model(data(3, WIDTH)))
    override(model.gate, forward=lambda self, x: x @ x)
    with pytest.raises(RuntimeError), replay_modules(tmp_path / "b.h5", device="cpu") as report:
        model(data(3, WIDTH))
    assert [(result.module, result.status) for result in report.bad()] == [("gate", "error")]


def test_a_block_without_a_module_call_writes_nothing(tmp_path):
    with pytest.raises(KeyError), capture_modules(tmp_path / "b.h5"):
        raise KeyError
    assert not list(tmp_path.iterdir())
