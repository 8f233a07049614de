"""Slips of the hand and of the disk, none of which may lose a result or a file, or turn a run green."""

import json
import os

import numpy as np
import pytest
import torch

import goldenstore
from goldenstore.comparison.widening import load_widenings
from goldenstore.errors import BundleError, SourceError
from goldenstore.recorders.atb.casefile import read_rows
from goldenstore.recorders.suites.grammar import read_suite
from goldenstore.replay import engine
from goldenstore.reports.json_report import write_json
from goldenstore.result import Report, Result
from tests.support import (
    golden,
    golden_process,
    record_call,
    record_source,
    record_suite,
    replay_case,
    write,
    write_bundle,
)


def saved(path, *cases):
    """Each case is a bundle and a status. All have one id."""
    write_json(Report("replay", [Result("a", "torch.neg", status, "why", bundle=name) for name, status in cases]), path)
    return path


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "b.h5", [record_call("torch.neg", torch.ones(3))])


@pytest.fixture
def two_operators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "k.py", "f = lambda x: x")
    suite = """
        cases:
          - {name: neg, op: torch.neg, forms: [call, inplace], args: &args [{values: [-1.0]}]}
          - {name: abs, op: torch.abs, args: *args}
    """
    write_bundle(tmp_path / "b.h5", record_suite(suite))


def test_a_report_that_cannot_be_written_costs_no_other(tmp_path):
    outcome = golden(
        "report", saved(tmp_path / "r.json", ("b", "failed")), "--junit", "/dev/full", "--csv", tmp_path / "r.csv"
    )
    assert outcome.exit_code == 2 and "/dev/full" in outcome.output and "1 failed" in outcome.output
    assert "failed" in (tmp_path / "r.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(("mishap", "status"), [(BundleError("No space left"), 2), (KeyboardInterrupt(), 130)])
def test_failures_that_cannot_be_saved_cost_no_report(bundle, tmp_path, monkeypatch, mishap, status):
    def not_saved(*_):
        raise mishap

    # The kernel also removes the folder in which its worker keeps outputs, and raises nothing.
    kernel = write(
        tmp_path / "k.py",
        f"""
        import pathlib
        def wrong(x):
            for folder in pathlib.Path({str(tmp_path)!r}).glob(".golden-*"):
                folder.rmdir()
            return x
        """,
    )
    monkeypatch.setattr(engine, "save_failures", not_saved)
    words = [
        "--kernel",
        f"torch.neg={kernel}:wrong",
        "--save-failures",
        tmp_path / "f.h5",
        "--json",
        tmp_path / "r.json",
    ]
    outcome = golden("replay", bundle, "--device", "cpu", *words)
    assert outcome.exit_code == status and str(mishap) in outcome.output
    assert json.loads((tmp_path / "r.json").read_bytes())["summary"] == {"failed": 1}


def test_text_that_is_not_unicode_costs_no_report(tmp_path, monkeypatch):
    name = os.fsdecode("用例".encode("gbk"))
    report = Report("replay", [Result("a", "torch.neg", "error", f"no file {name}", bundle=name, rerun=name)])
    monkeypatch.setattr("goldenstore.cli.report.read_report", lambda path: report)
    files = [word for kind in ("json", "html", "junit", "csv") for word in (f"--{kind}", tmp_path / f"r.{kind}")]
    assert golden("report", "any.json", *files).exit_code == 1
    assert json.loads((tmp_path / "r.json").read_bytes())["cases"][0]["reason"].startswith("no file ")


def test_a_source_whose_name_cannot_be_an_id_is_named(tmp_path):
    write(tmp_path / os.fsdecode("用例.yaml".encode("gbk")), "cases: [{name: a, op: torch.ones, args: [1]}]")
    with pytest.raises(SourceError, match="not UTF-8; rename"):
        record_source(tmp_path)


def test_a_forgotten_file_name_overwrites_no_bundle_or_source(bundle, tmp_path):
    suite = write(tmp_path / "s.yaml", "cases: [{name: a, op: torch.ones, args: [1]}]")
    before = bundle.read_bytes(), suite.read_bytes()
    other = write_bundle(tmp_path / "other.h5", [record_call("torch.neg", torch.ones(2))])
    for words in (["ls", "--json", bundle, other], ["ls", "--json", suite, other], ["merge", "-o", suite, other]):
        outcome = golden(*words)
        assert outcome.exit_code == 2 and "would overwrite" in outcome.output
    assert (bundle.read_bytes(), suite.read_bytes()) == before


def test_only_json_goes_to_standard_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert golden("report", saved(tmp_path / "r.json", ("b", "passed")), "--csv", "-").exit_code == 2
    assert not (tmp_path / "-").exists()


@pytest.mark.parametrize("flag", ["--rtol", "--atol", "--timeout"])
def test_nan_is_no_tolerance_or_timeout(flag):
    outcome = golden("replay", "absent.h5", flag, "nan")
    assert outcome.exit_code == 2 and flag in outcome.output


def test_one_id_in_two_bundles_hides_no_failure(tmp_path):
    old = saved(tmp_path / "old.json", ("seed0/b.h5", "passed"), ("seed1/b.h5", "passed"))
    new = saved(tmp_path / "new.json", ("seed0/b.h5", "failed"), ("seed1/b.h5", "passed"))
    assert golden("report", new).exit_code == golden("diff", old, new).exit_code == 1
    shards = saved(tmp_path / "1.json", ("seed0/b.h5", "failed")), saved(tmp_path / "2.json", ("seed1/b.h5", "passed"))
    assert golden("report", *shards).exit_code == 1
    assert golden("report", new, old).exit_code == 0
    assert (
        golden(
            "diff", new, saved(tmp_path / "swapped.json", ("seed1/b.h5", "passed"), ("seed0/b.h5", "failed"))
        ).exit_code
        == 0
    )


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--kernel torch.Tensor.abs_=k.py:f", "no case in b.h5 calls"),
        ("--kernel torch.Tensor.neg=k.py:f", "no case in b.h5 calls"),
        ("--kernel torch.Tensor.neg_=k.py:f -k form=call", "none of the selected cases"),
        ("--kernel torch.abs=k.py:f -k neg", "none of the selected cases"),
    ],
)
def test_a_kernel_that_would_replace_nothing_is_refused(two_operators, words, complaint):
    outcome = golden("replay", "b.h5", "--device", "cpu", *words.split())
    assert outcome.exit_code == 2 and complaint in outcome.output


def test_a_rerun_names_only_the_kernels_of_its_case(two_operators):
    kernels = {"torch.Tensor.neg_": "k.py:f", "torch.abs": "k.py:f"}
    in_place, plain = goldenstore.replay_bundle("b.h5", device="cpu", kernels=kernels).bad()
    assert in_place.rerun.endswith("cpu --kernel torch.Tensor.neg_=k.py:f")
    assert plain.rerun.endswith("cpu --kernel torch.abs=k.py:f")


@pytest.mark.parametrize(
    "words",
    [
        ["ls", "https://someone:hun/ter2@127.0.0.1:1/b.h5"],
        ["ls", "http://someone:hun?ter2@127.0.0.1:1/b.h5"],
        ["ls", "s3://KEY:hun/ter2@127.0.0.1/b.h5"],
        ["record", "https://someone:hunter2@127.0.0.1:1/s.yaml", "-o", "b.h5"],
        ["report", "https://127.0.0.1:1/r.json?Signature=hunter2"],
    ],
)
def test_no_message_repeats_a_credential(words):
    outcome = golden(*words)
    assert outcome.exit_code == 2 and "127.0.0.1" in outcome.output
    assert "hun" not in outcome.output and "ter2" not in outcome.output


def test_the_api_raises_where_the_command_would_exit_2(tmp_path, monkeypatch):
    for report in (
        Report("replay", [Result("a", "torch.neg", "skipped", "not enough memory")]),
        Report("replay", [Result("a", "torch.neg", "passed", "")], complete=False, stopped_by="the card is gone"),
    ):
        monkeypatch.setattr("goldenstore.api.replay", lambda *_, report=report: report)
        with pytest.raises(goldenstore.GoldenError, match=r"not enough memory|the card is gone"):
            goldenstore.replay_bundle(tmp_path / "b.h5")


def test_matrix_variables_cannot_multiply_without_limit(tmp_path):
    variables = ["v0: [[1, 1]]", *(f"v{n + 1}: [[{', '.join([f'$v{n}'] * 9)}]]" for n in range(12))]
    suite = write(tmp_path / "s.yaml", f"cases: [{{name: a, op: torch.neg, matrix: {{{', '.join(variables)}}}}}]")
    with pytest.raises(SourceError, match=r"line 1.*limit"):
        read_suite(suite)


def test_a_case_past_a_limit_is_skipped_and_not_written_unreadably(tmp_path):
    suite = "cases: [{name: a, op: torch.Tensor.size, args: [{shape: [1000000, 1000000, 0], fill: 1}, 0]}]"
    (result,) = record_source(write(tmp_path / "s.yaml", suite))
    assert (result.status, "too many elements" in result.reason) == ("skipped", True)


def test_numbers_in_quotes_are_numbers_where_nothing_else_fits(tmp_path):
    tensors = "{shape: ['2'], offset: '1', format: '29', uniform: ['0', '1e-1']}"
    tensors += ", {shape: [1], dtype: int64, fill: '9007199254740993'}"
    (spec,) = read_suite(write(tmp_path / "s.yaml", f"cases: [{{name: a, op: b, args: [{tensors}, '3']}}]"))
    drawn, filled, text = spec.args
    assert (drawn.layout.shape, drawn.layout.offset, drawn.format, drawn.parameters) == ((2,), 1, 29, (0, 0.1))
    assert (filled.parameters, text) == ((2**53 + 1,), "3")
    assert load_widenings(write(tmp_path / "w.yaml", "[{op: a, factor: '2.5'}]"))[0].factor == 2.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cases:\n- name:\xa0a\n  op: b\n", "no-break space"),
        ("cases:\n- name\uff1aa\n  op: b\n", "full-width colon"),
        ("```yaml\ncases: []\n```\n", "Markdown"),
        ("cases: [{name: a, op:b}]", "space after the colon"),
        ("cases: []\n---\ncases: []\n", "line 3: a second document"),
    ],
)
def test_pasted_yaml_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(SourceError, match=cause):
        read_suite(write(tmp_path / "s.yaml", text))


def test_yaml_as_people_type_it(tmp_path):
    text = "---\ncases:\n- name: a\n  op: b\n  requires:\n    soc: 910B, 310P\n    cann: 8.3.RC1.alpha001\n---\n"
    (spec,) = read_suite(write(tmp_path / "s.yaml", text))
    assert (spec.requires.soc, spec.requires.versions) == (("Ascend910B", "Ascend310P"), {"cann": "8.3.RC1.alpha001"})


def test_ids_are_listed_in_any_locale(tmp_path, monkeypatch):
    bundle = write_bundle(tmp_path / "样例 1.h5", [record_call("torch.neg", torch.ones(1), case_id="矩阵")])
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert golden_process("ls", bundle).communicate()[0] == "\\u77e9\\u9635\n"


def test_a_kernel_may_not_reshape_its_input():
    recording = record_call("torch.neg", torch.arange(3.0))
    result = replay_case(recording, lambda x: -x.unsqueeze_(0)[0])
    assert (result.status, result.reason) == ("failed", "input.0: the operator changed the shape of this input")
    shared = torch.arange(4.0)
    assert replay_case(record_call("torch.Tensor.resize_as_", shared[:], shared.view(2, 2))).status == "passed"


def test_a_kernel_that_leaves_gradients_off_costs_no_other_case():
    replay_case(record_call("torch.neg", torch.ones(3)), lambda x: torch.set_grad_enabled(False) and -x)
    assert torch.is_grad_enabled()


def test_large_outputs_are_skipped_before_they_are_calibrated(tmp_path, monkeypatch):
    monkeypatch.setattr("goldenstore.recorders.expectations.calibrate", None)
    suite = write(tmp_path / "s.yaml", "cases: [{name: a, op: torch.outer, args: [&x {shape: [99], fill: 1}, *x]}]")
    (result,) = record_source(suite, max_case_bytes=1024)
    assert (result.status, result.reason) == ("skipped", "larger than --max-case-bytes (1 KiB)")


def test_a_file_url_may_be_percent_encoded(tmp_path):
    bundle = write_bundle(tmp_path / "样例 1.h5", [record_call("torch.neg", torch.ones(1))])
    assert golden("ls", bundle.as_uri()).output == "call\n"


@pytest.mark.filterwarnings("error")
def test_each_case_may_define_an_anchor_anew(tmp_path):
    cases = "cases: [{name: a, op: b, args: [&x 1, *x]}, {name: c, op: b, args: [&x 2, *x]}]"
    assert [spec.args for spec in read_suite(write(tmp_path / "s.yaml", cases))] == [[1, 1], [2, 2]]


def test_judge_says_which_cases_were_widened(tmp_path):
    x = torch.linspace(0, 1, 5)
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.sin", x)])
    golden("export", bundle, "-o", tmp_path / "cases")
    x.sin().numpy().tofile(next((tmp_path / "cases").iterdir()) / "actual.0.bin")
    widen = write(tmp_path / "w.yaml", "[{op: torch.sin, factor: 2}]")
    (case,) = json.loads(golden("judge", bundle, tmp_path / "cases", "--widen", widen, "--json", "-").stdout)["cases"]
    assert case["status"] == "passed" and "widened" in case["tags"]


@pytest.mark.parametrize(
    "keys", ["settings: {1: 2}", "tags: !!int ''", "tags: !!omap [a: 1, a: 2]", f"tags: 0x{'f' * 5000}"], ids=range(4)
)
def test_odd_yaml_values_are_refused_by_file(tmp_path, keys):
    with pytest.raises(SourceError, match=r"s\.yaml"):
        read_suite(write(tmp_path / "s.yaml", f"cases: [{{name: a, op: b, {keys}}}]"))


def test_a_control_character_beside_a_size_is_white_space(tmp_path):
    rows = "OpName|OpParam|InNum|InDType|InFormat|InShape\nFillOperation|{}|1|float|nd|25\x1f,\x1c3\n"
    (row,) = read_rows(write(tmp_path / "c.csv", rows))
    assert row.inputs[0].shape == (25, 3)


@pytest.mark.skipif(not hasattr(torch, "float4_e2m1fn_x2"), reason="this torch has no float4")
def test_packed_float4_is_shown_and_exported_as_bytes(tmp_path):
    packed = torch.tensor([17, 34], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    bundle = write_bundle(tmp_path / "b.h5", [record_call("torch.Tensor.view", packed, torch.int8)])
    assert "float4_e2m1fn_x2[2]  [17, 34]" in golden("show", bundle).output
    golden("export", bundle, "-o", tmp_path, "--format", "npy")
    assert np.load(next(tmp_path.glob("*/input.0.npy"))).tolist() == [17, 34]
