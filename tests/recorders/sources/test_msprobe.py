import json
import math
import os

import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load
from goldenstore.export.kept_judging import judge_kept
from goldenstore.model.arguments import Constant
from goldenstore.model.result import Result
from goldenstore.verdict.judge import Judge
from goldenstore.verdict.judging import Judging
from tests.support import golden, record_source, replay_case


def tensor(shape=(3,), dtype="float32", **fields):
    return {"type": "torch.Tensor", "dtype": f"torch.{dtype}", "shape": list(shape), **fields}


def forward(*args, **kwargs):
    return {"input_args": list(args), "input_kwargs": kwargs, "output": []}


def write_dump(tmp_path, data, files=(), **top):
    folder = tmp_path / "dump/step0/rank0"
    (folder / "dump_tensor_data").mkdir(parents=True)
    (folder / "dump.json").write_text(json.dumps({"framework": "pytorch", "data": data, **top}), encoding="utf-8-sig")
    for name, content in dict(files).items():
        torch.save(content, folder / "dump_tensor_data" / name)
    return tmp_path / "dump"


def expected_values(recording):
    return {x.name: load(x.expected, recording.blobs) for x in recording.case.programs[0].values()}


def test_the_real_dump(shared):
    outcomes = record_source(shared / "msprobe-dump")
    (skipped,) = [x for x in outcomes if isinstance(x, Result)]
    assert (skipped.op, skipped.status) == ("torch.Tensor.to", "skipped")
    recordings = [x for x in outcomes if not isinstance(x, Result)]
    assert [replay_case(x).status for x in recordings] == ["passed"] * 20
    assert [judge_kept(x, Judge(Judging())).status for x in recordings] == ["passed"] * 20
    assert sum("grad.0" in expected_values(x) for x in recordings) == 14
    (files,) = (shared / "msprobe-dump").rglob("dump_tensor_data")
    for recording in recordings:
        dumped = torch.load(files / f"{recording.case.id.rpartition('/')[2]}.forward.output.0.pt", weights_only=True)
        torch.testing.assert_close(next(iter(expected_values(recording).values())).to(dumped.dtype), dumped)


def test_results_and_gradients_are_worked_out_again(tmp_path):
    wrong = [tensor(data_name="wrong.pt")]
    data = {
        "Torch.square.0.forward": {**forward(tensor(data_name="x.pt", requires_grad=True)), "output": wrong},
        "Torch.square.0.backward": {"input": [tensor(data_name="upstream.pt")], "output": wrong},
    }
    files = {"x.pt": torch.tensor([1.0, 2, 3]), "upstream.pt": torch.tensor([1.0, 10, 100]), "wrong.pt": torch.ones(3)}
    dump = write_dump(tmp_path, data, files)
    (dump / "step0/rank0/construct.json").write_text('{"Torch.square.0.forward": "Module.loss.Square.forward.0"}')
    (recording,) = record_source(dump)
    assert (recording.case.id, replay_case(recording).module) == ("dump/step0/rank0/Torch.square.0", "loss")
    values = {name: value.tolist() for name, value in expected_values(recording).items()}
    assert values == {"output": [1, 4, 9], "grad.0": [2, 40, 600]}


def test_gradients_that_cannot_be_checked_are_listed_as_skipped(tmp_path):
    data = {
        "Torch.square.0.forward": forward(tensor(data_name="x.pt", requires_grad=True)),
        "Torch.square.0.backward": {"input": [tensor(data_name="absent.pt")], "output": []},
    }
    recording, skip = record_source(write_dump(tmp_path, data, {"x.pt": torch.ones(3)}))
    assert (skip.id, skip.status) == (f"{recording.case.id}/grad", "skipped")


def test_statistics_alone_give_inputs_that_fit_them_and_say_so(tmp_path):
    weights = tensor((100, 40), Max=9.0, Min=-5.0, Mean=2.0, Norm=math.sqrt(4000 * (2**2 + 1.5**2)))
    data = {"Functional.embedding.0.forward": forward(tensor((50,), "int64", Max=99, Min=7), weights)}
    (recording,) = record_source(write_dump(tmp_path, data, task="statistics"))
    indices, drawn = place(recording.case.programs[0], recording.blobs).views
    assert [x.item() for x in (*indices.aminmax(), *drawn.aminmax())] == [7, 99, -5, 9]
    assert (drawn.mean().item(), drawn.std().item()) == pytest.approx((2, 1.5), abs=0.1)
    assert "drawn-inputs" in recording.case.tags and "statistics" in replay_case(recording).notes["data"]


@pytest.mark.parametrize(
    "statistics",
    [{}, {"Max": None, "Min": "nan"}, {"Max": 3.0, "Min": -math.inf, "Mean": -math.inf, "Norm": math.inf}],
)
def test_missing_and_infinite_statistics_give_no_nan(tmp_path, statistics):
    (recording,) = record_source(write_dump(tmp_path, {"Torch.exp.0.forward": forward(tensor((20,), **statistics))}))
    assert expected_values(recording)["output"].isfinite().all()


def test_slices_dtypes_and_fused_operators_are_decoded(tmp_path):
    index = [{"type": "ellipsis", "value": "..."}, {"type": "slice", "value": [1, None, 2]}]
    half = {"type": "torch.dtype", "value": "torch.float16"}
    data = {
        "Tensor.__getitem__.0.forward": forward(tensor((2, 5)), index),
        "Torch.sum.0.forward": forward(tensor(), dtype=half),
        "NPU.npu_swiglu.0.forward": forward(tensor((2, 8))),
        "Module.head.Linear.forward.0": forward(tensor()),
    }
    values = [x.case.programs[0].values()[0] for x in record_source(write_dump(tmp_path, data))]
    assert [(x.dtype, x.expected.shape) for x in values] == [("float32", (2, 2)), ("float16", ()), ("float32", (2, 4))]


def test_devices_become_the_one_under_test_and_split_points_stay_on_the_host(tmp_path):
    data = {
        "Torch.ones_like.0.forward": forward(tensor(), device={"type": "str", "value": "npu:3"}),
        "Torch.tensor_split.0.forward": forward(tensor((5,)), tensor((1,), "int64", Min=2, Max=2)),
    }
    ones, split = (x.case.programs[0] for x in record_source(write_dump(tmp_path, data)))
    assert ones.steps[0].kwargs == {"device": Constant("device", "target")}
    assert split.describe_inputs() == ("float32[5]", "int64[1] host")


def test_a_missing_dump_is_refused(tmp_path):
    with pytest.raises(SourceError, match="cannot read"):
        record_source(f"msprobe:{tmp_path / 'absent'}")


class MakesFolder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(
    ("name", "status", "reason"),
    [
        ("../../../../outside.pt", "error", "is not the name of"),
        ("{tmp}/outside.pt", "error", "is not the name of"),
        ("link.pt", "error", "link"),
        ("code.pt", "error", "holds more than a tensor"),
        ("short.pt", "error", "float32[3]"),
        ("absent.pt", "skipped", "not in the dump"),
    ],
)
def test_a_bad_tensor_file_costs_only_its_call(tmp_path, name, status, reason):
    torch.save(torch.ones(3), tmp_path / "outside.pt")
    data = {
        "Torch.exp.0.forward": forward(tensor(data_name=name.format(tmp=tmp_path))),
        "Torch.exp.1.forward": forward(tensor(data_name="good.pt")),
    }
    files = {"good.pt": torch.ones(3), "short.pt": torch.ones(2), "code.pt": MakesFolder(str(tmp_path / "ran"))}
    dump = write_dump(tmp_path, data, files)
    (dump / "step0/rank0/dump_tensor_data/link.pt").symlink_to(tmp_path / "outside.pt")
    bad, good = record_source(dump)
    assert (bad.status, reason in bad.reason) == (status, True)
    assert good.case.op == "torch.exp" and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("key", "entry", "status"),
    [
        ("Torch.save.0.forward", forward(tensor(), {"type": "str", "value": "saved.pt"}), "skipped"),
        ("Distributed.all_reduce.0.forward", forward(tensor()), "skipped"),
        ("Torch.exp.0.forward", {"output": []}, "skipped"),
        ("Torch.exp.0.forward", forward(tensor((1 << 20, 1 << 20))), "skipped"),
        ("Torch.exp.0.forward", forward(tensor((-1,))), "error"),
        ("Torch.exp.0.forward", forward(5), "error"),
        ("Torch.exp.0.forward", [], "error"),
    ],
)
def test_an_entry_that_cannot_be_recorded_is_listed(tmp_path, monkeypatch, key, entry, status):
    monkeypatch.chdir(tmp_path)
    (result,) = record_source(write_dump(tmp_path, {key: entry}))
    assert result.status == status and not (tmp_path / "saved.pt").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"data": {"Torch.exp', "debugger.stop"),
        ("[]", "not msprobe's"),
        ('{"framework": "mindspore", "data": {}}', "mindspore"),
        ('{"data": {"Module.Net.forward.0": {}}}', "level L1 or mix"),
    ],
)
def test_a_dump_that_cannot_be_read_is_refused(tmp_path, text, message):
    (tmp_path / "dump.json").write_text(text)
    with pytest.raises(SourceError, match=message):
        record_source(tmp_path)


def test_a_dumps_outputs_are_judged_in_the_order_of_its_calls(tmp_path):
    def call(output):
        return {**forward(tensor(data_name="x.pt")), "output": [output]}

    data = {
        "Torch.square.0.forward": call(tensor(data_name="right.pt")),
        "Torch.square.1.forward": call(tensor(data_name="x.pt")),
        "Torch.square.2.forward": call(tensor(dtype="bfloat16", data_name="autocast.pt")),
        "Distributed.all_reduce.0.forward": call(tensor(data_name="x.pt")),
    }
    x = torch.tensor([1.0, 2, 3])
    dump = write_dump(tmp_path, data, {"x.pt": x, "right.pt": x * x, "autocast.pt": x.bfloat16()})
    (dump / "step0/rank0/construct.json").write_text('{"Torch.square.1.forward": "Module.layers.2.Mlp.forward.0"}')
    assert golden("judge", dump, "--json", tmp_path / "run.json").exit_code == 1
    report = json.loads((tmp_path / "run.json").read_text())
    assert [case["status"] for case in report["cases"]] == ["passed", "failed", "skipped", "skipped"]
    assert (report["first_bad"]["module"], report["first_bad"]["step"]) == ("layers.2", 0)
