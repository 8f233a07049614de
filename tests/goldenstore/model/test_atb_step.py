import msgspec
import pytest

from goldenstore.model.atb_step import AtbInput, AtbOutput, AtbStep

STEP = AtbStep(
    {"axes": [1], "soc": 3}, "Ascend910B", [AtbInput("x", 2, False)], [AtbOutput("y", "float16", [4], 29, 0)], None
)
STORED = {
    "axes": [1],
    "soc": 3,
    "atb": {
        "soc": "Ascend910B",
        "inputs": [{"name": "x", "format": 2, "host": False}],
        "outputs": [{"name": "y", "dtype": "float16", "shape": [4], "format": 29, "alias": 0}],
        "last_stage": None,
    },
}


def test_the_keywords_are_those_that_released_bundles_hold():
    assert msgspec.json.encode(STEP.to_keywords()) == msgspec.json.encode(STORED)
    assert AtbStep.from_keywords(STORED) == STEP


@pytest.mark.parametrize("keywords", [{}, {"atb": 3}, {"atb": {**STORED["atb"], "inputs": [{"name": "x"}]}}])
def test_a_malformed_step_is_refused(keywords):
    with pytest.raises(msgspec.ValidationError):
        AtbStep.from_keywords(keywords)
