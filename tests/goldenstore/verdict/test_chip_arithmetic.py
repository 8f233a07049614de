"""A chip's documented arithmetic excuses what it explains, on that chip alone, and nothing else."""

import json

import pytest
import torch
import torch.nn.functional as F

from goldenstore.model.chip_arithmetic import ARITHMETIC, Arithmetic, arithmetic_in_force
from goldenstore.model.soc import FAMILIES
from goldenstore.recorders.calibration.marks import computed_in_float32
from tests.support import golden, record_call, replay_case, write_bundle

DTYPES = [torch.float16, torch.bfloat16, torch.float32]


def ftz(x):
    return torch.where(x.abs() < torch.finfo(x.dtype).tiny, x * 0, x)


def div(a, b):
    return ftz(ftz(a) / ftz(b))


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def tails(dtype):
    """Ordinary numbers, and some whose exponentials are subnormal."""
    x, edge = normal(4, 64), torch.tensor(torch.finfo(dtype).tiny).log()
    x[:, ::4] = edge - torch.linspace(0.3, 2, 16)
    return (x.clamp_max(0).to(dtype),)


def subnormals(dtype, seed=0):
    """Ordinary positive numbers, and some subnormal ones."""
    x = normal(4, 64, seed=seed).abs() + 0.5
    x[:, seed :: 3 + seed] = torch.finfo(dtype).tiny * (0.6 + x[:, seed :: 3 + seed] / 16)
    return (x.to(dtype),)


def small_rows(dtype):
    return ((normal(4, 64) * torch.tensor([[1], [1], [1], [0.3 * torch.finfo(dtype).tiny ** 0.5]])).to(dtype),)


def softmax(x):
    weights = ftz((x - x.amax(-1, keepdim=True)).exp())
    return div(weights, weights.sum(-1, keepdim=True))


def rms_norm(x):
    return x * (x.float().square().mean(-1, keepdim=True).to(x.dtype)).rsqrt()


def layer_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return div(centred, ftz(centred.square().mean(-1, keepdim=True)).sqrt())


FLUSHING = {
    "exp": (torch.exp, tails, lambda x: ftz(x.exp())),
    "log": (torch.log, subnormals, lambda x: ftz(x).log()),
    "sqrt": (torch.sqrt, subnormals, lambda x: ftz(x).sqrt()),
    "rsqrt": (torch.rsqrt, subnormals, lambda x: ftz(x).rsqrt()),
    "div": (torch.div, lambda dtype: subnormals(dtype) + subnormals(dtype, 1), div),
    "sigmoid": (torch.sigmoid, tails, lambda x: ftz(x.sigmoid())),
    "silu": (F.silu, tails, lambda x: x * ftz(x.sigmoid())),
    "x * sigmoid(x)": (lambda x: x * x.sigmoid(), tails, lambda x: x * ftz(x.sigmoid())),
    "x * sigmoid(x) as a division": (lambda x: x * x.sigmoid(), subnormals, lambda x: div(x, 1 + (-x).exp())),
    "softmax": (lambda x: x.softmax(-1), lambda dtype: (tails(dtype)[0] + 3 * (tails(dtype)[0] < -9),), softmax),
    "rms_norm": (rms_norm, small_rows, lambda x: div(x, ftz(x.square().mean(-1, keepdim=True)).sqrt())),
    "layer_norm": (lambda x: F.layer_norm(x, [64], eps=0), small_rows, layer_norm),
}


def recorded(reference, *inputs):
    return record_call("mine", *inputs, reference=reference)


def status(recording, kernel, soc=None):
    return replay_case(recording, kernel, soc=soc).status


# So far out in these tails, the ordinary budget already has room for a zero on any chip.
WITHIN_BUDGET = {
    torch.float16: (),
    torch.bfloat16: ("exp", "softmax", "sigmoid", "silu", "x * sigmoid(x)"),
    torch.float32: ("sigmoid", "silu", "x * sigmoid(x)"),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, dtype) for dtype in DTYPES for name in FLUSHING if name not in WITHIN_BUDGET[dtype]],
    ids=str,
)
def test_flushing_passes_on_a_950_alone_and_hides_no_fault(name, dtype):
    reference, data, kernel = FLUSHING[name]
    recording = recorded(reference, *data(dtype))
    result = replay_case(recording, kernel, soc="Ascend950")
    assert (result.status, result.reason) == ("passed", "")
    assert result.outputs[0].figures["flushed"] > 0
    assert status(recording, kernel) == status(recording, kernel, "Ascend910B") == "failed"
    assert status(recording, lambda *x: reference(*(t.double() for t in x)).to(dtype), "Ascend950") == "passed"
    assert status(recording, lambda *x: kernel(*x) * 1.2, "Ascend950") == "failed"


@pytest.mark.parametrize(
    "reference", [lambda x: x + x / 4096, lambda x: x.exp() * 0 + x, torch.clone, lambda x: x * 1.1]
)
def test_an_add_a_product_or_a_copy_that_flushes_fails_on_a_950(reference):
    recording = recorded(reference, *subnormals(torch.float16))
    assert status(recording, lambda x: ftz(reference(x)), "Ascend950") == "failed"


@pytest.mark.parametrize("wrong", [0.0, -30.0, torch.inf, torch.nan])
def test_a_flushed_element_may_not_hold_just_anything(wrong):
    recording = recorded(torch.log, *subnormals(torch.float16))
    assert status(recording, lambda x: torch.where(ftz(x) == 0, wrong, x.log()), "Ascend950") == "failed"


def test_a_float32_stage_keeps_the_subnormals_of_float16():
    recording = recorded(computed_in_float32(lambda x: x.exp()), *tails(torch.float16))
    assert status(recording, lambda x: ftz(x.exp()), "Ascend950") == "failed"


@pytest.mark.parametrize("dtype", DTYPES)
def test_ordinary_data_stores_nothing(dtype):
    recording = recorded(lambda x: (x.softmax(-1) / (x.exp() + 1).sqrt()).log(), normal(4, 64).to(dtype))
    assert [value.rule.flushed for value in recording.case.programs[0].values()] == [None]


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "rsqrt", "div", "sigmoid"])
def test_a_bundle_without_flushed_values_is_judged_by_the_operators_name(name):
    _, data, kernel = FLUSHING[name]
    recording = record_call(f"torch.{name}", *data(torch.float16))
    recording.case.programs[0].values()[0].rule.flushed = None
    assert (status(recording, kernel, "Ascend950"), status(recording, kernel)) == ("passed", "failed")
    assert status(recording, lambda *x: kernel(*x) * 1.02, "Ascend950") == "failed"


def test_soc_chooses_saturation_but_a_card_has_the_last_word():
    recording = record_call("torch.exp", torch.linspace(0, 14, 64).half())
    statuses = {soc: status(recording, lambda x: x.exp().clamp_max(65504), soc) for soc in FAMILIES}
    assert {soc for soc in FAMILIES if statuses[soc] == "passed"} == {"Ascend910A", "Ascend310P", "Ascend310B"}
    assert set(ARITHMETIC) == set(FAMILIES)
    assert arithmetic_in_force("Ascend310B", "Ascend310B", card_saturates=False) == Arithmetic()
    assert arithmetic_in_force(None, "Ascend950", card_saturates=True) == Arithmetic(saturates=True, flushes=True)


def test_judge_takes_soc_and_names_the_arithmetic(tmp_path):
    (x,) = tails(torch.float16)
    bundle, folder, report = (
        write_bundle(tmp_path / "b.h5", [recorded(torch.exp, x)]),
        tmp_path / "x",
        tmp_path / "r.json",
    )
    assert golden("export", bundle, "-o", folder).exit_code == 0
    ftz(x.exp()).numpy().tofile(next(folder.glob("*/")) / "actual.0.bin")
    assert golden("judge", bundle, folder).exit_code == 1
    finished = golden("judge", bundle, folder, "--soc", "950pr", "--json", report)
    assert finished.exit_code == 0
    assert "flush subnormals" in " ".join(finished.output.split())
    environment = json.loads(report.read_text())["environment"]
    assert environment["arithmetic"].startswith("Ascend950 (")
    assert "soc" not in environment
    assert "the families are" in golden("judge", bundle, folder, "--soc", "951").output
