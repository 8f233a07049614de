"""Results hold their inputs, diagnosis, waiver and a skip's error as data, and older reports are given the same."""

import json
import pickle
from pathlib import Path

import pytest
import torch

from goldenstore.errors import Unsupported
from goldenstore.model.result import InputTensor, Report, Result, Waived
from goldenstore.reports.json_report import read_report, write_json
from goldenstore.reports.terminal import print_report
from tests.support import record_call, replay_case

NEW_FIELDS = ("input_tensors", "headline", "diagnosis", "raised", "waiver")


def lacking(x):
    raise Unsupported("no tails", raised="ValueError: 33 elements")


@pytest.fixture
def results():
    recording = record_call("torch.neg", torch.arange(1.0, 67.0).view(6, 11)[1:].T)
    failed, waived, skipped = (
        replay_case(recording, kernel) for kernel in (lambda x: -2 * x, lambda x: -2 * x, lacking)
    )
    waived.waive("ticket 7")
    return failed, waived, skipped


def test_the_parts_of_a_reason_are_kept_beside_it(results):
    failed, waived, skipped = results
    ((tensor,), (text,)) = failed.input_tensors, failed.inputs
    assert (tensor.dtype, tensor.shape, tensor.strides) == ("float32", (11, 5), (1, 11))
    assert text.startswith("float32[11,5] strides=(1,11)")
    assert failed.diagnosis == "the output is the expected one times a constant factor of 2"
    assert failed.reason == f"{failed.headline}. Diagnosis: {failed.diagnosis}"
    assert waived.reason == f"ticket 7 (failed: {failed.reason})"
    assert waived.waiver == Waived("ticket 7", "failed", failed.reason)
    assert skipped.reason == "no tails. Raised: ValueError: 33 elements"
    assert (skipped.headline, skipped.raised) == ("no tails", "ValueError: 33 elements")


def test_a_report_without_the_fields_is_read_as_one_with_them(results, tmp_path):
    path = tmp_path / "report.json"
    write_json(Report("replay", results), path)
    whole = read_report(path)
    document = json.loads(path.read_text())
    document["cases"] = [{key: case[key] for key in case if key not in NEW_FIELDS} for case in document["cases"]]
    path.write_text(json.dumps(document))
    assert read_report(path) == whole


def test_a_report_that_the_first_release_wrote_gets_its_inputs():
    report = read_report(Path(__file__).parents[2] / "fixtures" / "outputs-1.0.0" / "replay.json")
    assert all(len(result.input_tensors) == len(result.inputs) > 0 for result in report.cases)
    assert isinstance(report.cases[0].input_tensors[0], InputTensor)


def test_a_kernels_own_words_are_not_taken_apart(capsys):
    error = Result("a", "op", "error", "ValueError: bad. Diagnosis: none")
    waived = Result("b", "op", "failed", "wrong")
    waived.waive("seen before (failed: twice)")
    print_report(Report("replay", [error, waived]))
    printed = capsys.readouterr().out
    assert "  ValueError: bad. Diagnosis: none\n" in printed
    assert "1  seen before (failed: twice)\n" in printed
    assert waived.failure() == ("failed", "wrong")


def test_a_skip_keeps_its_parts_between_processes():
    skip = pickle.loads(pickle.dumps(Unsupported("no tails", raised="boom")))
    assert (skip.lack, skip.raised, str(skip)) == ("no tails", "boom", "no tails. Raised: boom")
