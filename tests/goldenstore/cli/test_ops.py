import json

import pytest

from tests.goldenstore.cli import chip_table
from tests.recorders.references.torch_npu.calls import FUSED, suite_cases
from tests.support import ROOT, golden


@pytest.fixture(scope="module")
def listed():
    return {one["op"]: one for one in json.loads(golden("ops", "--json", "-").stdout)["operators"]}


def test_json_gives_each_chip_its_cases_and_releases(listed):
    assert listed["torch_npu.npu_moe_gating_top_k"]["chips"] == {
        "Ascend910B": {"cases": 10, "oldest_cann": "8.3", "cann_for_all": "9.1"},
        "Ascend910_93": {"cases": 10, "oldest_cann": "8.3", "cann_for_all": "9.1"},
        "Ascend950": {"cases": 9, "oldest_cann": "9.0", "cann_for_all": "9.1"},
    }
    assert {"Ascend910_93", "Ascend310P"} <= set(listed["torch_npu.npu_rotary_mul"]["chips"])
    assert {"Ascend910B", "Ascend910_93"} <= set(listed["atb.RmsNormOperation"]["chips"])


def test_the_manual_has_the_present_table_of_chips(listed):
    hint = "run `python -m tests.goldenstore.cli.chip_table`"
    assert chip_table.table(listed.values()) in chip_table.PAGE.read_text(encoding="utf-8"), hint


def test_json_lists_every_reference_with_its_suite_and_modes(listed):
    for op in FUSED:
        assert listed[op]["suites"] == {op.replace("torch_npu.", "builtin:"): len(suite_cases(op))}
        assert listed[op]["summary"]
    swiglu = listed["torch_npu.npu_swiglu"]
    assert (swiglu["parameters"], swiglu["modes"]) == (["input", "dim=-1"], ["any dim", "gradients"])
    assert listed["torch_npu.npu_moe_token_permute"]["refuses"] == ["padded_mode"]
    assert "builtin:addmm" in listed["torch.addmm"]["suites"]
    assert "atb.RmsNormOperation" in listed


def test_text_selects_operators_in_any_case():
    lines = golden("ops", "-l", "Token_Permute").stdout.splitlines()
    assert [line.split()[0] for line in lines if not line.startswith(" ")] == ["torch_npu.npu_moe_token_permute"]
    assert "    refuses: padded_mode" in lines
    assert any(line.startswith("    chips: Ascend910B, Ascend910_93 (10 cases from CANN 8.3); ") for line in lines)


def test_a_mistyped_name_gets_a_suggestion():
    result = golden("ops", "npu_swigul")
    assert result.exit_code == 2
    assert "npu_swiglu" in result.output


def test_the_manual_names_every_fused_operator():
    page = (ROOT / "docs/reference/operators.md").read_text(encoding="utf-8")
    assert [op for op in FUSED if f"`{op.removeprefix('torch_npu.')}`" not in page] == []
