"""Files and names as people really type, paste and save them."""

import os

import pytest
import torch

from goldenstore.errors import SourceError
from goldenstore.recorders.sources.atb.casefile import read_rows
from goldenstore.recorders.sources.suites.grammar import read_suite
from goldenstore.verdict.widening import load_widenings
from tests.support import (
    golden,
    golden_process,
    record_call,
    record_source,
    write,
    write_bundle,
)


def test_a_source_whose_name_cannot_be_an_id_is_named(tmp_path):
    write(tmp_path / os.fsdecode("用例.yaml".encode("gbk")), "cases: [{name: a, op: torch.ones, args: [1]}]")
    with pytest.raises(SourceError, match="not UTF-8; rename"):
        record_source(tmp_path)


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


def test_a_file_url_may_be_percent_encoded(tmp_path):
    bundle = write_bundle(tmp_path / "样例 1.h5", [record_call("torch.neg", torch.ones(1))])
    assert golden("ls", bundle.as_uri()).output == "call\n"


@pytest.mark.filterwarnings("error")
def test_each_case_may_define_an_anchor_anew(tmp_path):
    cases = "cases: [{name: a, op: b, args: [&x 1, *x]}, {name: c, op: b, args: [&x 2, *x]}]"
    assert [spec.args for spec in read_suite(write(tmp_path / "s.yaml", cases))] == [[1, 1], [2, 2]]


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
