"""`replay --save-outputs`, and the hashes of outputs in reports."""

import json

import torch

from goldenstore.model.result import Report
from goldenstore.reports.changes import report_changes
from tests.support import golden, record_call, replay_case, write, write_bundle


def test_saved_outputs_are_judged_as_the_replay_judged_them(tmp_path):
    x = torch.linspace(1, 2, 8)
    write_bundle(tmp_path / "b.h5", [record_call(f"torch.{name}", x, case_id=name) for name in ("exp", "neg")])
    kernel = write(tmp_path / "k.py", "def exp(x): return x + 1")
    flags = ["--device", "cpu", "--kernel", f"torch.exp={kernel}:exp", "--save-outputs", tmp_path / "outputs.h5"]
    assert golden("replay", tmp_path / "b.h5", *flags, "--json", tmp_path / "replay.json").exit_code == 1
    assert golden("judge", tmp_path / "outputs.h5", "--json", tmp_path / "judge.json").exit_code == 1
    replayed, judged = (
        [(case["status"], case["outputs"][0]["hash"]) for case in json.loads((tmp_path / name).read_text())["cases"]]
        for name in ("replay.json", "judge.json")
    )
    assert replayed == judged and [status for status, _ in judged] == ["failed", "passed"]


def test_diff_sees_one_changed_bit_in_a_passing_case():
    def one_step_up(x):
        result = x.exp()
        result[0] = result[0].nextafter(result[1])
        return result

    recording = record_call("torch.exp", torch.linspace(1, 2, 4096))
    first, again, other = (Report("replay", [replay_case(recording, run)]) for run in (None, None, one_step_up))
    assert list(report_changes(first, again)) == []
    assert [(one.kind, one.detail) for one in report_changes(first, other)] == [
        ("output changed", "other bits in output")
    ]
