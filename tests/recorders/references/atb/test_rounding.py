"""An ATB operation is held to float32 only on the chips whose kernel is known to compute in it."""

import pytest

from goldenstore.recorders.drafting.draft import SourceOptions
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.sources.atb.source import draft_row
from tests.recorders.references.atb.drawn_calls import row_of
from tests.support import replay_case


@pytest.mark.parametrize(("soc", "expected"), [("Ascend910B", "failed"), ("Ascend310P", "passed")])
def test_a_residual_norm_that_rounds_every_step(soc, expected):
    def kernel(x, residual, gamma, beta, **_):
        total = (x + residual).float()
        centred = (total - total.mean(-1, keepdim=True)).half()
        return centred * (centred.float().square().mean(-1, keepdim=True) + 1e-5).rsqrt().half() * gamma + beta

    row = row_of("LayerNorm", {"layerType": 3}, "h:16,256 h:16,256 h:256 h:256")
    recording = record_draft(draft_row(row, "case", SourceOptions(soc=soc)))
    assert replay_case(recording, kernel).status == expected
