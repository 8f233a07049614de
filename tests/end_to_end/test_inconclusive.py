"""An inconclusive case is counted apart by every command, here on a bundle of a deep reference that 1.0.0 recorded."""

import csv
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import goldenstore
from goldenstore.bundle import Bundle
from goldenstore.model.result import Finding, Result
from goldenstore.replay.scheduling.ranks.blame import conclude
from goldenstore.replay.scheduling.ranks.group import Round
from goldenstore.replay.scheduling.ranks.worker import Ending
from tests.goldenstore.pytest_plugin.test_items import run_pytest
from tests.support import ROOT, golden, record_source, replay_case, write

FOLDER = ROOT / "tests/fixtures/deep-1.0.0"
BUNDLE = FOLDER / "deep.h5"
KERNELS = [f"my.layers={FOLDER}/deep.py:layers", f"my.best={FOLDER}/deep.py:best"]
REPLAY = ["replay", BUNDLE, "--device=cpu", "--jobs=1", *(f"--kernel={kernel}" for kernel in KERNELS)]
INCONCLUSIVE = ["deep/loose", "deep/indices"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of one replay's reports, and what that replay printed."""
    folder = tmp_path_factory.mktemp("inconclusive")
    waivers = write(folder / "w.yaml", "waivers: [{case: loose, reason: it used to crash}]")
    files = [f"--json={folder}/r.json", f"--junit={folder}/r.xml", f"--csv={folder}/r.csv"]
    done = golden(*REPLAY, *files, "--waivers", waivers)
    assert done.exit_code == 0, done.output
    return folder, done.output


def cases_of(path):
    return {case["id"]: case for case in json.loads(path.read_text())["cases"]}


def test_the_json_and_the_summary_say_which_output_and_why(run):
    folder, printed = run
    cases = cases_of(folder / "r.json")
    assert [name for name, case in cases.items() if case["status"] == "inconclusive"] == INCONCLUSIVE
    assert 1e-7 < cases["deep/shallow"]["outputs"][0]["detects"] < 1e-4
    assert cases["deep/loose"]["outputs"][0]["detects"] > 10
    assert "deep/loose: output would also pass twice as large" in printed and "record it again" in printed
    assert "deep/indices: no value is judged" in printed
    assert "2 passed, 2 inconclusive" in printed and "now passes" not in printed


def test_junit_and_csv_keep_the_status(run):
    folder, _ = run
    skipped = [case for case in ElementTree.parse(folder / "r.xml").iter("testcase") if len(case)]
    assert [case.get("name") for case in skipped] == INCONCLUSIVE
    assert all(case.find("skipped").get("message").startswith("inconclusive: ") for case in skipped)
    rows = {row["id"]: row for row in csv.DictReader((folder / "r.csv").read_text("utf-8-sig").splitlines())}
    assert rows["deep/loose"]["status"] == "inconclusive" and float(rows["deep/loose"]["detects"]) > 10


def test_it_is_bad_only_under_strict_and_a_run_of_nothing_else_exits_2(run, tmp_path):
    saved, again = run[0] / "r.json", tmp_path / "again.json"
    assert golden("report", saved).exit_code == 0
    assert golden("report", saved, "--strict").exit_code == 1
    done = golden(*REPLAY, "--failed-from", saved, "--strict", "--json", again)
    assert list(cases_of(again)) == INCONCLUSIVE
    assert done.exit_code == 2 and "every case that ran is inconclusive" in done.output
    assert golden("report", again).exit_code == 2


@pytest.mark.parametrize("earlier", ["passed", "failed"])
def test_diff_takes_it_for_neither_broken_nor_mended(run, tmp_path, earlier):
    new, old = run[0] / "r.json", tmp_path / "old.json"
    old.write_text(new.read_text().replace('"status": "inconclusive"', f'"status": "{earlier}"'))
    done = golden("diff", old, new)
    assert done.exit_code == 0 and done.output.endswith("2 inconclusive\n")
    assert golden("diff", old, new, "--strict").exit_code == 1
    assert golden("diff", new, new, "--strict").exit_code == 0


def test_judge_and_show_work_the_figure_out_from_an_old_bundle(tmp_path):
    assert golden("export", BUNDLE, "-o", tmp_path, "--format", "bin").exit_code == 0
    for expected in tmp_path.glob("*/expected.0.bin"):
        shutil.copy(expected, expected.with_name("actual.0.bin"))
    assert "2 passed, 2 inconclusive" in golden("judge", BUNDLE, tmp_path).output
    assert golden("judge", BUNDLE, tmp_path, "-k", "loose").exit_code == 2
    assert "so a pass is inconclusive" in golden("show", BUNDLE, "deep/loose").output


def test_zeros_pass_the_old_recording_and_fail_a_new_one():
    with Bundle(BUNDLE) as bundle:
        assert bundle.format_version == 1
        assert replay_case(bundle.read(1), lambda x, *_: x * 0).status == "inconclusive"
    fresh = next(one for one in record_source(FOLDER / "deep.yaml") if one.case.id == "deep/loose")
    assert replay_case(fresh, lambda x, *_: x * 0).status == "failed"


def test_the_python_api_raises_when_nothing_is_conclusive():
    with pytest.raises(goldenstore.GoldenError, match="inconclusive"):
        goldenstore.replay_bundle(BUNDLE, device="cpu", select="loose", kernels=dict([KERNELS[0].split("=")]))


def test_pytest_counts_it_apart(tmp_path):
    shutil.copy(BUNDLE, tmp_path / "b.golden.h5")
    output = run_pytest(tmp_path, "--golden-device=cpu", f"--golden-kernel={KERNELS[0]}", "-k", "loose or indices")
    assert "1 skipped" in output and "1 inconclusive" in output, output
    assert "INCONCLUSIVE b.golden.h5::deep/loose" in output and "so the run fails" in output


def test_a_script_does_not_call_it_a_pass(tmp_path):
    done = golden("repro", BUNDLE, "-k", "loose", "--device=cpu", "--kernel", KERNELS[0], "-o", tmp_path)
    assert "the case is inconclusive" in done.output
    script = subprocess.run([sys.executable, tmp_path / "repro.py"], capture_output=True, text=True)
    assert script.returncode == 2 and "INCONCLUSIVE\noutput would also pass" in script.stdout, script.stderr


def test_one_inconclusive_rank_makes_the_case_inconclusive():
    sharp = Result("a", "op", "passed", "", outputs=(Finding("rank0.output", used=0.9),))
    loose = Result("a", "op", "inconclusive", "rank1.output would also pass twice as large")
    heard = Round(endings={0: Ending(sharp, False, 0.0), 1: Ending(loose, False, 0.0)})
    assert conclude(None, heard, 1.0) is loose
