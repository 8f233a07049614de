"""`golden diff` on outputs: those that bundles keep, and the hashes in reports."""

import json
import math

import pytest
import torch

from goldenstore.execution.kept_outputs import with_outputs
from goldenstore.execution.observation import Observation
from goldenstore.model.result import Report, Result
from goldenstore.reports.change_views import change_lines
from goldenstore.reports.changes import Change
from goldenstore.reports.joining import join_reports
from tests.support import golden, record_call, write_bundle

X = torch.tensor([1.0, 2, 2, 4])


def saved(path, outputs, given=X):
    cases = {name: record_call("torch.mul", given.clone(), 2, case_id=name) for name in outputs}
    kept = [with_outputs(cases[name], Observation({0: [torch.tensor(values)]})) for name, values in outputs.items()]
    write_bundle(path, kept)
    return path


def test_diff_measures_changed_outputs_and_names_the_nearer_side(tmp_path):
    right = [2.0, 4, 4, 8]
    old = saved(tmp_path / "old.h5", {"same": right, "<b>mended": [2.0, 4, 4, 9], "nan": right})
    new = saved(tmp_path / "new.h5", {"same": right, "<b>mended": [2.0, 4.5, 4, 8], "nan": [math.nan, 4, 4, 8]})
    for _ in range(2):  # The command replaces its own files.
        outcome = golden("diff", old, new, "--json", tmp_path / "d.json", "--html", tmp_path / "d.html")
        assert (outcome.exit_code, outcome.output.splitlines()[-1]) == (0, "2 output changed")
    mended, broken = (change["outputs"][0] for change in json.loads((tmp_path / "d.json").read_text())["changes"])
    assert (mended["differing"], mended["largest"], mended["nearer"]) == (2, 1, "new")
    assert (mended["old_error"], mended["new_error"]) == pytest.approx((0.1, 0.05))
    assert (broken["differing"], broken["old_error"], broken["new_error"], broken["nearer"]) == (1, 0, None, "old")
    page = (tmp_path / "d.html").read_text()
    assert "&lt;b&gt;mended" in page and "so new is nearer the truth" in page


def test_outputs_of_other_inputs_are_not_compared(tmp_path):
    old = saved(tmp_path / "old.h5", {"case": [2.0, 4, 4, 8]})
    new = saved(tmp_path / "new.h5", {"case": [4.0, 8, 8, 16]}, 2 * X)
    output = golden("diff", old, new).output
    assert "input data" in output and "output changed" not in output


def test_many_changes_are_grouped_by_operator():
    changes = [Change("broke", f"add/{n}", "why", "torch.add") for n in range(30)] + [Change("broke", "mm", "", "mm")]
    assert list(change_lines(changes, {})) == [
        "broke:",
        "  torch.add: 30 cases",
        *(f"    add/{n}  why" for n in range(3)),
        "    and 27 more; --json and --html have them all",
        "  mm",
        "31 broke",
    ]


def test_joined_shards_are_in_execution_order():
    shards = [[Result(str(call), "op", "failed", "", call=call) for call in calls] for calls in ((1, 3), (0, 2))]
    joined = join_reports([Report("replay", cases) for cases in shards])
    assert [result.id for result in joined.cases] == list("0123") and joined.first_bad.id == "0"
