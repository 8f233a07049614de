"""`assert_calibrated` leaves out what only a bundle needs, and must still give replay's verdict."""

import pytest
import torch

from goldenstore import assert_calibrated
from tests.support import record_call, replay_case


@pytest.mark.parametrize(
    ("reference", "dtype", "shape"),
    [
        (lambda x: x.softmax(-1), torch.float16, (32, 2048)),
        (lambda x: x @ x.T, torch.float32, (24, 40)),
        (lambda x: (x @ x.T).softmax(-1) @ x, torch.bfloat16, (24, 8)),
    ],
    ids=["subnormals and short values", "matrix modes", "the ensemble"],
)
def test_it_agrees_with_replay_on_either_side_of_the_limit(reference, dtype, shape):
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype)
    recording = record_call("mine", x, reference=reference)
    detects, statuses = recording.case.programs[0].values()[0].rule.detects, set()
    for share in (0.25, 0.9, 1.1, 4):
        actual = (reference(x.double()) * (1 + share * detects)).to(dtype)
        replayed = replay_case(recording, lambda _, actual=actual: actual.clone())
        statuses.add(replayed.status)
        if replayed.status == "passed":
            assert_calibrated(actual, reference, x)
            continue
        with pytest.raises(AssertionError) as raised:
            assert_calibrated(actual, reference, x)
        assert str(raised.value).partition(". Diagnosis")[0] == replayed.reason.partition(". Diagnosis")[0]
    assert statuses == {"passed", "failed"}
