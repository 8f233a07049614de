"""Slips of the hand and of the disk, none of which may lose a result or a file, or turn a run green."""

import json
import os

import pytest
import torch

from goldenstore.errors import BundleError
from goldenstore.model.result import Report, Result
from goldenstore.replay import engine
from goldenstore.reports.json_report import write_json
from tests.support import (
    golden,
    record_call,
    write,
    write_bundle,
)


def saved(path, *cases):
    """Each case is a bundle and a status. All have one id."""
    write_json(Report("replay", [Result("a", "torch.neg", status, "why", bundle=name) for name, status in cases]), path)
    return path


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(3))])


def test_a_report_that_cannot_be_written_costs_no_other(tmp_path):
    outcome = golden(
        "report", saved(tmp_path / "r.json", ("b", "failed")), "--junit", "/dev/full", "--csv", tmp_path / "r.csv"
    )
    assert outcome.exit_code == 2 and "/dev/full" in outcome.output and "1 failed" in outcome.output
    assert "failed" in (tmp_path / "r.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(("mishap", "status"), [(BundleError("No space left"), 2), (KeyboardInterrupt(), 130)])
def test_failures_that_cannot_be_saved_cost_no_report(bundle, tmp_path, monkeypatch, mishap, status):
    def not_saved(*_):
        raise mishap

    # The kernel also removes the folder in which its worker keeps outputs, and raises nothing.
    kernel = write(
        tmp_path / "k.py",
        f"""
        import pathlib
        def wrong(x):
            for folder in pathlib.Path({str(tmp_path)!r}).glob(".golden-*"):
                folder.rmdir()
            return x
        """,
    )
    monkeypatch.setattr(engine, "save_failures", not_saved)
    words = [
        "--kernel",
        f"torch.neg={kernel}:wrong",
        "--save-failures",
        tmp_path / "f.h5",
        "--json",
        tmp_path / "r.json",
    ]
    outcome = golden("replay", bundle, "--device", "cpu", *words)
    assert outcome.exit_code == status and str(mishap) in outcome.output
    assert json.loads((tmp_path / "r.json").read_bytes())["summary"] == {"failed": 1}


def test_text_that_is_not_unicode_costs_no_report(tmp_path, monkeypatch):
    name = os.fsdecode("用例".encode("gbk"))
    report = Report("replay", [Result("a", "torch.neg", "error", f"no file {name}", bundle=name, rerun=name)])
    monkeypatch.setattr("goldenstore.cli.report.read_report", lambda path: report)
    files = [word for kind in ("json", "html", "junit", "csv") for word in (f"--{kind}", tmp_path / f"r.{kind}")]
    assert golden("report", "any.json", *files).exit_code == 1
    assert json.loads((tmp_path / "r.json").read_bytes())["cases"][0]["reason"].startswith("no file ")


def test_a_forgotten_file_name_overwrites_no_bundle_or_source(bundle, tmp_path):
    suite = write(tmp_path / "s.yaml", "cases: [{name: a, op: torch.ones, args: [1]}]")
    before = bundle.read_bytes(), suite.read_bytes()
    other = write_bundle(tmp_path / "other.h5", [record_call("torch.neg", torch.ones(2))])
    for words in (["ls", "--json", bundle, other], ["ls", "--json", suite, other], ["merge", "-o", suite, other]):
        outcome = golden(*words)
        assert outcome.exit_code == 2 and "would overwrite" in outcome.output
    assert (bundle.read_bytes(), suite.read_bytes()) == before


def test_only_json_goes_to_standard_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert golden("report", saved(tmp_path / "r.json", ("b", "passed")), "--csv", "-").exit_code == 2
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize("flag", ["--rtol", "--atol", "--timeout"])
def test_nan_is_no_tolerance_or_timeout(flag):
    outcome = golden("replay", "absent.h5", flag, "nan")
    assert outcome.exit_code == 2 and flag in outcome.output


def test_one_id_in_two_bundles_hides_no_failure(tmp_path):
    old = saved(tmp_path / "old.json", ("seed0/b.h5", "passed"), ("seed1/b.h5", "passed"))
    new = saved(tmp_path / "new.json", ("seed0/b.h5", "failed"), ("seed1/b.h5", "passed"))
    assert golden("report", new).exit_code == golden("diff", old, new).exit_code == 1
    shards = saved(tmp_path / "1.json", ("seed0/b.h5", "failed")), saved(tmp_path / "2.json", ("seed1/b.h5", "passed"))
    assert golden("report", *shards).exit_code == 1
    assert golden("report", new, old).exit_code == 0
    assert (
        golden(
            "diff", new, saved(tmp_path / "swapped.json", ("seed1/b.h5", "passed"), ("seed0/b.h5", "failed"))
        ).exit_code
        == 0
    )
