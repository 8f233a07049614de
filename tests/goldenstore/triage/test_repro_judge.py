"""A reproduction's copy of the judge gives replay's verdict, in replay's words, where only torch is installed."""

import ast
import io
import json
import math
import subprocess
import sys
import typing

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from goldenstore.execution.tensors import store, torch_dtype
from goldenstore.model.case import Recording
from goldenstore.model.dtypes import ITEM_SIZES
from goldenstore.model.expectation import AsStated, Interval, Rule, Stated
from goldenstore.replay.options import ReplayOptions
from goldenstore.triage.repro import judge_archive
from goldenstore.triage.repro.data_file import data_file
from goldenstore.triage.repro.script import write_repro
from goldenstore.verdict import BUILT_IN_STANDARDS
from goldenstore.verdict.judging import Judging
from goldenstore.verdict.widening import Widening
from goldenstore.verdict.wording import describe
from tests.support import record_call, replay_case, write

# Runs each script in one process that has torch and none of golden's other needs. The kernel returns a saved output.
BARE_RUNNER = """
import itertools, json, runpy, sys, types
sys.modules.update(dict.fromkeys(["goldenstore", "numpy", "msgspec", "xxhash", "h5py", "ruamel", "click"]))
import torch
torch.set_num_threads(1)
jobs, names = torch.load(sys.argv[1], weights_only=True), json.load(sys.stdin)
said = []
for folder, expectations, outputs in jobs:
    script = runpy.run_path(f"{folder}/repro.py")
    data = torch.load(f"{folder}/data.pt", weights_only=True)
    script["run"].__globals__["load"] = lambda *_: types.SimpleNamespace(kernel=lambda *_, **__: output)
    for data["expectation"], output in itertools.product(expectations, outputs):
        try:
            said.append(script["run"](data, "cpu", []).wrong)
        except Exception:
            said.append([__import__("traceback").format_exc()])
numpy = sys.modules["golden_judge.triage.repro.carried.stand_ins.numpy"]
draws = numpy.random.default_rng(0).random((2, 3)).tolist()
print(json.dumps({"said": said, "lacking": [x for x in names if not hasattr(numpy, x)], "draws": draws}))
"""


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


def changed(tensor, place, value):
    flat = tensor.flatten().clone()
    flat[place] = value
    return flat.view(tensor.shape)


def with_value(recording, **fields):
    (program,) = recording.case.programs
    program = replace(program, checks=tuple(replace(value, **fields) for value in program.values()))
    return Recording(replace(recording.case, programs=(program,)), recording.blobs)


def dtype_cases():
    """For every dtype, a copy and, where torch computes in it, a product. Each has outputs, the right one first."""
    for name in filter(lambda name: hasattr(torch, name), ITEM_SIZES):
        dtype, x = torch_dtype(name), normal(4, 30).abs() * 9 + 1
        x = x.to(torch.uint8).view(dtype) if "float4" in name else x.to(dtype)
        one_wrong = x.view(torch.uint8).clone()
        one_wrong[1] ^= 1 if name == "bool" else 0x11
        yield f"copy {name}", record_call("torch.clone", x), [x, one_wrong.view(dtype)]
        if name in ("float16", "bfloat16", "float32", "float64", "complex64", "complex128"):
            y = x.flip(0) / 7
            right, eps = x * y, torch.finfo(dtype).eps
            wrong = [right * (1 + 3 * eps), changed(right, 7, math.nan), changed(right, 9, -right[0, 9])]
            yield f"product {name}", record_call("torch.mul", x, y), [right, *wrong]


def looked_up(keys, table):
    best = keys.argmax(1)
    return table.gather(1, best[:, None])[:, 0] * 3, best


def shifted(x):
    return x + torch.randn(x.shape)


def rule_cases():
    """Cases of the remaining rules, and of the branches that the cases above do not reach."""
    torch.manual_seed(0)
    x, ones = normal(20, 50), torch.ones(20, 50)
    a, b = x.bfloat16(), x.flip(0).bfloat16()
    truncated = ((a.float() * b).view(torch.int32) >> 16 << 16).view(torch.float32).bfloat16()
    yield "truncation", record_call("torch.mul", a, b), [a * b, truncated, a, a.float(), a[0]]
    large = (normal(300_000) * 5).half()
    right = large.float().exp().half()
    yield "large", record_call("torch.exp", large), [right, changed(right, 299_000, -1), right.nan_to_num()]
    for name, few in {"scalar": x[0, 0].clone(), "empty": x[:0].clone()}.items():
        yield name, record_call("torch.exp", few), [few.exp(), few.exp() + 1 if few.numel() else x]
    zeros = torch.tensor([-0.0, math.nan, math.inf])
    yield "signed zero", record_call("torch.clone", zeros), [zeros, zeros + 0, zeros.nan_to_num()]

    tied = torch.tensor([[1.0, 3, 3, 0, 3]])
    for ordered in (True, False):
        chosen = [(tied.topk(2)[0], torch.tensor([pair])) for pair in ([4, 1], [1, 1], [0, 1], [1, 5])]
        yield f"ties {ordered}", record_call("torch.topk", tied, 2, sorted=ordered), chosen
    values, indices = torch.tensor([[2.0, 3]]), torch.tensor([[1, 0]])
    pairs = [(values, indices), (values.flip(1), indices)]
    yield "pairing", record_call("torch.topk", torch.tensor([[3.0, 2, 1]]), 2, sorted=False), pairs
    peaks = [(tied.cummax(1)[0], torch.tensor([[0, 1, 1, at, 4]])) for at in (2, 3, 4)]
    yield "windows", record_call("torch.cummax", tied, 1), peaks
    table = torch.tensor([[0.1, 0.2, 0.3, 0.4, 0.5]])
    lookups = [(table[:, at] * 3, torch.tensor([shown])) for at, shown in ((4, 4), (2, 4), (0, 4))]
    yield "alternatives", record_call("torch.mul", tied, table, reference=looked_up), lookups
    noise = torch.randn(2000, dtype=torch.complex64)
    yield "complex noise", record_call("torch.randn_like", noise), [noise, noise.real + 0j]
    yield (
        "complex shift",
        record_call("torch.neg", noise, reference=shifted),
        [shifted(noise), shifted(noise).conj().resolve_conj()],
    )
    dropout = torch.nn.functional.dropout
    masks = [dropout(ones, 0.5), (torch.rand(20, 50) < 0.8) * 2.0, dropout(ones[0], 0.5).repeat(20, 1), ones]
    yield "dropout", record_call("torch.nn.functional.dropout", ones, 0.5), masks
    weights = changed(torch.arange(40.0).repeat(8, 1), 1, 0)
    for again in (True, False):
        drawn = torch.multinomial(weights, 20, again)
        draws = [drawn, torch.arange(2, 22).repeat(8, 1), changed(drawn, 3, 0)]
        yield f"draws {again}", record_call("torch.multinomial", weights, 20, again), draws
    uniform = torch.rand(20, 50)
    yield "uniform", record_call("torch.rand_like", x), [uniform, uniform**3, uniform + 1, uniform[0].repeat(20, 1)]
    yield "normal", record_call("torch.normal", x, ones), [torch.normal(x, ones), x + 1]
    order = torch.randperm(500)
    yield "permutation", record_call("torch.randperm", 500), [order, order // 2 * 2, order.sort().values]

    whole = torch.arange(12, dtype=torch.int8)
    copy = record_call("torch.clone", whole)
    interval = Interval(store(whole, copy.blobs), store(whole + 1, copy.blobs))
    yield "interval", with_value(copy, rule=interval), [whole + 1, whole - 1]
    tolerances = {
        "prec16": {"prec": 1e-4, "prec16": 0.1},
        "atol": {"atol": 0.01, "rtol": 0.1},
        "actual": {"atol": 0.0, "rtol": 0.1, "relative_to_actual": True},
    }
    for name, given in tolerances.items():
        copy = record_call("torch.clone", a)
        stated = Stated(store(a, copy.blobs), **given)
        yield f"stated {name}", with_value(copy, rule=AsStated(), stated=stated), [a * 1.05, a * 1.5]


JUDGINGS = {
    **{name: {"standards": (name,)} for name in BUILT_IN_STANDARDS},
    "rtol": {"rtol": 0.02},
    "atol": {"atol": 1e-7, "standards": ("atb",)},
    "widen": {"widenings": (Widening("torch.*", (), 8.0, "accepted"),)},
}
SLOW_CASES = {"large", "draws True", "draws False", "normal", "permutation", "complex noise", "complex shift"}


def numpy_names():
    trees = (ast.parse(source) for module, source in judge_archive.judge_sources().items() if "stand_ins" not in module)
    attributes = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    return sorted({node.attr for node in attributes if getattr(node.value, "id", None) == "np"})


@pytest.fixture(scope="module")
def cases():
    with torch.random.fork_rng():
        return [*dtype_cases(), *rule_cases()]


@pytest.fixture(scope="module")
def verdicts(cases, tmp_path_factory):
    """What replay and the script say of each output under each way of judging, and the rest of the runner's answer."""
    root = tmp_path_factory.mktemp("scripts")
    kernel, jobs, replayed = write(root / "planted.py", "kernel = None"), [], {}
    for name, recording, outputs in cases:
        folder, expectations = root / str(len(jobs)), []
        write_repro(folder, recording, ReplayOptions("cpu", kernels={recording.case.op: f"{kernel}:kernel"}), None, {})
        jobs.append((str(folder), expectations, outputs))
        inputs = torch.load(folder / "data.pt", weights_only=True)
        for how, judging in JUDGINGS.items():
            if name in SLOW_CASES and how not in ("calibrated", "msprobe"):
                continue
            # The way of judging changes only this entry of the data, so one script serves them all.
            data = data_file(recording, inputs, Judging(**judging), None, {})
            expectations.append(torch.load(io.BytesIO(data), weights_only=True)["expectation"])
            for number, output in enumerate(outputs):
                replayed[name, how, number] = replay_case(recording, lambda *_, x=output, **__: x, **judging)
    torch.save(jobs, root / "jobs.pt")
    command = [sys.executable, "-I", "-c", BARE_RUNNER, root / "jobs.pt"]
    done = subprocess.run(command, input=json.dumps(numpy_names()), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answer = json.loads(done.stdout.splitlines()[-1])
    return {key: pair for key, *pair in zip(replayed, replayed.values(), answer["said"], strict=True)}, answer


def words(finding):
    """Without the region of the errors, which is part of the diagnosis."""
    return describe(replace(finding, figures={key: x for key, x in finding.figures.items() if key != "where"}))


@pytest.mark.parametrize("how", JUDGINGS)
def test_the_script_says_what_replay_says(verdicts, how):
    pairs = {key: pair for key, pair in verdicts[0].items() if key[1] == how}
    for key, (result, said) in pairs.items():
        if result.status == "error":  # The standard cannot judge this dtype, and the script must not pass it either.
            assert said and said[0].startswith("Traceback"), (key, result.reason)
        else:
            assert result.status == ("failed" if said else "passed"), (key, said)
            assert said == [words(finding) for finding in result.outputs if finding.problem], key
    assert {"passed", "failed"} <= {result.status for result, _ in pairs.values()}


def test_every_rule_and_dtype_is_seen_to_pass_and_to_fail(cases, verdicts):
    """A new rule needs a case in `rule_cases`, or nothing would show that it runs in a reproduction."""
    values = [value for _, recording, _ in cases for value in recording.case.programs[0].values()]
    assert {type(value.rule) for value in values} == set(typing.get_args(Rule))
    assert {value.dtype for value in values} == {name for name in ITEM_SIZES if hasattr(torch, name)}
    for name, _, outputs in cases:
        statuses = [verdicts[0][name, "calibrated", number][0].status for number in range(len(outputs))]
        assert statuses[0] == "passed" and "failed" in statuses and "error" not in statuses, (name, statuses)


def test_widening_changes_the_scripts_verdict(verdicts):
    assert verdicts[0]["product float16", "calibrated", 1][1] and not verdicts[0]["product float16", "widen", 1][1]


def test_each_numpy_function_of_the_judge_exists_without_numpy(verdicts):
    assert verdicts[1]["lacking"] == [], "add these to carried/stand_ins/numpy_on_torch.py"
    assert verdicts[1]["draws"] == np.random.default_rng(0).random((2, 3)).tolist()


@pytest.mark.parametrize("line", ["import scipy", "def later():\n    import h5py", "import goldenstore.bundle.reader"])
def test_an_import_that_the_script_cannot_have_is_refused(tmp_path, monkeypatch, line):
    module, file_of = "goldenstore.verdict.calibrated.budget", judge_archive._file_of
    planted = write(tmp_path / "budget.py", line)
    monkeypatch.setattr(judge_archive, "_file_of", lambda name: planted if name == module else file_of(name))
    with pytest.raises(ImportError, match=r"which repro\.py cannot have"):
        judge_archive.judge_sources()
