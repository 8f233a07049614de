"""Results that a call did not ask for."""

import pytest
import torch

from goldenstore.recorders.drafting.record_case import record_draft
from goldenstore.recorders.sources.suites.drafting import draft_case
from tests.recorders.references.torch_npu.calls import FUSED, small_cases
from tests.support import replay_case

OP = "torch_npu.npu_add_rms_norm_dynamic_quant"


@pytest.mark.parametrize(("result", "status"), [(1, "passed"), (0, "failed")])
def test_only_a_result_that_was_asked_for_is_held_to_its_shape(result, status):
    """On CANN 8.3 the second result is of full size even when it is masked out, and later it is a scalar."""
    spec = next(spec for spec in small_cases(OP) if spec.kwargs["output_mask"] == [True, False])

    def with_another_shape(*args, **kwargs):
        results = list(FUSED[OP](*args, **kwargs))
        results[result] = torch.zeros(7, dtype=torch.int8)
        return tuple(results)

    assert replay_case(record_draft(draft_case(spec, seed=0)), with_another_shape).status == status
