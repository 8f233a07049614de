"""A name that ATB does not have is an error, and a real one that golden lacks is not."""

import json

import pytest

from goldenstore.recorders.references.atb.names import WITHOUT_RULES
from goldenstore.recorders.references.atb.operations import all_operations
from tests.support import golden, write

HEADER = "CaseName|OpName|OpParam|InNum|InDType|InFormat|InShape|ExpectedError\n"


def case_file(folder, *names):
    return write(
        folder / "cases.csv", HEADER + "".join(f'a|{x}|{{"axes":[0]}}|1|float16|nd|4|NO_ERROR\n' for x in names)
    )


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [
        ("CumsunOperation", "CumsumOperation"),
        ("cumsun", "CumsumOperation"),
        ("CumsumOperaton", "CumsumOperation"),
        ("GatngOperation_2", "GatingOperation"),
        ("Linear_Paralel", "LinearParallelOperation"),
    ],
)
def test_check_and_generate_name_the_nearest_operation(tmp_path, typed, nearest):
    message = f"ATB has no operation '{typed}'; the nearest is {nearest}"
    checked = golden("check", case_file(tmp_path, typed), "--json", "-")
    (case,) = json.loads(checked.stdout)["cases"]
    assert (checked.exit_code, case["status"]) == (1, "invalid") and case["reason"].endswith(f"cases.csv:2: {message}")
    for target in (typed, write(tmp_path / "generator.yaml", f"op_name: {typed}")):
        generated = golden("generate", target, "-o", tmp_path / "new.csv")
        assert generated.exit_code == 2 and message in generated.stderr


def test_record_fails_on_a_mistyped_name(tmp_path):
    outcome = golden("record", case_file(tmp_path, "Cumsum", "CumsunOperation"), "-o", tmp_path / "b.h5")
    assert outcome.exit_code == 1 and "the nearest is CumsumOperation" in outcome.output


def test_a_real_operation_without_rules_is_unsupported(tmp_path):
    assert not WITHOUT_RULES & all_operations().keys()
    path = case_file(tmp_path, "Cumsum", "GatingOperation", "laser_attention", "RingMLAOperation_1", "Llama65BMlpLayer")
    checked = golden("check", path, "--json", "-")
    assert (checked.exit_code, json.loads(checked.stdout)["summary"]) == (0, {"ok": 1, "unsupported": 4})
    assert golden("record", path, "-o", tmp_path / "b.h5").exit_code == 0
    assert "no rules for ATB's GatingOperation" in golden("generate", "gating", "-o", tmp_path / "new.csv").stderr
