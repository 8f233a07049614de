import json

from tests.recorders.references.torch_npu.calls import FUSED, suite_cases
from tests.support import ROOT, golden


def test_json_lists_every_reference_with_its_suite_and_modes():
    listed = {one["op"]: one for one in json.loads(golden("ops", "--json", "-").stdout)["operators"]}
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


def test_a_mistyped_name_gets_a_suggestion():
    result = golden("ops", "npu_swigul")
    assert result.exit_code == 2
    assert "npu_swiglu" in result.output


def test_the_manual_names_every_fused_operator():
    page = (ROOT / "docs/reference/operators.md").read_text(encoding="utf-8")
    assert [op for op in FUSED if f"`{op.removeprefix('torch_npu.')}`" not in page] == []
