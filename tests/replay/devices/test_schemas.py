import pytest
import torch
from msgspec.structs import replace

from goldenstore.model.case import Step
from goldenstore.replay.devices.schemas import lacking_argument
from tests.support import record_call, replay_case


@pytest.mark.parametrize(
    ("op", "count", "keywords", "lack"),
    [
        ("torch.ops.aten.add", 2, ["alpha"], None),
        ("torch.ops.aten.add", 2, ["out"], None),
        ("torch.ops.aten.add.Tensor", 1, ["other"], None),
        ("torch.ops.aten.add", 2, ["alpha", "later"], "has no argument 'later'"),
        ("torch.ops.aten.add.Tensor", 2, ["out"], "has no argument 'out'"),
        ("torch.ops.aten.add.Tensor", 3, [], "has no positional argument 3"),
        ("torch.ops.aten.neg.default", 0, [], "has no default for the argument 'self'"),
        ("torch.add", 2, ["later"], None),
        ("torch_npu.npu_absent", 2, ["later"], None),
    ],
)
def test_a_call_is_held_against_every_overload(op, count, keywords, lack):
    step = Step(op, (0,) * count, dict.fromkeys(keywords, 0))
    assert lacking_argument(step) == (lack and f"this host's {op} {lack}")


def test_the_schema_decides_the_skip_and_does_not_excuse_a_users_kernel():
    def later_release(x, later):
        return -x

    recording = record_call("torch.ops.aten.neg", torch.ones(3), later=1, reference=later_release)
    result = replay_case(recording)
    assert (result.status, result.headline) == ("skipped", "this host's torch.ops.aten.neg has no argument 'later'")
    assert replay_case(recording, kernel=lambda x: -x).status == "error"


def test_a_value_that_the_operator_refuses_is_no_skip():
    recording = record_call("torch.ops.aten.softmax", torch.ones(3), dim=0)
    program = recording.case.programs[0]
    refused = replace(program, steps=(replace(program.steps[0], kwargs={"dim": "last"}),))
    assert replay_case(recording._replace(case=replace(recording.case, programs=(refused,)))).status == "error"
