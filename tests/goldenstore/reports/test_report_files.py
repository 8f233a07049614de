"""What can be done with results: other formats, joining, comparing, waiving and saving."""

import csv
import json
from xml.etree import ElementTree

import pytest
import torch

import goldenstore
from goldenstore.errors import SourceError
from goldenstore.model.result import Finding, Report, Result
from goldenstore.replay.known_failures.waivers import Waivers, load_waivers
from goldenstore.reports.json_report import write_json
from tests.support import golden, record_call, write, write_bundle

AWKWARD = '=cmd|"<b>&]]>\x00\x1b[2J 矩阵'
SPELLED = '=cmd|"<b>&]]>\\x00\\x1b[2J 矩阵'


def saved(path, complete=True, **cases):
    """A case is a status, or the share of its budget that a pass used."""
    results = [
        Result(name, "torch.add", state, "why")
        if isinstance(state, str)
        else Result(name, "torch.add", "passed", "", outputs=(Finding("output", used=state),))
        for name, state in cases.items()
    ]
    write_json(Report("replay", results, {"cann": path.stem}, complete), path)
    return path


def test_awkward_names_stay_text_in_every_format(tmp_path):
    write_json(
        Report("replay", [Result(AWKWARD, AWKWARD, "failed", AWKWARD)], {"device": AWKWARD}), tmp_path / "r.json"
    )
    outcome = golden("report", tmp_path / "r.json", "--junit", tmp_path / "r.xml", "--csv", tmp_path / "r.csv")
    assert outcome.exit_code == 1 and SPELLED in outcome.stdout and "\x1b[2J" not in outcome.stdout
    case = ElementTree.parse(tmp_path / "r.xml").find("testsuite/testcase")
    assert case.get("name") == case.find("failure").get("message") == SPELLED
    with (tmp_path / "r.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert row["id"] == row["reason"] == f"'{SPELLED}"


def test_shards_join_and_junit_counts_each_status(tmp_path):
    shards = (
        saved(tmp_path / "1.json", a=0.1, b="failed", c="flaky"),
        saved(tmp_path / "2.json", d="crashed", e="waived"),
    )
    outcome = golden("report", *shards, "--junit", tmp_path / "r.xml", "--json", "-")
    assert [case["id"] for case in json.loads(outcome.stdout)["cases"]] == list("abcde")
    counts = ElementTree.parse(tmp_path / "r.xml").find("testsuite").attrib
    assert [counts[name] for name in ("tests", "failures", "errors", "skipped")] == ["5", "2", "1", "1"]


def test_an_incomplete_run_is_never_green(tmp_path):
    outcome = golden("report", saved(tmp_path / "1.json", complete=False, a=0.1), "--junit", tmp_path / "r.xml")
    assert (outcome.exit_code, ElementTree.parse(tmp_path / "r.xml").getroot().get("errors")) == (2, "1")


def test_diff_sorts_what_an_upgrade_did(tmp_path):
    old = saved(tmp_path / "old.json", a=0.1, b="failed", c=0.1, d=0.1, e=0.01, f=0.1, g="failed")
    new = saved(tmp_path / "new.json", a="crashed", b=0.2, c=0.6, d="skipped", e=0.05, g="failed", h=0.1)
    outcome = golden("diff", old, new, "--json", "-")
    report = json.loads(outcome.stdout)
    assert (outcome.exit_code, report["environment"]) == (1, {"cann": ["old", "new"]})
    assert {change["id"]: change["kind"] for change in report["changes"]} == {
        "a": "broke", "b": "mended", "c": "less accurate", "d": "no longer runs", "f": "removed", "h": "added",
    }  # fmt: skip


def test_lost_accuracy_fails_only_a_strict_diff(tmp_path):
    old, new = saved(tmp_path / "old.json", a=0.1), saved(tmp_path / "new.json", a=0.6)
    assert [golden("diff", old, new, *flag).exit_code for flag in ([], ["--strict"])] == [0, 1]
    assert golden("diff", old, write(tmp_path / "other.json", "[1]")).exit_code == 2


def test_diff_refuses_half_a_run(tmp_path):
    old, new = saved(tmp_path / "old.json", a=0.1, b=0.1), saved(tmp_path / "new.json", complete=False, a=0.1)
    assert golden("diff", old, new).exit_code == 2


def negations(path, **values):
    return write_bundle(path, [record_call("torch.neg", torch.tensor([x]), case_id=name) for name, x in values.items()])


def test_diff_of_bundles(tmp_path):
    old, new = negations(tmp_path / "old.h5", a=1.0, b=2.0, c=3.0), negations(tmp_path / "new.h5", b=2.0, c=4.0, d=5.0)
    changes = json.loads(golden("diff", old, new, "--json", "-").stdout)["changes"]
    assert [(change["kind"], change["id"], change["detail"]) for change in changes] == [
        ("changed", "c", "input data, expectations"), ("added", "d", ""), ("removed", "a", ""),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("bounds", "status"),
    [
        ("case: 'add*16'", "waived"),
        ("case: add", "failed"),
        ("case: add/float16, soc: 910B", "waived"),
        ("case: add/float16, soc: '310P, 910B'", "waived"),
        ("case: add/float16, soc: [Ascend310P]", "failed"),
        ("case: add/float16, cann: '>=8.2,<8.5', torch_npu: 2.7.1.post2", "waived"),
        ("case: add/float16, cann: '>=8.5'", "failed"),
        ("case: add/float16, driver: '>=1'", "failed"),
    ],
)
def test_a_waiver_holds_within_its_bounds(tmp_path, bounds, status):
    waivers = Waivers(load_waivers(write(tmp_path / "w.yaml", f"waivers: [{{reason: known, {bounds}}}]")), ["add"])
    result = Result("add/float16", "torch.add", "failed", "wrong")
    waivers.apply(result, {"soc": "Ascend910B", "cann": "8.3.RC1", "torch_npu": "2.7.1.post2"})
    assert result.status == status


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [("case: a", "needs a 'reason'"), ("reason: b", "needs 'case'"), ("{case: a, reason: b, cann: 8.10}", "in quotes")],
)
def test_a_faulty_waiver_is_named_with_its_line(tmp_path, entry, complaint):
    with pytest.raises(SourceError, match=f"line 2: .*{complaint}"):
        load_waivers(write(tmp_path / "w.yaml", f"waivers:\n  - {entry}"))


def test_failures_can_be_waived_saved_and_run_again(tmp_path):
    bundle = negations(tmp_path / "b.h5", known=1.0, mended=-2.0, new=3.0, fine=-4.0)
    kernel = write(tmp_path / "k.py", "def neg(x):\n    return x.abs()\n")
    waivers = write(tmp_path / "w.yaml", "waivers: [{case: [known, mended], reason: sign bug}]")
    replay = ["replay", bundle, "--device", "cpu", "--kernel", f"torch.neg={kernel}:neg"]
    report, failures = tmp_path / "r.json", tmp_path / "failures.h5"

    outcome = golden(*replay, "--waivers", waivers, "--json", report, "--save-failures", failures)
    assert outcome.exit_code == 1 and "mended now passes" in outcome.stdout
    assert [case["status"] for case in json.loads(report.read_text())["cases"]] == [
        "waived",
        "passed",
        "failed",
        "passed",
    ]
    with goldenstore.open_bundle(failures) as kept:
        assert list(kept) == ["new"]
        assert (kept["new"].actual["output"].item(), kept["new"].expected["output"].item()) == (3, -3)

    assert golden(*replay, "--failed-from", report, "--json", report).exit_code == 1
    assert [case["id"] for case in json.loads(report.read_text())["cases"]] == ["new"]
