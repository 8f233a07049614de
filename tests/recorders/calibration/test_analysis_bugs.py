"""A bug in the error analysis makes the case an error. It never gives the case another budget in silence."""

import pytest
import torch

from goldenstore.recorders.calibration.operators.formulas import FORMULAS
from goldenstore.recorders.calibration.tracing import tracer as tracing
from tests.support import record_call, record_source, replay_case, write

SUITE = """
op: torch.mm
cases:
  - name: small
    args: [{shape: [4, 8], dtype: float16, normal: [0, 1]}, {shape: [8, 4], dtype: float16, normal: [0, 1]}]
"""


def raising(kind):
    def planted(*args, **kwargs):
        raise kind("planted")

    return planted


@pytest.mark.parametrize("kind", [AttributeError, IndexError, RuntimeError, TypeError, ValueError])
@pytest.mark.parametrize("place", ["formula", "tracer"])
def test_a_bug_in_the_analysis_is_an_error(monkeypatch, tmp_path, kind, place):
    if place == "formula":
        monkeypatch.setitem(FORMULAS, "mm", raising(kind))
    else:
        monkeypatch.setattr(tracing, "estimates_for", raising(kind))
    (result,) = record_source(write(tmp_path / "suite.yaml", SUITE))
    assert result.status == "error"
    assert "planted" in result.reason


def test_an_operator_may_refuse_a_disturbed_value():
    ends = torch.tensor([0.0, 1.0, 0.5])
    recording = record_call("torch.nn.functional.binary_cross_entropy", torch.tensor([0.1, 1.0, 0.3]), ends)
    assert replay_case(recording).status == "passed"
    assert replay_case(recording, lambda x, target: x.sum() * 0).status == "failed"
