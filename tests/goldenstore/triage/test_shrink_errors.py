"""While shrinking, a candidate that the reference refuses is passed over, and a bug of ours is not."""

import pickle

import pytest
import torch

from goldenstore.errors import GoldenError
from goldenstore.recorders.drafting import record_case as expectations
from goldenstore.triage.shrink.candidates import Candidates
from goldenstore.triage.shrink.reference import Reference, _answer
from tests.support import record_call


def record_again(function):
    recording = record_call("my.neg", torch.ones(3), reference=torch.neg)
    candidates = Candidates(recording, Reference(recording, {"my.neg": torch.neg}).ask)
    draft = candidates.draft(candidates.whole)
    reference = Reference(recording, {"my.neg": function})
    return lambda: pickle.loads(next(_answer(reference, pickle.dumps((Reference.record, draft.case, draft.blobs)))))


def test_a_candidate_that_the_reference_refuses_is_passed_over():
    assert record_again(lambda x: x.no_such_method())() is None


def test_a_bug_in_calibration_stops_the_search(monkeypatch):
    record = record_again(torch.neg)
    assert record() is not None
    monkeypatch.setattr(expectations, "calibrate", lambda *_: planted)  # noqa: F821
    with pytest.raises(GoldenError, match="NameError"):
        record()
