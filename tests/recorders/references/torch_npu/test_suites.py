"""The fused suites through the recorder and the verdict."""

import pytest
import torch

from goldenstore.execution.trees import leaves
from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.sources.suites.drafting import draft_case
from tests.recorders.references.torch_npu.calls import FUSED, small_cases
from tests.support import replay_case


def one_element_wrong(reference):
    """Spoils the largest element of the first result or, if there is none, of the first tensor that was written."""

    def kernel(*args, **kwargs):
        before = [(x, x.clone()) for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
        result = reference(*args, **kwargs)
        written = (x for x, old in before if not torch.equal(x, old))
        target = (next(written) if result is None else leaves(result)[0]).data
        place = target.double().nan_to_num(0, 0, 0).abs().argmax()
        largest = target.take(place)
        target.put_(place, largest * 1.125 if target.is_floating_point() else largest - 2 * largest.sign())
        return result

    return kernel


@pytest.mark.parametrize("op", FUSED)
def test_a_case_passes_the_reference_and_fails_one_wrong_element(op):
    # A word of packed int4 values is judged as a whole, so one value on a rounding boundary loosens its neighbours.
    smallest = min((spec for spec in small_cases(op) if spec.name != "int4"), key=lambda spec: spec.input_bytes)
    recording = record_draft(draft_case(smallest, seed=0))
    honest = replay_case(recording)
    assert honest.status == "passed", honest.reason
    assert replay_case(recording, one_element_wrong(FUSED[op])).status == "failed"
