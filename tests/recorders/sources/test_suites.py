import json
import math
import re

import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.execution.placement import place
from goldenstore.execution.tensors import load, same_bits
from goldenstore.model.arguments import Constant
from goldenstore.recorders.sources.suites.grammar import read_suite
from tests.support import (
    ROOT,
    golden,
    record_source,
    record_suite,
    replay_case,
    write,
)


def one_case(body, seed=0):
    (recording,) = record_suite(f"cases:\n- {{name: a, {body}}}", seed)
    return recording


def inputs(recording):
    return place(recording.case.programs[0], recording.blobs).views


def expected(recording):
    return {value.name: load(value.expected, recording.blobs).tolist() for value in recording.case.programs[0].values()}


def test_ids_name_the_suite_the_case_and_each_variable():
    recordings = record_suite("""
        cases:
          - name: basic
            op: torch.neg
            matrix: {dtype: [fp16, torch.float32], shape: [[2, 3]]}
            args: [{shape: $shape, dtype: $dtype, fill: 1}]
            forms: [call, out]
    """)
    assert [recording.case.id for recording in recordings] == [
        f"suite/basic[dtype={dtype},shape=2x3,form={form}]"
        for dtype in ("float16", "float32")
        for form in ("call", "out")
    ]


def test_a_value_worked_by_hand():
    recording = one_case(
        "op: torch.addmm, kwargs: {beta: 0.5, alpha: 1e-1}, "
        "args: [{values: [2.0, 4]}, {values: [[1.0, 2]]}, {values: [[10.0, 0], [20, 5]]}]"
    )
    assert expected(recording)["output"][0] == pytest.approx([6, 3], rel=1e-12)


def test_integers_never_pass_through_a_float():
    recording = one_case(
        "op: torch.add, args: [{values: [9007199254740993], dtype: int64}, {shape: [], dtype: int64, fill: 2}]"
    )
    assert expected(recording) == {"output": [9007199254740995]}


def test_non_finite_and_complex_values():
    real, other = inputs(
        one_case("op: torch.add, args: [{values: [.nan, -.inf, inf]}, {values: [1+2j], dtype: complex64}]")
    )
    assert math.isnan(real[0]) and real[1:].tolist() == [-math.inf, math.inf] and other.tolist() == [1 + 2j]


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "uint64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64"]
)
@pytest.mark.parametrize("data", ["uniform: [0, 9]", "normal: [3, 3]"])
def test_drawn_data_of_any_dtype_records_and_replays(dtype, data):
    recording = one_case(
        f"op: torch.clone, args: [{{shape: [8, 9], dtype: {dtype}, {data}, strides: [1, 10], offset: 3}}]"
    )
    assert len(set(map(str, inputs(recording)[0].flatten().tolist()))) > 1
    assert replay_case(recording).status == "passed"


def test_data_depends_on_seed_name_and_position_but_not_on_layout_or_form():
    plain = "{shape: [4, 5], dtype: float32, normal: [0, 1]}"
    first, second = inputs(one_case(f"op: torch.add, args: [{plain}, {plain}]"))
    laid_out = plain.replace("}", ", strides: [1, 6], offset: 2, format: 29}")
    other_layout = inputs(one_case(f"op: torch.mul, forms: [out], args: [{laid_out}, 1]"))[0]
    assert not torch.equal(first, second)
    assert same_bits(other_layout, first) and (other_layout.stride(), other_layout.storage_offset()) == ((1, 6), 2)
    assert not torch.equal(inputs(one_case(f"op: torch.neg, args: [{plain}]", seed=1))[0], first)


def test_tensors_can_share_a_buffer():
    recording = one_case(
        "op: torch.add, args: [{values: [1, 2, 3, 4], buffer: x}, {shape: [1], dtype: int64, offset: 3, buffer: x}]"
    )
    assert len(recording.case.programs[0].buffers) == 1
    assert expected(recording) == {"output": [5, 6, 7, 8]}


def test_gradients_use_a_random_upstream_gradient():
    recording = one_case("op: torch.mul, grad: true, args: [{values: [1.0, 2.0]}, {values: [4.0, 8.0]}]")
    first, second = inputs(recording)[2].tolist()
    assert first != second
    assert expected(recording) == {"output": [4, 16], "grad.0": [4 * first, 8 * second], "grad.1": [first, 2 * second]}


def test_dtype_arguments():
    for argument in ("kwargs: {dtype: fp16}, args: [&x {values: [1.5]}]", "args: [{values: [1.5]}, torch.half]"):
        assert one_case(f"op: torch.Tensor.to, {argument}").case.programs[0].values()[0].dtype == "float16"


def test_a_users_reference_is_found_beside_the_suite(tmp_path):
    write(tmp_path / "halving.py", "def halve(x):\n    return x / 2\n")
    text = """
        reference: halving.py:halve
        cases: [{name: a, op: mine.halve, args: [{values: [3.0]}], forms: [out, inplace]}]
    """
    for recording in record_source(write(tmp_path / "s.yaml", text)):
        assert expected(recording) == {"output": [1.5]}
        assert replay_case(recording).status == "skipped"
        assert replay_case(recording, lambda x, out=None: torch.mul(x, 0.5, out=out)).status == "passed"


def test_the_files_reference_is_not_that_of_a_case_with_another_operator(tmp_path):
    write(tmp_path / "halving.py", "def halve(x):\n    return x / 2\n")
    text = """
        op: mine.halve
        reference: halving.py:halve
        cases: [{name: a, args: &x [{values: [3.0]}]}, {name: b, op: torch.neg, args: *x}]
    """
    assert [expected(one)["output"] for one in record_source(write(tmp_path / "s.yaml", text))] == [[1.5], [-3]]


@pytest.mark.parametrize(
    ("body", "keys", "status", "reason"),
    [
        ("x.sin(), None", "forms: [out]", "error", "the out form needs every result to be a tensor"),
        ("x.sin(), x.cos()", "forms: [inplace]", "error", "the reference raised TypeError: this form needs one tensor"),
        ("x.detach() * 2", "grad: true", "error", "'grad' is set, but no output"),
        ("x.mul_(2)", "grad: true", "error", "mine.f writes to an input"),
        ("[x * 2]", "forms: [out]", "passed", ""),
    ],
)
def test_forms_and_gradients_of_unusual_results(tmp_path, body, keys, status, reason):
    write(tmp_path / "unusual.py", f"def f(x):\n    return {body}\n")
    text = f"cases: [{{name: a, op: mine.f, reference: 'unusual.py:f', args: [{{values: [3.0]}}], {keys}}}]"
    (outcome,) = record_source(write(tmp_path / "s.yaml", text))
    result = outcome if reason else replay_case(outcome, lambda x, out: [torch.mul(x, 2, out=out[0])])
    assert result.status == status and result.reason.startswith(reason)


@pytest.mark.parametrize(("op", "meant"), [("addmm", "torch.addmm"), ("aten::relu", "torch.ops.aten.relu")])
def test_an_operator_without_its_module_gets_its_full_name(tmp_path, op, meant):
    suite = write(tmp_path / "s.yaml", f"cases: [{{name: a, op: '{op}'}}]")
    result = golden("check", suite)
    assert result.exit_code == 2 and meant in result.output


def test_a_reference_file_that_exits_is_named(tmp_path):
    write(tmp_path / "leaving.py", "raise SystemExit(0)")
    result = golden("check", write(tmp_path / "s.yaml", "cases: [{name: a, op: mine.f, reference: 'leaving.py:f'}]"))
    assert result.exit_code == 2 and "line 1: cannot import" in result.output


def test_check_reports_a_refusal_met_while_the_case_is_built(tmp_path):
    text = "cases: [{name: a, op: torch.mm, forms: [call, out], grad: true, args: [&x {values: [1.0]}, *x]}]"
    result = golden("check", write(tmp_path / "s.yaml", text), "--json", "-")
    assert json.loads(result.stdout)["summary"] == {"invalid": 2}


@pytest.mark.parametrize(
    ("call", "device"),
    [
        ("op: torch.ones, args: [[2]]", "target"),
        ("op: torch.ones, args: [[2]], forms: [out]", "target"),
        ("op: torch.ones_like, args: [{values: [5.0, 6]}], kwargs: {device: 'npu:0'}", "target"),
        ("op: torch.ones, args: [[2]], kwargs: {device: cpu}", "host"),
    ],
)
def test_a_factory_runs_on_the_device_under_test(call, device):
    recording = one_case(call)
    assert recording.case.programs[0].steps[0].kwargs["device"] == Constant("device", device)
    assert expected(recording) == {"output": [1, 1]}


def test_none_and_infinity_as_python_writes_them():
    for bounds, clamped in [("None, 1", [-5, 1]), ("-inf, 1", [-5, 1]), ("0, inf", [0, 5])]:
        assert expected(one_case(f"op: torch.clamp, args: [{{values: [-5.0, 5]}}, {bounds}]")) == {"output": clamped}


def test_a_quantised_dtype_is_named_like_any_other():
    row = "{values: [[7, -7, 0, 1, 2, 3, 4, 5]], dtype: float16}"
    recording = one_case(f"op: torch_npu.npu_dynamic_quant, args: [{row}], kwargs: {{dst_type: torch.quint4x2}}")
    assert expected(recording) == {"output.0": [[0x54321097]], "output.1": [1]}


def test_agree_holds_for_an_out_tensor_that_the_case_gives():
    recording = one_case("op: torch.exp, args: [{values: [0.5, 1]}], kwargs: {out: {shape: [2]}}, agree: true")

    def one_bit_apart(x, out=None):
        return x.exp().nextafter(x) if out is None else torch.exp(x, out=out)

    assert (replay_case(recording).status, replay_case(recording, one_bit_apart).status) == ("passed", "failed")


def test_suites_of_one_name_in_two_folders_keep_apart(tmp_path):
    for team in ("a", "b"):
        (tmp_path / team).mkdir()
        write(tmp_path / team / "ops.yaml", "cases: [{name: neg, op: torch.neg, args: [{values: [1]}]}]")
    assert [one.case.id for one in record_source(tmp_path)] == ["a/ops/neg", "b/ops/neg"]


def test_the_manuals_suites_record(tmp_path):
    page = (ROOT / "docs/reference/suites.md").read_text(encoding="utf-8")
    write(tmp_path / "my_reference.py", re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    suites = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    ids = [[one.case.id for one in record_source(write(tmp_path / "my_ops.yaml", text))] for text in suites]
    assert [len(found) for found in ids] == [9, 2, 2, 1]
    assert "my_ops/basic[dtype=float16,form=out]" in ids[0]


def test_a_suite_saved_on_windows_reads_the_same(tmp_path):
    text = "cases:\n\n  - Name: 加法\n    OP: torch.neg\n    args: [{Shape: [2], dtype: Half, fill: 1}]\n"
    clean = read_suite(write(tmp_path / "s.yaml", text.lower()))
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "s.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
        assert read_suite(tmp_path / "s.yaml") == clean


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("kwarg: {}", "unknown key 'kwarg'; did you mean 'kwargs'"),
        ("args: [{shape: [2], unifrom: [0, 1]}]", "did you mean 'uniform'"),
        ("args: [{shap: [2], dtype: float32, fill: 1}]", "did you mean 'shape'"),
        ("args: [{shape: [2], dtype: flaot16, fill: 1}]", "did you mean 'float16'"),
        ("args: [{shape: [2]}]", "no data"),
        ("args: [{shape: [2], fill: 1, normal: [0, 1]}]", "takes one of"),
        ("args: [{shape: [-2], fill: 1}]", "whole numbers"),
        ("args: [{shape: [2], fill: 1, strides: [1, 1]}]", "2 strides for 1 dimensions"),
        ("args: [{shape: [2], fill: 1, format: 7}]", "unknown format"),
        ("args: [{shape: [3], values: [1, 2]}]", r"have the shape \[2\]"),
        ("args: [{values: [[1], [1, 2]]}]", "differ in length"),
        ("args: [{values: [300], dtype: int8}]", "not a value of int8"),
        ("args: [{values: [1.5], dtype: int32}]", "not a value of int32"),
        ("args: [{shape: [2], uniform: [1, 0]}]", "low is above high"),
        ("args: [$size]", "not in this case's matrix"),
        ("forms: [inplace]", "needs a tensor"),
        ("forms: [outt]", "unknown form"),
        ("requires: {soc: [Ascend911]}", "unknown SoC"),
        ("requires: {devices: [npus]}", "did you mean 'npu'"),
        ("requires: {torch: 2.10}", "in quotes"),
        ("settings: {cube_mat_type: 1}", "did you mean 'cube_math_type'"),
        ("grad: maybe", "true or false"),
        ("agree: true", "add 'out' to 'forms'"),
        ("grad: true\n    forms: [out]", "add 'call' to 'forms'"),
        ("args: [{shape: [2], fill: 1, grad: true}]", "add 'grad: true' to the case"),
        ("args: [{shape: (2, 3), fill: 1}]", "square brackets"),
        ("kwargs: {dim: (0, 1)}", "square brackets"),
        ("args: [{size: [2], normal: [0, 1]}]", "did you mean 'shape'"),
        ("args: [{uniform: [0, 1]}]", "needs 'shape'"),
        ("args: [{shape: [2], fill: 1, dtype: [fp16, fp32]}]", "list several in 'matrix'"),
        ("args: [{shape: [3], pattern: causal}]", "two dimensions"),
        ("args: [{shape: [3, 3], pattern: rotate_half}]", "even size"),
        ("args: [{values: [[1, 2], [3, 4]], strides: [0, 1]}]", "must be equal"),
        ("kwargs: {dtype: flaot32}", "did you mean 'float32'"),
        ("args: [torch.chanels_last]", "did you mean 'torch.channels_last'"),
        ("raises: RuntimeEror", "did you mean 'RuntimeError'"),
        ("reference: mine.py", "FILE.py:FUNC"),
        ("op: torch.abs", "duplicate key"),
        ("args: [1, 2}", "not valid YAML"),
        (f"matrix: {{{', '.join(f'v{n}: [1, 2, 3, 4]' for n in range(20))}}}", "over the limit"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, complaint):
    path = write(tmp_path / "s.yaml", f"cases:\n  - name: a\n    op: torch.neg\n    {line}\n")
    with pytest.raises(SourceError, match=rf"s\.yaml, line 4: .*{complaint}"):
        read_suite(path)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "starts with 'cases:'"),
        ("cases: []", "at least one"),
        ("grad: true\ncases: []", "a key of one case"),
        ("cases: [{name: a, op: torch.neg}, {name: a, op: torch.abs}]", "two cases"),
        ("cases: &a [*a]", "nested over the limit"),
        ("[" * 5000, "nested over the limit"),
        ("a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
        ("cases: !!python/object/apply:os.getcwd []", "not valid YAML"),
    ],
)
def test_a_file_that_is_no_suite_is_refused(tmp_path, text, complaint):
    with pytest.raises(SourceError, match=complaint):
        read_suite(write(tmp_path / "s.yaml", text))


def test_a_case_too_large_to_analyse_is_skipped_and_mere_movement_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr("goldenstore.recorders.calibration.tracing.tracer.MOST_ELEMENTS", 99)
    text = "cases: [{name: a, op: torch.$op, matrix: {op: [exp, clone]}, args: [{shape: [100], uniform: [0, 1]}]}]"
    computed, moved = record_source(write(tmp_path / "s.yaml", text))
    assert (computed.status, "too little memory" in computed.reason) == ("skipped", True)
    assert replay_case(moved).status == "passed"


def test_matrix_variables_cannot_multiply_without_limit(tmp_path):
    variables = ["v0: [[1, 1]]", *(f"v{n + 1}: [[{', '.join([f'$v{n}'] * 9)}]]" for n in range(12))]
    suite = write(tmp_path / "s.yaml", f"cases: [{{name: a, op: torch.neg, matrix: {{{', '.join(variables)}}}}}]")
    with pytest.raises(SourceError, match=r"line 1.*limit"):
        read_suite(suite)


def test_a_case_past_a_limit_is_skipped_and_not_written_unreadably(tmp_path):
    suite = "cases: [{name: a, op: torch.Tensor.size, args: [{shape: [1000000, 1000000, 0], fill: 1}, 0]}]"
    (result,) = record_source(write(tmp_path / "s.yaml", suite))
    assert (result.status, "too many elements" in result.reason) == ("skipped", True)


def test_large_outputs_are_skipped_before_they_are_calibrated(tmp_path, monkeypatch):
    monkeypatch.setattr("goldenstore.recorders.drafting.record_case.calibrate", None)
    suite = write(tmp_path / "s.yaml", "cases: [{name: a, op: torch.outer, args: [&x {shape: [99], fill: 1}, *x]}]")
    (result,) = record_source(suite, max_case_bytes=1024)
    assert (result.status, result.reason) == ("skipped", "larger than --max-case-bytes (1 KiB)")
