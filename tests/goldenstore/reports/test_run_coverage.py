"""A report knows what it covers, so that a case which never ran, or once failed, cannot pass for a good one."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch

from goldenstore.errors import GoldenError
from goldenstore.model.result import Report, Result
from goldenstore.reports.terminal import print_report
from tests.support import golden, record_call, write_bundle

IDS = [f"w/case{number}" for number in range(6)]


def negations(path, ids=IDS, value=1.0):
    return write_bundle(path, [record_call("torch.neg", torch.full([2], value), case_id=name) for name in ids])


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Runs `golden replay` on a device that gives each case the status asked for, and returns the ids that ran."""
    monkeypatch.chdir(tmp_path)
    negations(tmp_path / "b.h5")

    def run(report, *words, bundle="b.h5", statuses=None, stop_after=None, soc="Ascend910B"):
        ran = []

        class Scripted:
            busy = 0.5

            def __init__(self, *_):
                self.environment = {"soc": soc}

            def __enter__(self):
                return self

            def __exit__(self, *_):
                pass

            def run(self, tickets):
                for ticket in tickets:
                    if len(ran) == stop_after:
                        raise GoldenError("the card is gone")
                    ran.append(ticket.id)
                    status = (statuses or {}).get(ticket.id, "passed")
                    yield ticket, Result(ticket.id, ticket.op, status, "why", bundle=ticket.bundle)

        monkeypatch.setattr("goldenstore.cli.replay.Session", Scripted)
        outcome = golden("replay", bundle, "--device", "cpu", "--json", report, *words)
        return SimpleNamespace(ran=ran, exit_code=outcome.exit_code, output=outcome.output)

    return run


def as_released(path):
    """Takes out the fields that version 1.0.0 did not write."""
    report = json.loads(path.read_text())
    for name in ("written_by", "coverage", "unmatched_waivers"):
        report.pop(name, None)
    for case in report["cases"]:
        case.pop("digest", None)
    path.write_text(json.dumps(report))


def status(*words):
    return golden(*words).exit_code


def test_a_missing_shard_is_an_incomplete_run(replay, tmp_path):
    shutil.copy("b.h5", "elsewhere.h5")
    for shard, bundle in enumerate(["elsewhere.h5", "b.h5", "b.h5"], 1):
        assert replay(f"{shard}.json", "--shard", f"{shard}/3", bundle=bundle).exit_code == 0
    outcome = golden("report", "2.json", "3.json", "2.json", "--json", "part.json", "--junit", "part.xml")
    assert outcome.exit_code == 2 and "no report of shard 1/3 of b.h5" in outcome.output
    assert 'errors="1"' in (tmp_path / "part.xml").read_text()
    assert status("report", "part.json") == 2
    assert status("report", "part.json", "1.json") == status("report", "3.json", "1.json", "2.json") == 0


@pytest.mark.parametrize("other", [["--shard", "2/3"], ["--shard", "2/2", "-k", "case1", "-k", "case2"], None])
def test_shards_of_different_runs_do_not_make_a_whole(replay, tmp_path, other):
    replay("1.json", "--shard", "1/2")
    if other is None:
        negations(tmp_path / "b.h5", value=2.0)
    replay("2.json", *(other or ["--shard", "2/2"]))
    assert status("report", "1.json", "2.json") == 2


def test_only_a_like_pass_erases_a_failure(replay, tmp_path):
    replay("failed.json", statuses={"w/case0": "failed"})
    replay("skipped.json", statuses={"w/case0": "skipped"})
    replay("other-chip.json", soc="Ascend310P")
    replay("mended.json", "-k", "w/case0")
    negations(tmp_path / "b.h5", value=2.0)
    replay("other-data.json")
    later = ["skipped", "other-chip", "other-data", "mended"]
    assert [status("report", "failed.json", f"{name}.json") for name in later] == [1, 1, 1, 0]


def test_failed_from_reruns_what_never_ran_and_completes_the_run(replay):
    first = replay("1.json", "-k", "case1", "-k", "case2", "-k", "case4", statuses={"w/case1": "failed"}, stop_after=2)
    assert first.exit_code == 2
    assert replay("2.json", "--failed-from", "1.json", stop_after=1).ran == ["w/case1"]
    assert replay("3.json", "--failed-from", "2.json").ran == ["w/case4"]
    assert [status("report", "1.json", "2.json"), status("report", "1.json", "2.json", "3.json")] == [2, 0]


def test_failed_from_reruns_a_missing_shard(replay):
    done = replay("1.json", "--shard", "1/2").ran
    golden("report", "1.json", "--json", "part.json")
    assert sorted(done + replay("rest.json", "--failed-from", "part.json").ran) == IDS
    assert status("report", "part.json", "rest.json") == 0


def test_a_shard_reruns_all_its_own_failures_and_stands_for_no_other(replay):
    failures = replay("1.json", "--shard", "1/2", statuses=dict.fromkeys(IDS, "failed")).ran
    replay("2.json", "--shard", "2/2")
    assert replay("again.json", "--shard", "1/2", "--failed-from", "1.json").ran == failures
    assert replay("none.json", "--shard", "2/2", "--failed-from", "1.json").ran == []
    assert status("report", "1.json", "2.json", "again.json") == 0
    assert status("report", "1.json", "again.json", "none.json") == 2


def test_failed_from_refuses_a_case_that_the_bundle_lacks(replay, tmp_path):
    replay("1.json", statuses={"w/case0": "failed", "w/case5": "crashed"})
    negations(tmp_path / "b.h5", IDS[:5])
    refused = replay("2.json", "--failed-from", "1.json")
    assert refused.exit_code == 2 and "w/case5" in refused.output
    assert replay("2.json", "--failed-from", "1.json", "-k", "case0").ran == ["w/case0"]


def test_reports_of_the_first_release_are_still_read(replay, tmp_path):
    replay("old.json", statuses={"w/case0": "failed"})
    replay("cut.json", statuses={"w/case0": "failed"}, stop_after=4)
    as_released(tmp_path / "old.json")
    as_released(tmp_path / "cut.json")
    assert replay("new.json", "--failed-from", "cut.json").ran == ["w/case0", "w/case4", "w/case5"]
    assert [status("report", "old.json"), status("report", "old.json", "new.json")] == [1, 0]
    assert status("diff", "old.json", "new.json") == 0


def test_a_report_names_its_writer(replay, tmp_path):
    replay("1.json")
    golden("report", "1.json", "--json", "all.json")
    writers = [json.loads((tmp_path / name).read_text())["written_by"] for name in ("1.json", "all.json")]
    assert writers == ["replay", "report"]


def test_the_summary_counts_reused_cases_and_unchecked_ones(capsys):
    unchecked = Result("a", "op", "passed", "", notes={"unchecked": "stray writes went unchecked"})
    print_report(Report("record", [unchecked], reused=3, dropped=2))
    summary = capsys.readouterr().out
    assert "3 reused and 2 dropped" in summary and "1  stray writes went unchecked" in summary


def test_diff_fails_on_an_added_case_that_is_bad(replay):
    replay("old.json", "-k", "case0")
    replay("good.json")
    replay("bad.json", statuses={"w/case3": "crashed"})
    assert [status("diff", "old.json", name) for name in ("good.json", "bad.json")] == [0, 1]


def test_diff_refuses_reports_that_prove_nothing(replay):
    replay("whole.json")
    replay("cut.json", stop_after=2)
    replay("shard.json", "--shard", "1/2")
    replay("skips.json", statuses=dict.fromkeys(IDS, "skipped"))
    for old, new in [("cut", "whole"), ("whole", "cut"), ("whole", "shard"), ("shard", "whole"), ("whole", "skips")]:
        assert status("diff", f"{old}.json", f"{new}.json") == 2, (old, new)
    assert status("diff", "shard.json", "shard.json") == 0


def test_waivers_that_match_nothing_are_reported(replay, tmp_path):
    (tmp_path / "w.yaml").write_text("waivers: [{case: [w/case, w/case5], reason: known}]")
    outcome = replay("1.json", "--waivers", "w.yaml", "-k", "case0", statuses={"w/case0": "failed"})
    assert outcome.exit_code == 1 and "Waivers that match no case:\n  w/case\n\n" in outcome.output
    assert json.loads(golden("report", "1.json", "--json", "-").stdout)["unmatched_waivers"] == ["w/case"]
